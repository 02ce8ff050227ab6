#include "bindings/io/sqlite/sql_values.h"

#include "runtime/base/text.h"

/* A value is stored as its type, the eight bytes of its union, and then any bytes of its own. */
enum { HEAD_SIZE = 1 + sizeof(int64_t) };

bool sql_values_append(SqlValues *values, SqlValue value) {
  size_t size = value.type == SQL_BYTES ? value.size : 0;
  char head[HEAD_SIZE] = {(char)value.type};
  memcpy(head + 1, &value.integer, sizeof value.integer);
  return bytes_append(&values->bytes, head, HEAD_SIZE) &&
         bytes_append(&values->bytes, value.bytes, size);
}

SqlValue sql_values_take(SqlValues *values) {
  const char *head = values->bytes.data + values->taken;
  SqlValue value = {.type = (SqlType)head[0], .bytes = head + HEAD_SIZE};
  memcpy(&value.integer, head + 1, sizeof value.integer);
  values->taken += HEAD_SIZE + (value.type == SQL_BYTES ? value.size : 0);
  return value;
}

void sql_values_free(SqlValues *values) {
  bytes_clear(&values->bytes);
  values->taken = 0;
}

bool sql_value_is_text(SqlValue value) {
  return memchr(value.bytes, '\0', value.size) == NULL && text_is_utf8(value.bytes, value.size);
}
