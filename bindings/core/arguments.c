#include "bindings/core/arguments.h"

#include <math.h>
#include <string.h>

#include "bindings/core/function.h"
#include "runtime/base/traceback.h"

static bool is_method_call(lua_State *L) {
  lua_Debug frame;
  return lua_getstack(L, 0, &frame) && lua_getinfo(L, "n", &frame) &&
         strcmp(frame.namewhat, "method") == 0;
}

static _Noreturn void refuse(lua_State *L, int index, const char *cause, const char *hint) {
  const char *name = function_name(L);
  index -= is_method_call(L);
  if (index > 0) raise_misuse(L, "bad argument #%d to '%s' (%s)%s", index, name, cause, hint);
  raise_misuse(L, "calling '%s' on bad self (%s)%s", name, cause, hint);
}

/* A table that comes as `self` is a module, as in `lull:spawn(fn)`. */
void argument_error(lua_State *L, int index, const char *format, ...) {
  index = lua_absindex(L, index);
  luaL_checkstack(L, 2, NULL);
  va_list arguments;
  va_start(arguments, format);
  const char *cause = lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  bool is_module = index == 1 && lua_istable(L, 1) && is_method_call(L);
  refuse(L, index, cause, is_module ? "; call it with a dot" : "");
}

static const char *type_name(lua_State *L, int index) {
  if (luaL_getmetafield(L, index, "__name") == LUA_TSTRING) return lua_tostring(L, -1);
  return luaL_typename(L, index);
}

void argument_type_error(lua_State *L, int index, const char *expected) {
  index = lua_absindex(L, index);
  argument_error(L, index, "%s expected, got %s", expected, type_name(L, index));
}

void argument_self_error(lua_State *L, const char *expected) {
  const char *cause = lua_pushfstring(L, "%s expected, got %s", expected, type_name(L, 1));
  refuse(L, 1, cause, is_method_call(L) ? "" : "; call it with a colon");
}

bool value_is_callable(lua_State *L, int index) {
  if (lua_isfunction(L, index)) return true;
  if (luaL_getmetafield(L, index, "__call") == LUA_TNIL) return false;
  lua_pop(L, 1);
  return true;
}

const char *argument_push_call_hint(lua_State *L, const char *name) {
  static const char *const forwarding[][2] = {
      {"spawn", ""},          {"run", ""},       {"shield", ""},     {"generator", ""},
      {"retry", ""},          {"to_thread", ""}, {"to_process", ""}, {"timeout", "seconds, "},
      {"within", "seconds, "}};
  for (size_t nth = 0; nth < sizeof forwarding / sizeof *forwarding; nth++)
    if (strcmp(name, forwarding[nth][0]) == 0)
      return lua_pushfstring(L,
                             "; pass the function without calling it: %s(%sf, x), not %s(%sf(x))",
                             name, forwarding[nth][1], name, forwarding[nth][1]);
  return lua_pushliteral(
      L, "; pass the function without calling it: f or function() return f(x) end, not f(x)");
}

void argument_callable(lua_State *L, int index) {
  if (value_is_callable(L, index)) return;
  index = lua_absindex(L, index);
  if (index == 1 && lua_istable(L, 1) && is_method_call(L)) argument_type_error(L, 1, "function");
  const char *cause = lua_pushfstring(L, "function expected, got %s", type_name(L, index));
  refuse(L, index, cause, argument_push_call_hint(L, function_name(L)));
}

lua_Integer argument_integer(lua_State *L, int index, lua_Integer least, lua_Integer most) {
  int is_integer = 0;
  lua_Integer value = lua_tointegerx(L, index, &is_integer);
  if (!lua_isnumber(L, index)) argument_type_error(L, index, "number");
  if (!is_integer) argument_error(L, index, "number has no integer representation");
  if (value < least) argument_error(L, index, "at least %I expected, got %I", least, value);
  if (value > most) argument_error(L, index, "at most %I expected, got %I", most, value);
  return value;
}

lua_Number argument_number(lua_State *L, int index) {
  int is_number = 0;
  lua_Number value = lua_tonumberx(L, index, &is_number);
  if (!is_number) argument_type_error(L, index, "number");
  if (isnan(value)) argument_error(L, index, "number expected, got NaN");
  return value;
}

Nanoseconds argument_duration(lua_State *L, int index) {
  return nanoseconds_from_seconds(argument_number(L, index));
}

const char *argument_bytes(lua_State *L, int index, size_t *size) {
  const char *bytes = lua_tolstring(L, index, size);
  if (bytes == NULL) argument_type_error(L, index, "string");
  return bytes;
}

const char *argument_text(lua_State *L, int index) {
  size_t size = 0;
  const char *text = argument_bytes(L, index, &size);
  if (strlen(text) != size) argument_error(L, index, "string contains a NUL byte");
  return text;
}

static bool is_known_key(lua_State *L, int key, const char *const *known) {
  if (lua_type(L, key) != LUA_TSTRING) return false;
  size_t size = 0;
  const char *text = lua_tolstring(L, key, &size);
  for (; *known != NULL; known++)
    if (strlen(*known) == size && strcmp(*known, text) == 0) return true;
  return false;
}

void argument_options(lua_State *L, int index, const char *const *known) {
  index = lua_absindex(L, index);
  if (!lua_istable(L, index)) argument_type_error(L, index, "table");
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    if (!is_known_key(L, -2, known))
      argument_error(L, index, "unknown option '%s'", luaL_tolstring(L, -2, NULL));
}

bool option_push(lua_State *L, int index, const char *key, int type) {
  index = lua_absindex(L, index);
  lua_pushstring(L, key);
  int found = lua_rawget(L, index);
  if (found == type) return true;
  if (found != LUA_TNIL)
    argument_error(L, index, "option '%s': %s expected, got %s", key, lua_typename(L, type),
                   lua_typename(L, found));
  lua_pop(L, 1);
  return false;
}

bool option_boolean(lua_State *L, int index, const char *key, bool absent) {
  if (!option_push(L, index, key, LUA_TBOOLEAN)) return absent;
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}

lua_Integer option_integer(lua_State *L, int index, const char *key, lua_Integer least,
                           lua_Integer absent) {
  if (!option_push(L, index, key, LUA_TNUMBER)) return absent;
  int is_integer = 0;
  lua_Integer value = lua_tointegerx(L, -1, &is_integer);
  lua_pop(L, 1);
  if (!is_integer) argument_error(L, index, "option '%s' has no integer representation", key);
  if (value < least)
    argument_error(L, index, "option '%s': at least %I expected, got %I", key, least, value);
  return value;
}

Nanoseconds option_duration(lua_State *L, int index, const char *key, Nanoseconds absent) {
  if (!option_push(L, index, key, LUA_TNUMBER)) return absent;
  lua_Number seconds = lua_tonumber(L, -1);
  lua_pop(L, 1);
  if (isnan(seconds)) argument_error(L, index, "option '%s': number expected, got NaN", key);
  return nanoseconds_from_seconds(seconds);
}

const char *option_text(lua_State *L, int index, const char *key) {
  if (!option_push(L, index, key, LUA_TSTRING)) return NULL;
  size_t size = 0;
  const char *text = lua_tolstring(L, -1, &size);
  lua_pop(L, 1);
  if (strlen(text) != size) argument_error(L, index, "option '%s' contains a NUL byte", key);
  return text;
}
