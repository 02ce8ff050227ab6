/* The native half of lull.sqlite: databases, statements, and the steps of a transaction. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_SQLITE
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/io/handle.h"
#include "bindings/io/io_error.h"
#include "bindings/io/sqlite/call.h"
#include "bindings/io/sqlite/parameters.h"

#define DEFAULT_BUSY_TIMEOUT (5 * SECOND)

/* How long the end of a program waits for a connection to tidy its journal away. */
#define CLOSING_TIMEOUT SECOND

static const ObjectType database_type;

/* Statements. */

static int run_statement(lua_State *L, RequestKind kind, bool wants_lists) {
  object_check(L, 1, &database_type);
  const char *sql = argument_text(L, 2);
  Task *task = wait_enter(L);
  int last = lua_gettop(L);
  Call *call = call_new(L, 1);
  Request *request = call_add_step(L, call, STEP_FIRST, kind, sql);
  request->wants_lists = wants_lists;
  parameters_collect(L, request, last);
  return call_submit(L, task, call, STEP_FIRST);
}

static int database_execute(lua_State *L) { return run_statement(L, REQUEST_EXECUTE, false); }

static int database_query(lua_State *L) { return run_statement(L, REQUEST_QUERY, false); }

static int database_query_lists(lua_State *L) { return run_statement(L, REQUEST_QUERY, true); }

/* Transactions, whose steps sqlite.lua puts together. */

/* Gives a call that stands for a transaction over the task's innermost scope. Its requests are all
 * made now, so that nothing can keep it from rolling back. */
static int transaction_new(lua_State *L) {
  object_check(L, 1, &database_type);
  Task *task = wait_check(L);
  Call *call = call_new(L, 1);
  task_push(L, task);
  lua_setiuservalue(L, -2, CALL_TASK);
  call->transaction = (Transaction){
      .scope = task->scope, .owner = task, .last_task = (uint32_t)loop_count(task->loop).spawned};
  call_add_step(L, call, STEP_FIRST, REQUEST_BEGIN, "")->opens = &call->transaction;
  call_add_step(L, call, STEP_COMMIT, REQUEST_COMMIT, "");
  call_add_step(L, call, STEP_ROLLBACK, REQUEST_ROLLBACK, "");
  return 1;
}

static Call *check_unsent(lua_State *L, int step) {
  Call *call = object_check(L, 1, &call_type);
  if (call->steps[step] == NULL || call->steps[step]->state != REQUEST_UNSENT) database_refuse(L);
  return call;
}

static int transaction_begin(lua_State *L) {
  Call *call = check_unsent(L, STEP_FIRST);
  return call_submit(L, wait_enter(L), call, STEP_FIRST);
}

static int transaction_commit(lua_State *L) {
  Call *call = check_unsent(L, STEP_COMMIT);
  call->steps[STEP_COMMIT]->level = call->transaction.level;
  return call_submit(L, wait_enter(L), call, STEP_COMMIT);
}

/* Databases. */

static const WaitKind closing_wait = {
    .name = "SQLite to close", .source = SOURCE_WORK, .finish = handle_closed};

static int database_close(lua_State *L) {
  Database *database = object_check(L, 1, &database_type);
  database_stop(database);
  Task *task = handle_closer(L);
  if (task == NULL || database->connection == NULL || !database->connection->operation.is_running)
    return handle_closed(L, task);
  return wait_on(L, task, &database->connection->operation.waiters, &closing_wait, database);
}

static int database_collect(lua_State *L) {
  Database *database = object_check(L, 1, &database_type);
  if (database->connection == NULL) return 0;
  database_stop(database);
  connection_release(database->connection, loop_root(loop_of(L)) == NULL ? CLOSING_TIMEOUT : 0);
  database->connection = NULL;
  return 0;
}

static const ObjectType database_type = {
    .name = "lull.Database",
    .methods = (const luaL_Reg[]){{"execute", database_execute},
                                  {"query", database_query},
                                  {"query_lists", database_query_lists},
                                  {"close", database_close},
                                  {NULL, NULL}},
    .metamethods =
        (const luaL_Reg[]){{"__close", database_close}, {"__gc", database_collect}, {NULL, NULL}}};

static int database_open(lua_State *L) {
  static const char *const names[] = {SQLITE_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libsqlite3.so.0", "libsqlite3-0", names};
  const char *path = argument_text(L, 1);
  Nanoseconds busy_timeout = DEFAULT_BUSY_TIMEOUT;
  if (!lua_isnoneornil(L, 2)) {
    argument_options(L, 2, (const char *const[]){"busy_timeout", NULL});
    busy_timeout = option_duration(L, 2, "busy_timeout", busy_timeout);
  }
  Task *task = wait_enter(L);
  int error = library_prepare(L, &library);
  if (error != 0) return io_error_push(L, error, "%s", path);
  const Sqlite *sqlite = library_load(L, &library);
  Database *database = object_new(L, &database_type, sizeof *database, 0);
  Call *call = call_new(L, lua_gettop(L));
  error = connection_start(sqlite, task->loop, busy_timeout, &database->connection);
  if (error != 0) return io_error_push(L, -error, "%s", path);
  database->is_open = true;
  call_add_step(L, call, STEP_FIRST, REQUEST_OPEN, path);
  return call_submit(L, task, call, STEP_FIRST);
}

/* The checks of `transaction`, made under that name. */
static int check_transaction(lua_State *L) {
  object_check(L, 1, &database_type);
  argument_callable(L, 2);
  wait_check(L);
  return 0;
}

int open_sqlite(lua_State *L) {
  static const luaL_Reg functions[] = {{"open", database_open},
                                       {"text", parameter_new_text},
                                       {"blob", parameter_new_blob},
                                       {"transaction", check_transaction},
                                       {"new", transaction_new},
                                       {"begin", transaction_begin},
                                       {"commit", transaction_commit},
                                       {"settle", transaction_settle},
                                       {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  object_push_methods(L, &database_type);
  lua_setfield(L, -2, "Database");
  return 1;
}

#else

int open_sqlite(lua_State *L) { library_left_out(L, "lull.sqlite", "libsqlite3-dev"); }

#endif
