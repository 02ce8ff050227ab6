/* What a connection's thread does with a request. */
#ifdef LULL_HAVE_SQLITE
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/io/sqlite/bind.h"
#include "bindings/io/sqlite/sql_text.h"
#include "runtime/platform/database_files.h"

enum { STEPS_BETWEEN_CHECKS = 1000, LONGEST_BUSY_PAUSE_MS = 10 };

/* Each of these records a failure and returns false. */

static bool fail_with_code(Connection *connection, Request *request, int status) {
  return request_fail(request, status, "%s", connection->sqlite.sqlite3_errstr(status));
}

static bool fail_as_reported(Connection *connection, Request *request) {
  const Sqlite *api = &connection->sqlite;
  int status = api->sqlite3_extended_errcode(connection->database);
  const char *message = api->sqlite3_errmsg(connection->database);
  request->system_error = (status & 0xFF) == SQLITE_CANTOPEN ? database_file_take_error() : 0;
  if (request->system_error == 0) return request_fail(request, status, "%s", message);
  return request_fail(request, status, "%s: %s", message, strerrordesc_np(request->system_error));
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
  connection->gave_up = connection->busy_time >= connection->busy_timeout;
  if (connection->gave_up) return false;
  Nanoseconds began = clock_real();
  uv_sleep(tries < LONGEST_BUSY_PAUSE_MS ? tries + 1 : LONGEST_BUSY_PAUSE_MS);
  connection->busy_time += clock_real() - began;
  return true;
}

/* Before each statement. SQLite does not call a handler that once gave up until it is set again. */
static void renew_busy_timeout(Connection *connection) {
  connection->busy_time = 0;
  connection->gave_up = false;
  connection->sqlite.sqlite3_busy_handler(connection->database, should_retry, connection);
}

/* Opening. */

/* The calls are shared by all connections of the process. See database_files.h. */
static void replace_system_calls(const Sqlite *api) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static bool is_done;
  pthread_mutex_lock(&mutex);
  sqlite3_vfs *files = is_done ? NULL : api->sqlite3_vfs_find("unix");
  if (files != NULL) {
    files->xSetSystemCall(files, "close", (sqlite3_syscall_ptr)database_file_close);
    files->xSetSystemCall(files, "fcntl", (sqlite3_syscall_ptr)database_file_control);
    files->xSetSystemCall(files, "open", (sqlite3_syscall_ptr)database_file_open);
    is_done = true;
  }
  pthread_mutex_unlock(&mutex);
}

/* Why SQLite gave up on a path before it tried to open it; or 0. */
static int path_error(const Sqlite *api, const char *path) {
  struct stat status;
  const sqlite3_vfs *files = api->sqlite3_vfs_find(NULL);
  if (files != NULL && strlen(path) + strlen("-journal") > (size_t)files->mxPathname)
    return ENAMETOOLONG;
  return stat(path, &status) < 0 && errno != ENOENT ? errno : 0;
}

static bool open_database(Connection *connection, Request *request) {
  const Sqlite *api = &connection->sqlite;
  replace_system_calls(api);
  int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  int status = api->sqlite3_open_v2(request->text, &connection->database, flags, NULL);
  if (status != SQLITE_OK) {
    fail_as_reported(connection, request);
    if (status == SQLITE_NOMEM) request->system_error = ENOMEM;
    if (request->system_error == 0) request->system_error = path_error(api, request->text);
    return false;
  }
  api->sqlite3_progress_handler(connection->database, STEPS_BETWEEN_CHECKS, should_interrupt,
                                connection);
  return true;
}

/* Transactions. */

static bool in_transaction(Connection *connection) {
  return !connection->sqlite.sqlite3_get_autocommit(connection->database);
}

static bool run_plain(Connection *connection, const char *sql) {
  renew_busy_timeout(connection);
  return connection->sqlite.sqlite3_exec(connection->database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

/* SQLite itself ends a transaction after an interrupted write, a full disk and the like. What was
 * meant to be part of it must not then be committed on its own. */
static bool check_transaction(Connection *connection, Request *request) {
  if (connection->depth == 0 || in_transaction(connection)) return true;
  return request_fail(request, SQLITE_ABORT_ROLLBACK, "an earlier statement ended the transaction");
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
    return request_fail(request, SQLITE_ABORT_ROLLBACK,
                        "the transaction around this one has ended");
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

/* Finalizing a write that has more rows to give would commit it. Interrupting it undoes it. */
static bool fail_for_memory(Connection *connection, Request *request, sqlite3_stmt *statement) {
  const Sqlite *api = &connection->sqlite;
  api->sqlite3_interrupt(connection->database);
  while (api->sqlite3_step(statement) == SQLITE_ROW) continue;
  return fail_with_code(connection, request, SQLITE_NOMEM);
}

static bool step_to_end(Connection *connection, Request *request, sqlite3_stmt *statement) {
  const Sqlite *api = &connection->sqlite;
  bool is_query = request->kind == REQUEST_QUERY;
  int status;
  while ((status = api->sqlite3_step(statement)) == SQLITE_ROW)
    if (is_query && !keep_row(api, request, statement))
      return fail_for_memory(connection, request, statement);
  if (status != SQLITE_DONE) return fail_as_reported(connection, request);
  if (is_query && request->column_count == 0 && !keep_names(api, request, statement))
    return fail_with_code(connection, request, SQLITE_NOMEM);
  return true;
}

/* After any other statement, sqlite3_changes tells of an earlier one, or of what a virtual table
 * wrote for itself. */
static bool changes_rows(const Sqlite *api, sqlite3_stmt *statement, const char *sql) {
  static const char *const keywords[] = {"INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", NULL};
  if (api->sqlite3_stmt_readonly(statement)) return false;
  for (const char *const *keyword = keywords; *keyword != NULL; keyword++)
    if (sql_begins_with(sql, *keyword)) return true;
  return false;
}

/* Preparing `sql` would tell too, but that alone carries out many a PRAGMA. */
static bool holds_statement(const char *sql) { return *sql_skip_space(sql) != '\0'; }

/* A later statement cannot be prepared before the earlier ones have run, so with several there
 * would be no telling in time whether the values fit. */
static bool check_rest(Request *request, const char *rest) {
  bool is_script =
      request->kind == REQUEST_EXECUTE && request->value_count == 0 && !request->has_names;
  if (is_script || !holds_statement(rest)) return true;
  return request_fail(request, STATUS_MISUSE,
                      "several statements can only be run by 'execute', without values");
}

static bool try_statement(Connection *connection, Request *request, const char *sql,
                          const char **rest) {
  const Sqlite *api = &connection->sqlite;
  sqlite3_stmt *statement;
  if (api->sqlite3_prepare_v2(connection->database, sql, -1, &statement, rest) != SQLITE_OK) {
    /* If a lock keeps SQLite from reading a newer schema, it says "no such table". */
    return connection->gave_up ? fail_with_code(connection, request, SQLITE_BUSY)
                               : fail_as_reported(connection, request);
  }
  bool succeeded = check_rest(request, *rest) && request_bind(api, request, statement) &&
                   (statement == NULL || step_to_end(connection, request, statement));
  if (succeeded && changes_rows(api, statement, sql))
    request->changes += api->sqlite3_changes64(connection->database);
  api->sqlite3_finalize(statement);
  return succeeded;
}

/* SQLite does not let a statement wait for the write lock while it holds a read lock, as a change
 * of the journal mode does. Outside a transaction it has then done nothing, and can start again. */
static bool run_with_retries(Connection *connection, Request *request, const char **sql) {
  const char *start = *sql;
  bool may_retry = !in_transaction(connection);
  for (int tries = 0; !try_statement(connection, request, start, sql); tries++) {
    bool is_busy = (request->status & 0xFF) == SQLITE_BUSY;
    if (!may_retry || !is_busy || !should_retry(connection, tries)) return false;
    request->status = SQLITE_OK;
    request->column_count = 0;
    sql_values_free(&request->rows);
  }
  return true;
}

static int adopt_busy_timeout(void *connection, int count, char **values, char **names) {
  (void)count, (void)names;
  if (values[0] != NULL)
    ((Connection *)connection)->busy_timeout = strtol(values[0], NULL, 10) * MILLISECOND;
  return 0;
}

/* PRAGMA busy_timeout works on SQLite's own handler. So that is given the connection's setting for
 * the time of the statement, and the setting is then read back. */
static bool run_busy_timeout_pragma(Connection *connection, Request *request, const char **sql) {
  const Sqlite *api = &connection->sqlite;
  Nanoseconds milliseconds = connection->busy_timeout / MILLISECOND;
  api->sqlite3_busy_timeout(connection->database,
                            milliseconds < INT_MAX ? (int)milliseconds : INT_MAX);
  bool succeeded = try_statement(connection, request, *sql, sql);
  api->sqlite3_exec(connection->database, "PRAGMA busy_timeout", adopt_busy_timeout, connection,
                    NULL);
  renew_busy_timeout(connection);
  return succeeded;
}

/* Runs the first statement of `*sql`, if it has one, and moves past it. */
static bool run_statement(Connection *connection, Request *request, const char **sql) {
  if (atomic_load(&request->operation.is_cancelled))
    return fail_with_code(connection, request, SQLITE_INTERRUPT);
  if (!check_transaction(connection, request)) return false;
  if (sql_is_pragma(*sql, "busy_timeout")) return run_busy_timeout_pragma(connection, request, sql);
  renew_busy_timeout(connection);
  return run_with_retries(connection, request, sql);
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
  (void)database_file_take_error();
  if (!dispatch(connection, request)) sql_values_free(&request->rows);
  sql_values_free(&request->values);
}
#endif
