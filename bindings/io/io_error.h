/* Failures of the outside world, which Lua gets as `nil, message, code`. */
#ifndef LULL_BINDINGS_IO_IO_ERROR_H
#define LULL_BINDINGS_IO_IO_ERROR_H

#include <lua.h>
#include <stdbool.h>
#include <uv.h>

/* What using a closed handle fails with, and what wakes those who waited on it. */
#define IO_ERROR_CLOSED UV_EBADF

/* The codes for a peer's certificate that was refused, and for any other failure of TLS. */
#define IO_ERROR_CERTIFICATE "ECERT"
#define IO_ERROR_TLS "ETLS"

/* The name of a libuv error or a negated errno value, such as "ENOENT". */
const char *io_error_code(int error);

/* Each pushes the three values and returns 3. Formats are as for lua_pushfstring, and `error` is a
 * libuv error or a negated errno value. */

/* The message is "subject: reason", where the format gives the subject: a path or an address. */
int io_error_push(lua_State *L, int error, const char *subject_format, ...);

/* The format gives the whole message. */
int io_error_push_as(lua_State *L, const char *code, const char *format, ...);

/* "subject: the `noun` is closed", with the code of IO_ERROR_CLOSED. */
int io_error_push_closed(lua_State *L, const char *subject, const char *noun);

/* Pushes what `tostring` shows of a handle, and returns 1. */
int handle_describe(lua_State *L, const char *type, const char *subject, bool is_closed);

#endif
