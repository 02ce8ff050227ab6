/* Checks of arguments, for functions made by function_push. Unlike luaL_check*, they name the
 * function however it was called, and blame the user's line even from inside lull's own Lua. */
#ifndef LULL_BINDINGS_CORE_ARGUMENTS_H
#define LULL_BINDINGS_CORE_ARGUMENTS_H

#include <lua.h>
#include <stdbool.h>

#include "runtime/base/nanoseconds.h"

/* Raises "bad argument #index to 'name' (...)", formatted as by lua_pushfstring. */
_Noreturn void argument_error(lua_State *L, int index, const char *format, ...);
_Noreturn void argument_type_error(lua_State *L, int index, const char *expected);

/* The same for the first argument of a method, which is missing after a dot. */
_Noreturn void argument_self_error(lua_State *L, const char *expected);

/* A function, or a value with `__call`. */
bool value_is_callable(lua_State *L, int index);
void argument_callable(lua_State *L, int index);

/* Pushes and returns the advice for one who has written `name(f(x))` and meant to pass `f`. */
const char *argument_push_call_hint(lua_State *L, const char *name);

lua_Integer argument_integer(lua_State *L, int index, lua_Integer least, lua_Integer most);

/* Any number but NaN. */
lua_Number argument_number(lua_State *L, int index);

/* Seconds, as by nanoseconds_from_seconds. */
Nanoseconds argument_duration(lua_State *L, int index);

/* A string, or a number turned into one. */
const char *argument_bytes(lua_State *L, int index, size_t *size);

/* The same, without a NUL inside. */
const char *argument_text(lua_State *L, int index);

/* Requires a table whose keys are all among `known`, which ends with NULL. */
void argument_options(lua_State *L, int index, const char *const *known);

/* Pushes the option `key` and returns true if it is set; pushes nothing if it is nil. Raises if its
 * type is not `type`. */
bool option_push(lua_State *L, int index, const char *key, int type);

bool option_boolean(lua_State *L, int index, const char *key, bool absent);
lua_Integer option_integer(lua_State *L, int index, const char *key, lua_Integer least,
                           lua_Integer absent);
Nanoseconds option_duration(lua_State *L, int index, const char *key, Nanoseconds absent);

/* NULL if absent. The text is valid for as long as the table keeps it. */
const char *option_text(lua_State *L, int index, const char *key);

#endif
