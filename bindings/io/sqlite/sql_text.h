/* The little that lull reads of SQL itself, because SQLite does not tell it or tells it too late.
 */
#ifndef LULL_BINDINGS_IO_SQLITE_SQL_TEXT_H
#define LULL_BINDINGS_IO_SQLITE_SQL_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* Moves past white space, semicolons, comments and byte order marks. */
const char *sql_skip_space(const char *sql);

/* Whether the first statement begins with `keyword`, in either case. */
bool sql_begins_with(const char *sql, const char *keyword);

/* Whether the first statement sets or reads the pragma `name`. */
bool sql_is_pragma(const char *sql, const char *name);

/* The next parameter such as :name, @name or $name, and its size with that sign; or NULL. */
const char *sql_find_name(const char *sql, size_t *size);

/* The number of a parameter such as $2 or ?2; -1 for any other name, and for NULL. */
int sql_parameter_number(const char *name);

#endif
