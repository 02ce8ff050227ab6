#include "bindings/io/io_error.h"

#include <stdarg.h>
#include <string.h>

/* libuv has no name for some of the system's errors, such as ENOEXEC and EDQUOT. */
static bool is_known_to_libuv(int error) {
  char name[sizeof "Unknown"];
  return strcmp(uv_err_name_r(error, name, sizeof name), "Unknown") != 0;
}

const char *io_error_code(int error) {
  const char *code = is_known_to_libuv(error) ? uv_err_name(error) : strerrorname_np(-error);
  return code != NULL ? code : "UNKNOWN";
}

static const char *reason_of(int error) {
  const char *reason = is_known_to_libuv(error) ? uv_strerror(error) : strerrordesc_np(-error);
  return reason != NULL ? reason : "unknown error";
}

int io_error_push(lua_State *L, int error, const char *subject_format, ...) {
  va_list arguments;
  lua_pushnil(L);
  va_start(arguments, subject_format);
  lua_pushvfstring(L, subject_format, arguments);
  va_end(arguments);
  lua_pushfstring(L, ": %s", reason_of(error));
  lua_concat(L, 2);
  lua_pushstring(L, io_error_code(error));
  return 3;
}

int io_error_push_as(lua_State *L, const char *code, const char *format, ...) {
  va_list arguments;
  lua_pushnil(L);
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_pushstring(L, code);
  return 3;
}

int io_error_push_closed(lua_State *L, const char *subject, const char *noun) {
  return io_error_push_as(L, uv_err_name(IO_ERROR_CLOSED), "%s: the %s is closed", subject, noun);
}

int handle_describe(lua_State *L, const char *type, const char *subject, bool is_closed) {
  lua_pushfstring(L, "%s (%s%s)", type, subject, is_closed ? ", closed" : "");
  return 1;
}
