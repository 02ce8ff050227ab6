/* The names by which reports know queues, locks, events and futures. */
#ifndef LULL_BINDINGS_CORE_OBJECT_NAME_H
#define LULL_BINDINGS_CORE_OBJECT_NAME_H

#include "runtime/scheduler/wait.h"

/* Names the new object on top of the stack: after the option `name` if the value at `options` is a
 * table that has it, and else after the line that is making it. The text is kept as that user
 * value.
 */
void object_set_name(lua_State *L, int options, int user_value, const char *noun, ObjectName *name);

/* For a function whose only option is `name`: checks the value at `options` if it is a table. */
void object_check_name_option(lua_State *L, int options);

#endif
