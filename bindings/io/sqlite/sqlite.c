/* The native half of lull.sqlite: databases, statements, and the steps of a transaction. */
#include "bindings/core/library.h"
#include "bindings/modules.h"

#ifdef LULL_HAVE_SQLITE
#include <math.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/io/handle.h"
#include "bindings/io/outside.h"
#include "bindings/io/sqlite/turns.h"
#include "runtime/condition.h"
#include "runtime/traceback.h"

#define DEFAULT_BUSY_TIMEOUT (5 * SECOND)

/* How long the end of a program waits for a connection to tidy its journal away. */
#define CLOSING_PATIENCE SECOND

/* Bytes of a result that become Lua's before the other tasks have a turn. */
#define ROWS_SLICE ((size_t)256 * 1024)

typedef struct Database {
  const ObjectType *type;
  Connection *connection; /* NULL once collected */
  Turns turns;
  bool is_open;
} Database;

enum { STEP_FIRST, STEP_COMMIT, STEP_ROLLBACK, STEP_COUNT };

/* Owns the requests of one call of `open`, `execute`, `query` or `transaction`, so that no error
 * can leak them. It is the subject of the call's waits. */
typedef struct Call {
  const ObjectType *type;
  Database *database;
  Request *steps[STEP_COUNT];
  Request *awaited; /* one of `steps` */
  Transaction transaction;
} Call;

enum { CALL_DATABASE = 1, CALL_TASK, CALL_VALUES = CALL_TASK };

static const ObjectType database_type, call_type;

/* Errors. */

static const char *code_name(int status) {
#define NAME(code) [code] = #code
  static const char *const names[] = {
      NAME(SQLITE_ERROR),     NAME(SQLITE_INTERNAL), NAME(SQLITE_PERM),       NAME(SQLITE_ABORT),
      NAME(SQLITE_BUSY),      NAME(SQLITE_LOCKED),   NAME(SQLITE_NOMEM),      NAME(SQLITE_READONLY),
      NAME(SQLITE_INTERRUPT), NAME(SQLITE_IOERR),    NAME(SQLITE_CORRUPT),    NAME(SQLITE_NOTFOUND),
      NAME(SQLITE_FULL),      NAME(SQLITE_CANTOPEN), NAME(SQLITE_PROTOCOL),   NAME(SQLITE_EMPTY),
      NAME(SQLITE_SCHEMA),    NAME(SQLITE_TOOBIG),   NAME(SQLITE_CONSTRAINT), NAME(SQLITE_MISMATCH),
      NAME(SQLITE_MISUSE),    NAME(SQLITE_NOLFS),    NAME(SQLITE_AUTH),       NAME(SQLITE_FORMAT),
      NAME(SQLITE_RANGE),     NAME(SQLITE_NOTADB)};
#undef NAME
  int primary = status & 0xFF;
  return names[primary >= SQLITE_ERROR && primary <= SQLITE_NOTADB ? primary : SQLITE_ERROR];
}

static const char *message_of(const Request *request) {
  return request->message != NULL ? request->message : "out of memory";
}

static _Noreturn void raise_closed(lua_State *L) {
  condition_raise(L, "closed", "the database is closed");
}

static bool has_succeeded(const Request *request) {
  return request->state == REQUEST_ANSWERED && request->status == SQLITE_OK;
}

/* Raises unless the request that the call waited for has succeeded. */
static void check_answer(lua_State *L, const Call *call) {
  const Request *request = call->awaited;
  if (has_succeeded(request)) return;
  if (request->state == REQUEST_UNSENT || atomic_load(&request->is_cancelled)) raise_closed(L);
  if (request->status == STATUS_MISUSE) argument_error(L, 2, "%s", message_of(request));
  condition_push(L, "sqlite", "sqlite: %s", message_of(request));
  lua_pushstring(L, code_name(request->status));
  lua_setfield(L, -2, "code");
  lua_error(L);
}

/* Calls. */

static void database_stop(Database *database) {
  if (!database->is_open) return;
  database->is_open = false;
  turns_close(&database->turns);
  connection_stop(database->connection);
}

/* Pushes a call on the database at `index`. */
static Call *call_new(lua_State *L, int index) {
  Call *call = object_new(L, &call_type, sizeof *call, CALL_VALUES);
  call->database = lua_touserdata(L, index);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, CALL_DATABASE);
  return call;
}

static Request *call_add_step(lua_State *L, Call *call, int step, RequestKind kind,
                              const char *text) {
  call->steps[step] = request_new(call->database->connection, kind, text);
  if (call->steps[step] == NULL) raise_out_of_memory(L);
  return call->steps[step];
}

static void call_release(Call *call) {
  for (int step = 0; step < STEP_COUNT; step++) {
    if (call->steps[step] != NULL && call->steps[step]->state == REQUEST_UNSENT)
      list_remove(&call->steps[step]->link);
    request_release(call->steps[step]);
    call->steps[step] = NULL;
  }
  call->awaited = NULL;
}

static void call_cancel(Task *task) {
  Call *call = task->wait.subject;
  Request *request = call->awaited;
  connection_cancel(request);
  if (request->kind == REQUEST_OPEN) database_stop(call->database);
  /* A transaction has yet to find out how far it got. */
  if (call->steps[STEP_ROLLBACK] == NULL) call_release(call);
}

static Task *call_obstacle(const Task *task) {
  const Call *call = task->wait.subject;
  const Transaction *obstacle = turns_obstacle(&call->database->turns, task);
  return obstacle == NULL ? NULL : obstacle->owner;
}

static int call_continue(lua_State *L, Task *task);

static const WaitKind transaction_wait = {.name = "another task's transaction to end",
                                          .source = SOURCE_TASK,
                                          .hands_over = true,
                                          .finish = call_continue,
                                          .undo = call_cancel,
                                          .holder = call_obstacle};

static const WaitKind answer_wait = {.name = "SQLite",
                                     .source = SOURCE_WORK,
                                     .hands_over = true,
                                     .finish = call_continue,
                                     .undo = call_cancel};

static int call_submit(lua_State *L, Task *task, Call *call, int step) {
  if (!call->database->is_open) raise_closed(L);
  call->awaited = call->steps[step];
  bool is_sent = turns_submit(&call->database->turns, call->awaited, task);
  wait_in_line(task, &call->awaited->waiter);
  return wait_suspend(L, task, is_sent ? &answer_wait : &transaction_wait, call);
}

static void stop_if_cancelled(lua_State *L, Task *task) {
  if (!task_is_cancelled(task)) return;
  call_cancel(task);
  wait_raise_cancellation(L, task);
}

/* Results. */

static void push_cell(lua_State *L, Cell cell) {
  switch (cell.type) {
  case CELL_INTEGER: lua_pushinteger(L, cell.integer); break;
  case CELL_FLOAT: lua_pushnumber(L, cell.number); break;
  case CELL_BYTES: lua_pushlstring(L, cell.bytes, cell.size); break;
  default: lua_pushnil(L);
  }
}

static int continue_rows(lua_State *L, Task *task);

static const WaitKind rows_wait = {
    .name = "its turn", .source = SOURCE_TASK, .hands_over = true, .finish = continue_rows};

/* Adds to the list on top of the stack, which has the names of the columns under it. */
static int add_rows(lua_State *L, Task *task, Call *call) {
  Request *request = call->awaited;
  int list = lua_gettop(L), columns = request->column_count;
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  for (size_t end = request->rows.taken + ROWS_SLICE; cells_are_left(&request->rows);) {
    if (request->rows.taken >= end) return wait_for_turn(L, task, &rows_wait, call);
    lua_createtable(L, 0, columns);
    for (int name = list - columns; name < list; name++) {
      lua_pushvalue(L, name);
      push_cell(L, cells_take(&request->rows));
      lua_rawset(L, -3);
    }
    lua_rawseti(L, list, ++count);
  }
  call_release(call);
  return 1;
}

static int continue_rows(lua_State *L, Task *task) {
  stop_if_cancelled(L, task);
  return add_rows(L, task, task->wait.subject);
}

static int push_rows(lua_State *L, Task *task, Call *call) {
  Request *request = call->awaited;
  luaL_checkstack(L, request->column_count + LUA_MINSTACK, "too many columns");
  for (int column = 0; column < request->column_count; column++)
    push_cell(L, cells_take(&request->rows));
  lua_newtable(L);
  return add_rows(L, task, call);
}

static int push_opened(lua_State *L, Call *call) {
  const Request *request = call->awaited;
  if (has_succeeded(request)) {
    lua_getiuservalue(L, -1, CALL_DATABASE);
    return 1;
  }
  database_stop(call->database);
  if (request->system_error != 0)
    return outside_failure(L, -request->system_error, "%s", request->text);
  return outside_failure_as(L, code_name(request->status), "%s: %s", request->text,
                            message_of(request));
}

static int call_continue(lua_State *L, Task *task) {
  Call *call = task->wait.subject;
  Request *request = call->awaited;
  if (request->state != REQUEST_ANSWERED) stop_if_cancelled(L, task);
  if (request->state == REQUEST_SENT) {
    wait_in_line(task, &request->waiter);
    return wait_suspend(L, task, &answer_wait, call);
  }
  if (request->kind == REQUEST_OPEN) return push_opened(L, call);
  check_answer(L, call);
  if (request->kind == REQUEST_QUERY) return push_rows(L, task, call);
  if (request->kind != REQUEST_EXECUTE) return 0;
  lua_pushinteger(L, request->changes);
  call_release(call);
  return 1;
}

/* Statements. */

static Cell check_cell(lua_State *L, int index) {
  Cell cell = {.type = CELL_NULL};
  if (lua_isboolean(L, index)) {
    cell = (Cell){.type = CELL_INTEGER, .integer = lua_toboolean(L, index)};
  } else if (lua_isinteger(L, index)) {
    cell = (Cell){.type = CELL_INTEGER, .integer = lua_tointeger(L, index)};
  } else if (lua_type(L, index) == LUA_TNUMBER) {
    cell = (Cell){.type = CELL_FLOAT, .number = lua_tonumber(L, index)};
    if (isnan(cell.number)) argument_error(L, index, "SQLite cannot store NaN");
  } else if (lua_type(L, index) == LUA_TSTRING) {
    cell.type = CELL_BYTES;
    cell.bytes = lua_tolstring(L, index, &cell.size);
  } else if (!lua_isnil(L, index)) {
    argument_type_error(L, index, "nil, boolean, number or string");
  }
  return cell;
}

static int run_statement(lua_State *L, RequestKind kind) {
  object_check(L, 1, &database_type);
  const char *sql = argument_text(L, 2);
  Task *task = wait_enter(L);
  int last = lua_gettop(L);
  Call *call = call_new(L, 1);
  Request *request = call_add_step(L, call, STEP_FIRST, kind, sql);
  request->value_count = last - 2;
  for (int index = 3; index <= last; index++)
    if (!cells_append(&request->values, check_cell(L, index))) raise_out_of_memory(L);
  return call_submit(L, task, call, STEP_FIRST);
}

static int database_execute(lua_State *L) { return run_statement(L, REQUEST_EXECUTE); }

static int database_query(lua_State *L) { return run_statement(L, REQUEST_QUERY); }

/* Transactions, whose steps sqlite.lua puts together. */

/* Gives a call that stands for a transaction over the task's innermost scope. Its requests are all
 * made now, so that nothing can keep it from rolling back. */
static int transaction_new(lua_State *L) {
  object_check(L, 1, &database_type);
  Task *task = wait_check(L);
  Call *call = call_new(L, 1);
  task_push(L, task);
  lua_setiuservalue(L, -2, CALL_TASK);
  call->transaction = (Transaction){.scope = task->scope, .owner = task};
  call_add_step(L, call, STEP_FIRST, REQUEST_BEGIN, "")->opens = &call->transaction;
  call_add_step(L, call, STEP_COMMIT, REQUEST_COMMIT, "");
  call_add_step(L, call, STEP_ROLLBACK, REQUEST_ROLLBACK, "");
  return 1;
}

static Call *check_unsent(lua_State *L, int step) {
  Call *call = object_check(L, 1, &call_type);
  if (call->steps[step] == NULL || call->steps[step]->state != REQUEST_UNSENT) raise_closed(L);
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

/* Rolls back what may have begun and is not known to be committed, and lets the others in. */
static void transaction_end(Call *call) {
  if (call->transaction.level == 0) return;
  if (call->steps[STEP_FIRST]->state != REQUEST_UNSENT &&
      !has_succeeded(call->steps[STEP_COMMIT])) {
    call->awaited = call->steps[STEP_ROLLBACK];
    call->awaited->level = call->transaction.level;
    connection_send(call->awaited);
  }
  turns_end(&call->database->turns, &call->transaction);
}

static int push_committed(lua_State *L, Call *call) {
  lua_pushboolean(L, call->steps[STEP_COMMIT] != NULL && has_succeeded(call->steps[STEP_COMMIT]));
  call_release(call);
  return 1;
}

static int finish_settling(lua_State *L, Task *task) {
  return push_committed(L, task->wait.subject);
}

static const WaitKind rollback_wait = {.name = "SQLite to roll back",
                                       .source = SOURCE_WORK,
                                       .uninterruptible = true,
                                       .finish = finish_settling};

/* Ends the transaction, waits until its locks are gone, and gives whether it was committed. */
static int transaction_settle(lua_State *L) {
  Call *call = object_check(L, 1, &call_type);
  Loop *loop = loop_of(L);
  transaction_end(call);
  if (call->awaited == NULL || call->awaited->state != REQUEST_SENT || !wait_is_possible(L, loop))
    return push_committed(L, call);
  wait_in_line(loop->current, &call->awaited->waiter);
  return wait_suspend(L, loop->current, &rollback_wait, call);
}

static int call_collect(lua_State *L) {
  Call *call = object_check(L, 1, &call_type);
  transaction_end(call);
  call_release(call);
  return 0;
}

static const ObjectType call_type = {
    "lull.DatabaseCall", NULL,
    (const luaL_Reg[]){{"__close", transaction_settle}, {"__gc", call_collect}, {NULL, NULL}}};

/* Databases. */

static const WaitKind closing_wait = {
    .name = "SQLite to close", .source = SOURCE_WORK, .finish = handle_closed};

static int database_close(lua_State *L) {
  Database *database = object_check(L, 1, &database_type);
  database_stop(database);
  Task *task = handle_closer(L);
  if (task == NULL || database->connection == NULL || database->connection->is_closed)
    return handle_closed(L, task);
  wait_in_line(task, &database->connection->closers);
  return wait_suspend(L, task, &closing_wait, database);
}

static int database_collect(lua_State *L) {
  Database *database = object_check(L, 1, &database_type);
  if (database->connection == NULL) return 0;
  database_stop(database);
  connection_release(database->connection, loop_of(L)->root == NULL ? CLOSING_PATIENCE : 0);
  database->connection = NULL;
  return 0;
}

static const ObjectType database_type = {
    "lull.Database",
    (const luaL_Reg[]){{"execute", database_execute},
                       {"query", database_query},
                       {"close", database_close},
                       {NULL, NULL}},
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
  const Sqlite *sqlite = library_load(L, &library);
  Database *database = object_new(L, &database_type, sizeof *database, 0);
  Call *call = call_new(L, lua_gettop(L));
  int error = connection_start(sqlite, task->loop->inbox, busy_timeout, &database->connection);
  if (error != 0) return outside_failure(L, -error, "%s", path);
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
