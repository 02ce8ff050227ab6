#include "bindings/io/sqlite/sql_values.h"

/* A value is stored as its type, whether it is lent, the eight bytes of its union, and then any
 * bytes of its own or, if it is lent, their address. */
enum { UNION_AT = 2, HEAD_SIZE = UNION_AT + sizeof(int64_t) };

static size_t tail_size(SqlValue value) {
  return value.type < SQL_BYTES ? 0 : value.is_lent ? sizeof value.bytes : value.size;
}

bool sql_values_append(SqlValues *values, SqlValue value) {
  char head[HEAD_SIZE] = {(char)value.type, (char)value.is_lent};
  memcpy(head + UNION_AT, &value.integer, sizeof value.integer);
  const void *tail = value.is_lent ? (const void *)&value.bytes : value.bytes;
  return bytes_append(&values->bytes, head, HEAD_SIZE) &&
         bytes_append(&values->bytes, tail, tail_size(value));
}

SqlValue sql_values_take(SqlValues *values) {
  const char *head = values->bytes.data + values->taken;
  SqlValue value = {.type = (SqlType)head[0], .is_lent = head[1], .bytes = head + HEAD_SIZE};
  memcpy(&value.integer, head + UNION_AT, sizeof value.integer);
  if (value.is_lent) memcpy((void *)&value.bytes, head + HEAD_SIZE, sizeof value.bytes);
  values->taken += HEAD_SIZE + tail_size(value);
  return value;
}

void sql_values_free(SqlValues *values) {
  bytes_clear(&values->bytes);
  values->taken = 0;
}
