/* Queue objects, for the bindings that take them. */
#ifndef LULL_BINDINGS_CORE_QUEUE_H
#define LULL_BINDINGS_CORE_QUEUE_H

#include "bindings/core/object.h"

extern const ObjectType queue_type;

/* Checks that the table at `index` is `{ queue, put = item }`, and returns its part in a select. */
SelectFunction *queue_check_select_put(lua_State *L, int index);

#endif
