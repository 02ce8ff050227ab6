/* The values of a statement as Lua gives them. */
#ifndef LULL_BINDINGS_IO_SQLITE_PARAMETERS_H
#define LULL_BINDINGS_IO_SQLITE_PARAMETERS_H

#include "bindings/io/sqlite/connection.h"

/* Gives the request the arguments from 3 to `last` of a method of the database. May raise. */
void parameters_collect(lua_State *L, Request *request, int last);

/* sqlite.text and sqlite.blob. */
int parameter_new_text(lua_State *L);
int parameter_new_blob(lua_State *L);

#endif
