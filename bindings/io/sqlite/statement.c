/* What a connection's thread does with a request. */
#ifdef LULL_HAVE_SQLITE
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "bindings/io/sqlite/connection.h"

enum { STEPS_BETWEEN_CHECKS = 1000, LONGEST_BUSY_PAUSE_MS = 10 };

/* Each of these records a failure and returns false. */

__attribute__((format(printf, 3, 4))) static bool fail(Request *request, int status,
                                                       const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&request->message, format, arguments) < 0) request->message = NULL;
  va_end(arguments);
  request->status = status;
  return false;
}

static bool fail_with_code(Connection *connection, Request *request, int status) {
  return fail(request, status, "%s", connection->sqlite.sqlite3_errstr(status));
}

static bool fail_as_reported(Connection *connection, Request *request) {
  const Sqlite *api = &connection->sqlite;
  return fail(request, api->sqlite3_extended_errcode(connection->database), "%s",
              api->sqlite3_errmsg(connection->database));
}

/* SQLite's handlers. */

/* An interrupt can be reported after the work was done, which a commit must not be in doubt of. */
static int should_interrupt(void *argument) {
  Request *request = ((Connection *)argument)->running;
  return request != NULL && (request->kind == REQUEST_EXECUTE || request->kind == REQUEST_QUERY) &&
         atomic_load(&request->operation.is_cancelled);
}

/* Stands in for sqlite3_busy_timeout, whose sleep nothing interrupts. */
static int should_retry(void *argument, int tries) {
  Connection *connection = argument;
  if (connection->running == NULL || atomic_load(&connection->running->operation.is_cancelled))
    return false;
  if (tries == 0) connection->busy_since = clock_real();
  if (clock_real() - connection->busy_since >= connection->busy_timeout) return false;
  uv_sleep(tries < LONGEST_BUSY_PAUSE_MS ? tries + 1 : LONGEST_BUSY_PAUSE_MS);
  return true;
}

static bool open_database(Connection *connection, Request *request) {
  const Sqlite *api = &connection->sqlite;
  int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  if (api->sqlite3_open_v2(request->text, &connection->database, flags, NULL) != SQLITE_OK) {
    request->system_error = api->sqlite3_system_errno(connection->database);
    return fail_as_reported(connection, request);
  }
  api->sqlite3_busy_handler(connection->database, should_retry, connection);
  api->sqlite3_progress_handler(connection->database, STEPS_BETWEEN_CHECKS, should_interrupt,
                                connection);
  return true;
}

/* Transactions. */

static bool in_transaction(Connection *connection) {
  return !connection->sqlite.sqlite3_get_autocommit(connection->database);
}

static bool run_plain(Connection *connection, const char *sql) {
  return connection->sqlite.sqlite3_exec(connection->database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

/* SQLite itself ends a transaction after an interrupted write, a full disk and the like. What was
 * meant to be part of it must not then be committed on its own. */
static bool check_transaction(Connection *connection, Request *request) {
  if (connection->depth == 0 || in_transaction(connection)) return true;
  return fail(request, SQLITE_ABORT_ROLLBACK, "an earlier statement ended the transaction");
}

/* IMMEDIATE, because a reader that later wants to write fails without waiting if it meets a lock.
 */
static bool begin(Connection *connection, Request *request) {
  if (!check_transaction(connection, request)) return false;
  if (!run_plain(connection, request->level == 1 ? "BEGIN IMMEDIATE" : "SAVEPOINT lull"))
    return fail_as_reported(connection, request);
  connection->depth = request->level;
  return true;
}

static bool commit(Connection *connection, Request *request) {
  if (request->level == 0 || request->level != connection->depth)
    return fail(request, SQLITE_ABORT_ROLLBACK, "the transaction around this one has ended");
  if (!check_transaction(connection, request)) return false;
  if (!run_plain(connection, request->level == 1 ? "COMMIT" : "RELEASE lull"))
    return fail_as_reported(connection, request);
  connection->depth = request->level - 1;
  return true;
}

static bool roll_back(Connection *connection, Request *request) {
  if (connection->depth < request->level) return true;
  connection->depth = request->level - 1;
  if (request->level > 1 && run_plain(connection, "ROLLBACK TO lull; RELEASE lull")) return true;
  if (!in_transaction(connection) || run_plain(connection, "ROLLBACK")) return true;
  return fail_as_reported(connection, request);
}

/* Statements. */

static int bind_value(const Sqlite *api, sqlite3_stmt *statement, int index, SqlValue value) {
  switch (value.type) {
  case SQL_INTEGER: return api->sqlite3_bind_int64(statement, index, value.integer);
  case SQL_FLOAT: return api->sqlite3_bind_double(statement, index, value.number);
  case SQL_BYTES:
    if (!sql_value_is_text(value))
      return api->sqlite3_bind_blob64(statement, index, value.bytes, value.size, SQLITE_STATIC);
    return api->sqlite3_bind_text64(statement, index, value.bytes, value.size, SQLITE_STATIC,
                                    SQLITE_UTF8);
  default: return SQLITE_OK; /* a parameter is NULL until it is bound */
  }
}

static bool bind_values(Connection *connection, Request *request, sqlite3_stmt *statement) {
  const Sqlite *api = &connection->sqlite;
  int count = api->sqlite3_bind_parameter_count(statement);
  if (count != request->value_count)
    return fail(request, STATUS_MISUSE, "the statement takes %d value%s, got %d", count,
                count == 1 ? "" : "s", request->value_count);
  for (int index = 1; index <= count; index++) {
    int status = bind_value(api, statement, index, sql_values_take(&request->values));
    if (status != SQLITE_OK) return fail_with_code(connection, request, status);
  }
  return true;
}

static bool keep_names(const Sqlite *api, Request *request, sqlite3_stmt *statement) {
  request->column_count = api->sqlite3_column_count(statement);
  for (int column = 0; column < request->column_count; column++) {
    const char *name = api->sqlite3_column_name(statement, column);
    if (name == NULL) return false;
    SqlValue value = {.type = SQL_BYTES, .bytes = name, .size = strlen(name)};
    if (!sql_values_append(&request->rows, value)) return false;
  }
  return true;
}

static bool keep_column(const Sqlite *api, Request *request, sqlite3_stmt *statement, int column) {
  SqlValue value = {.type = SQL_NULL};
  int type = api->sqlite3_column_type(statement, column);
  if (type == SQLITE_INTEGER) {
    value =
        (SqlValue){.type = SQL_INTEGER, .integer = api->sqlite3_column_int64(statement, column)};
  } else if (type == SQLITE_FLOAT) {
    value = (SqlValue){.type = SQL_FLOAT, .number = api->sqlite3_column_double(statement, column)};
  } else if (type != SQLITE_NULL) {
    value.type = SQL_BYTES;
    value.bytes = type == SQLITE_TEXT ? (const char *)api->sqlite3_column_text(statement, column)
                                      : api->sqlite3_column_blob(statement, column);
    value.size = (size_t)api->sqlite3_column_bytes(statement, column);
    if (value.bytes == NULL && (type == SQLITE_TEXT || value.size > 0)) return false;
  }
  return sql_values_append(&request->rows, value);
}

/* False if memory ran out. Columns are known only with the first row: a step may prepare anew. */
static bool keep_row(const Sqlite *api, Request *request, sqlite3_stmt *statement) {
  if (request->column_count == 0 && !keep_names(api, request, statement)) return false;
  for (int column = 0; column < request->column_count; column++)
    if (!keep_column(api, request, statement, column)) return false;
  return true;
}

static bool step_to_end(Connection *connection, Request *request, sqlite3_stmt *statement) {
  const Sqlite *api = &connection->sqlite;
  int64_t before = api->sqlite3_total_changes64(connection->database);
  int status;
  while ((status = api->sqlite3_step(statement)) == SQLITE_ROW)
    if (request->kind == REQUEST_QUERY && !keep_row(api, request, statement))
      return fail_with_code(connection, request, SQLITE_NOMEM);
  if (status != SQLITE_DONE) return fail_as_reported(connection, request);
  /* After a statement that changes no rows, sqlite3_changes still tells of an earlier one. */
  if (api->sqlite3_total_changes64(connection->database) != before)
    request->changes += api->sqlite3_changes64(connection->database);
  return true;
}

/* Whether `sql` is more than space, semicolons and comments. Preparing it would tell too, but that
 * alone carries out many a PRAGMA. */
static bool holds_statement(const char *sql) {
  for (;;) {
    sql += strspn(sql, " \t\r\n\f;");
    const char *ending = NULL;
    if (strncmp(sql, "--", 2) == 0) ending = "\n";
    if (strncmp(sql, "/*", 2) == 0) ending = "*/";
    if (ending == NULL) return *sql != '\0';
    sql = strstr(sql + 2, ending);
    if (sql == NULL) return false;
    sql += strlen(ending);
  }
}

/* A later statement cannot be prepared before the earlier ones have run, so with several there
 * would be no telling in time whether the values fit. */
static bool check_rest(Request *request, const char *rest) {
  bool is_script = request->kind == REQUEST_EXECUTE && request->value_count == 0;
  if (is_script || !holds_statement(rest)) return true;
  return fail(request, STATUS_MISUSE,
              "several statements can only be run by 'execute', without values");
}

/* Runs the first statement of `*sql`, if it has one, and moves past it. */
static bool run_statement(Connection *connection, Request *request, const char **sql) {
  const Sqlite *api = &connection->sqlite;
  if (atomic_load(&request->operation.is_cancelled))
    return fail_with_code(connection, request, SQLITE_INTERRUPT);
  if (!check_transaction(connection, request)) return false;
  sqlite3_stmt *statement;
  if (api->sqlite3_prepare_v2(connection->database, *sql, -1, &statement, sql) != SQLITE_OK)
    return fail_as_reported(connection, request);
  bool succeeded = check_rest(request, *sql) && bind_values(connection, request, statement) &&
                   (statement == NULL || step_to_end(connection, request, statement));
  api->sqlite3_finalize(statement);
  return succeeded;
}

/* A script that fails between its own BEGIN and COMMIT does not leave the database locked. */
static bool run_statements(Connection *connection, Request *request) {
  bool was_in_transaction = in_transaction(connection), succeeded;
  const char *sql = request->text;
  do succeeded = run_statement(connection, request, &sql);
  while (succeeded && holds_statement(sql));
  if (!succeeded && !was_in_transaction && in_transaction(connection))
    run_plain(connection, "ROLLBACK");
  return succeeded;
}

static bool dispatch(Connection *connection, Request *request) {
  if (atomic_load(&request->operation.is_cancelled))
    return fail_with_code(connection, request, SQLITE_INTERRUPT);
  switch (request->kind) {
  case REQUEST_OPEN: return open_database(connection, request);
  case REQUEST_BEGIN: return begin(connection, request);
  case REQUEST_COMMIT: return commit(connection, request);
  case REQUEST_ROLLBACK: return roll_back(connection, request);
  default: return run_statements(connection, request);
  }
}

void request_serve(Connection *connection, Request *request) {
  if (!dispatch(connection, request)) sql_values_free(&request->rows);
  sql_values_free(&request->values);
}
#endif
