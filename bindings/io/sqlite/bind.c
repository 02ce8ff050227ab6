#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/bind.h"

#include <stdlib.h>

#include "bindings/io/sqlite/sql_text.h"
#include "runtime/base/text.h"

/* UTF-8 without a NUL is what SQL's text functions take whole. */
static bool is_text(SqlValue value) {
  if (value.type != SQL_BYTES) return value.type == SQL_TEXT;
  return memchr(value.bytes, '\0', value.size) == NULL && text_is_utf8(value.bytes, value.size);
}

static int bind_value(const Sqlite *api, sqlite3_stmt *statement, int index, SqlValue value) {
  switch (value.type) {
  case SQL_NULL: return SQLITE_OK; /* a parameter is NULL until it is bound */
  case SQL_INTEGER: return api->sqlite3_bind_int64(statement, index, value.integer);
  case SQL_FLOAT: return api->sqlite3_bind_double(statement, index, value.number);
  default:
    if (!is_text(value))
      return api->sqlite3_bind_blob64(statement, index, value.bytes, value.size, SQLITE_STATIC);
    return api->sqlite3_bind_text64(statement, index, value.bytes, value.size, SQLITE_STATIC,
                                    SQLITE_UTF8);
  }
}

static bool check_status(const Sqlite *api, Request *request, int status) {
  return status == SQLITE_OK || request_fail(request, status, "%s", api->sqlite3_errstr(status));
}

static bool check_count(Request *request, int count) {
  return count == request->value_count ||
         request_fail(request, STATUS_MISUSE, "the statement takes %d value%s, got %d", count,
                      count == 1 ? "" : "s", request->value_count);
}

static bool bind_by_name(const Sqlite *api, Request *request, sqlite3_stmt *statement) {
  bool fits = request->value_count == api->sqlite3_bind_parameter_count(statement);
  int status = SQLITE_OK;
  while (fits && status == SQLITE_OK && sql_values_are_left(&request->values)) {
    const char *name = sql_values_take(&request->values).bytes;
    int index = api->sqlite3_bind_parameter_index(statement, name);
    fits = index > 0;
    if (fits) status = bind_value(api, statement, index, sql_values_take(&request->values));
  }
  if (fits) return check_status(api, request, status);
  return request_fail(request, STATUS_MISUSE,
                      "nil, boolean, number or string expected, got table; a table is for a "
                      "statement whose parameters all have names, such as :id");
}

static bool bind_in_order(const Sqlite *api, Request *request, sqlite3_stmt *statement) {
  if (!check_count(request, api->sqlite3_bind_parameter_count(statement))) return false;
  int status = SQLITE_OK;
  for (int index = 1; status == SQLITE_OK && index <= request->value_count; index++)
    status = bind_value(api, statement, index, sql_values_take(&request->values));
  return check_status(api, request, status);
}

/* To SQLite, $2 is a name like any other, and gets the next free place. */
typedef struct Numbering {
  int first, last; /* the numbers of the first and the last value; the first is 1 unless 0 occurs */
  bool is_partial; /* some parameter has no number */
  bool is_in_order;
} Numbering;

static int number_at(const Sqlite *api, sqlite3_stmt *statement, int index) {
  return sql_parameter_number(api->sqlite3_bind_parameter_name(statement, index));
}

static Numbering find_numbering(const Sqlite *api, sqlite3_stmt *statement) {
  Numbering numbering = {.first = 1, .is_in_order = true};
  for (int index = 1; index <= api->sqlite3_bind_parameter_count(statement); index++) {
    int number = number_at(api, statement, index);
    if (number < 0) numbering.is_partial = true;
    if (number >= 0 && number != index) numbering.is_in_order = false;
    if (number == 0) numbering.first = 0;
    if (number > numbering.last) numbering.last = number;
  }
  return numbering;
}

static bool bind_by_number(const Sqlite *api, Request *request, sqlite3_stmt *statement,
                           Numbering numbering) {
  if (numbering.is_partial)
    return request_fail(request, STATUS_MISUSE,
                        "the statement mixes numbered parameters and others");
  if (!check_count(request, numbering.last - numbering.first + 1)) return false;
  SqlValue *values = calloc((size_t)request->value_count, sizeof *values);
  if (values == NULL) return check_status(api, request, SQLITE_NOMEM);
  for (int nth = 0; nth < request->value_count; nth++)
    values[nth] = sql_values_take(&request->values);
  int status = SQLITE_OK, count = api->sqlite3_bind_parameter_count(statement);
  for (int index = 1; status == SQLITE_OK && index <= count; index++) {
    int nth = number_at(api, statement, index) - numbering.first;
    status = bind_value(api, statement, index, values[nth]);
  }
  free(values);
  return check_status(api, request, status);
}

bool request_bind(const Sqlite *api, Request *request, sqlite3_stmt *statement) {
  request->values.taken = 0;
  if (request->has_names) return bind_by_name(api, request, statement);
  Numbering numbering = find_numbering(api, statement);
  return numbering.is_in_order ? bind_in_order(api, request, statement)
                               : bind_by_number(api, request, statement, numbering);
}
#endif
