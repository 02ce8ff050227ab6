/* SQL values in plain memory, on their way between Lua and a connection's thread. */
#ifndef LULL_BINDINGS_IO_SQLITE_SQL_VALUES_H
#define LULL_BINDINGS_IO_SQLITE_SQL_VALUES_H

#include <stdint.h>

#include "runtime/base/bytes.h"

/* The last three are strings. SQL_BYTES is bound as text or as a blob, by its content. */
typedef enum SqlType { SQL_NULL, SQL_INTEGER, SQL_FLOAT, SQL_BYTES, SQL_TEXT, SQL_BLOB } SqlType;

typedef struct SqlValue {
  SqlType type;
  bool is_lent; /* its bytes outlast the queue, which does not copy them */
  union {
    int64_t integer;
    double number;
    size_t size;
  };
  const char *bytes;
} SqlValue;

/* A queue of values. Zeroed, it is empty. */
typedef struct SqlValues {
  Bytes bytes;
  size_t taken; /* of those */
} SqlValues;

/* Copies the value and its bytes. False if memory ran out; the queue can then only be freed. */
bool sql_values_append(SqlValues *values, SqlValue value);

/* The next value, which must exist. Its bytes last until sql_values_free. */
SqlValue sql_values_take(SqlValues *values);

static inline bool sql_values_are_left(const SqlValues *values) {
  return values->taken < values->bytes.size;
}

/* Leaves the queue empty. */
void sql_values_free(SqlValues *values);

#endif
