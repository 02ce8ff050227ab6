/* Matching a request's values to a statement's parameters, on the connection's thread. */
#ifndef LULL_BINDINGS_IO_SQLITE_BIND_H
#define LULL_BINDINGS_IO_SQLITE_BIND_H

#include "bindings/io/sqlite/connection.h"

/* `statement` is NULL for SQL that holds none. Returns false with the failure in the request. */
bool request_bind(const Sqlite *api, Request *request, sqlite3_stmt *statement);

#endif
