#include "bindings/io/outside.h"

#include <stdarg.h>

int outside_failure(lua_State *L, int error, const char *subject_format, ...) {
  char text[128];
  va_list arguments;
  lua_pushnil(L);
  va_start(arguments, subject_format);
  lua_pushvfstring(L, subject_format, arguments);
  va_end(arguments);
  lua_pushfstring(L, ": %s", uv_strerror_r(error, text, sizeof text));
  lua_concat(L, 2);
  lua_pushstring(L, uv_err_name_r(error, text, sizeof text));
  return 3;
}

int outside_failure_as(lua_State *L, const char *code, const char *format, ...) {
  va_list arguments;
  lua_pushnil(L);
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_pushstring(L, code);
  return 3;
}

int outside_closed(lua_State *L, const char *subject, const char *noun) {
  return outside_failure_as(L, uv_err_name(OUTSIDE_CLOSED), "%s: the %s is closed", subject, noun);
}

int outside_describe(lua_State *L, const char *type, const char *subject, bool is_closed) {
  lua_pushfstring(L, "%s (%s%s)", type, subject, is_closed ? ", closed" : "");
  return 1;
}
