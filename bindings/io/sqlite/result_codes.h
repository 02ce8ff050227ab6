/* The names of SQLite's result codes. */
#ifndef LULL_BINDINGS_IO_SQLITE_RESULT_CODES_H
#define LULL_BINDINGS_IO_SQLITE_RESULT_CODES_H

/* Such as "SQLITE_CONSTRAINT". */
const char *result_primary_name(int status);

/* Such as "SQLITE_CONSTRAINT_UNIQUE"; or the primary name, if there is no other. */
const char *result_extended_name(int status);

#endif
