/* The runtime's own errors: tables {kind=, message=} that work with `tostring` and `..`. */
#ifndef LULL_RUNTIME_BASE_ERROR_OBJECT_H
#define LULL_RUNTIME_BASE_ERROR_OBJECT_H

#include <lua.h>
#include <stdbool.h>

/* `format` is as for lua_pushfstring. The message is all that `tostring` shows, so it should hold
 * the kind's word: "the queue is closed". */
void error_object_push(lua_State *L, const char *kind, const char *format, ...);
_Noreturn void error_object_raise(lua_State *L, const char *kind, const char *format, ...);

/* Makes an error object of the table on top of the stack. */
void error_object_adopt(lua_State *L);

/* Needs two free stack slots; never raises. */
bool error_object_is(lua_State *L, int index);

#endif
