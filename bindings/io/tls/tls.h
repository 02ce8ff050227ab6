/* What a TLS connection trusts and shows, as other modules see it. bindings/lull/trust.lua makes a
 * context from a user's options, and is the one place that says what those mean. */
#ifndef LULL_BINDINGS_IO_TLS_TLS_H
#define LULL_BINDINGS_IO_TLS_TLS_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

/* It never changes, and any number of connections can share it. */
typedef struct TlsContext TlsContext;

/* The context at `index`, or a "bad argument" error. It lasts as long as that value, or until it is
 * released as often as it was retained. All of this is for the loop's thread. */
TlsContext *tls_context_check(lua_State *L, int index);
void tls_context_retain(TlsContext *context);
void tls_context_release(TlsContext *context);

/* A number that no other context has. A connection made under one may not serve another. */
uint64_t tls_context_id(const TlsContext *context);

/* Gives another library's SSL_CTX the context's authorities, minimum version and certificate. Any
 * authorities that the library loads itself, before or after, do not count. False if that failed.
 */
bool tls_context_apply(const TlsContext *context, void *ssl_context);

#endif
