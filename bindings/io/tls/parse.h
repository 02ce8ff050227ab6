/* Making a TlsContext from texts in PEM form. */
#ifndef LULL_BINDINGS_IO_TLS_PARSE_H
#define LULL_BINDINGS_IO_TLS_PARSE_H

#include <lua.h>

/* parse(ca, cert, key, folders), each a string or nil. `folders` lists, with colons, where to look
 * for further authorities by the hashes of their names. Gives the context; or nil, a reason, a code
 * and, if one text is to blame, "ca", "cert" or "key". */
int tls_parse(lua_State *L);

#endif
