#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/call.h"

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/sqlite/result_codes.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

/* Bytes of a result that become Lua's before the other tasks have a turn. */
#define ROWS_SLICE ((size_t)256 * 1024)

/* Errors. */

static const char *message_of(const Request *request) {
  return request->message != NULL ? request->message : "out of memory";
}

void database_refuse(lua_State *L) { error_object_raise(L, "closed", "the database is closed"); }

static bool has_succeeded(const Request *request) {
  return request->state == REQUEST_ANSWERED && request->status == SQLITE_OK;
}

/* Raises unless the request that the call waited for has succeeded. */
static void check_answer(lua_State *L, const Call *call) {
  const Request *request = call->awaited;
  if (has_succeeded(request)) return;
  if (request->state == REQUEST_UNSENT || atomic_load(&request->operation.is_cancelled))
    database_refuse(L);
  if (request->status == STATUS_MISUSE) argument_error(L, 2, "%s", message_of(request));
  error_object_push(L, "sqlite", "sqlite: %s", message_of(request));
  lua_pushstring(L, result_primary_name(request->status));
  lua_setfield(L, -2, "code");
  lua_pushstring(L, result_extended_name(request->status));
  lua_setfield(L, -2, "extended_code");
  lua_error(L);
}

/* Calls. */

void database_stop(Database *database) {
  if (!database->is_open) return;
  database->is_open = false;
  gate_close(&database->gate);
  connection_stop(database->connection);
}

Call *call_new(lua_State *L, int index) {
  Call *call = object_new(L, &call_type, sizeof *call, CALL_VALUES);
  call->database = lua_touserdata(L, index);
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, CALL_DATABASE);
  return call;
}

Request *call_add_step(lua_State *L, Call *call, int step, RequestKind kind, const char *text) {
  call->steps[step] = request_new(call->database->connection, kind, text);
  if (call->steps[step] == NULL) raise_out_of_memory(L);
  return call->steps[step];
}

static void call_release(Call *call) {
  for (int step = 0; step < STEP_COUNT; step++) {
    Request *request = call->steps[step];
    if (request == NULL) continue;
    if (request->state == REQUEST_UNSENT) list_remove(&request->link);
    if (request->state == REQUEST_UNSENT) request_end_loan(request);
    operation_release(&request->operation);
    call->steps[step] = NULL;
  }
  call->awaited = NULL;
}

static void call_cancel(Clause *clause) {
  Call *call = clause->subject;
  Request *request = call->awaited;
  connection_cancel(request);
  if (request->kind == REQUEST_OPEN) database_stop(call->database);
  /* A transaction has yet to find out how far it got. */
  if (call->steps[STEP_ROLLBACK] == NULL) call_release(call);
}

static Task *call_obstacle(const Clause *clause) {
  const Call *call = clause->subject;
  const Transaction *obstacle = gate_obstacle(&call->database->gate, clause->task);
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

int call_submit(lua_State *L, Task *task, Call *call, int step) {
  if (!call->database->is_open) database_refuse(L);
  call->awaited = call->steps[step];
  bool is_sent = gate_submit(&call->database->gate, call->awaited, task);
  return wait_on(L, task, &call->awaited->operation.waiters,
                 is_sent ? &answer_wait : &transaction_wait, call);
}

static void stop_if_cancelled(lua_State *L, Task *task) {
  if (!task_is_cancelled(task)) return;
  call_cancel(&task->wait.own);
  wait_raise_cancellation(L, task);
}

/* Results. */

static void push_value(lua_State *L, SqlValue value) {
  switch (value.type) {
  case SQL_INTEGER: lua_pushinteger(L, value.integer); break;
  case SQL_FLOAT: lua_pushnumber(L, value.number); break;
  case SQL_BYTES: lua_pushlstring(L, value.bytes, value.size); break;
  default: lua_pushnil(L);
  }
}

static int continue_rows(lua_State *L, Task *task);

static const WaitKind rows_wait = {
    .name = "its turn", .source = SOURCE_TASK, .hands_over = true, .finish = continue_rows};

/* Pushes a row. The names of the columns are on the stack, from `names` on. */
static void push_row(lua_State *L, Request *request, int names) {
  int columns = request->column_count;
  lua_createtable(L, request->wants_lists ? columns : 0, request->wants_lists ? 0 : columns);
  for (int column = 0; column < columns; column++) {
    if (request->wants_lists)
      lua_pushinteger(L, column + 1);
    else
      lua_pushvalue(L, names + column);
    push_value(L, sql_values_take(&request->rows));
    lua_rawset(L, -3);
  }
}

static void push_column_list(lua_State *L, int names, int columns) {
  lua_createtable(L, columns, 0);
  for (int column = 0; column < columns; column++) {
    lua_pushvalue(L, names + column);
    lua_rawseti(L, -2, column + 1);
  }
}

/* Adds to the list on top of the stack, which has the names of the columns under it. */
static int add_rows(lua_State *L, Task *task, Call *call) {
  Request *request = call->awaited;
  int list = lua_gettop(L), names = list - request->column_count;
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  for (size_t end = request->rows.taken + ROWS_SLICE; sql_values_are_left(&request->rows);) {
    if (request->rows.taken >= end) return wait_for_turn(L, task, &rows_wait, call);
    push_row(L, request, names);
    lua_rawseti(L, list, ++count);
  }
  if (request->wants_lists) push_column_list(L, names, request->column_count);
  call_release(call);
  return lua_gettop(L) - list + 1;
}

static int continue_rows(lua_State *L, Task *task) {
  stop_if_cancelled(L, task);
  return add_rows(L, task, wait_subject(task));
}

static int push_rows(lua_State *L, Task *task, Call *call) {
  Request *request = call->awaited;
  luaL_checkstack(L, request->column_count + LUA_MINSTACK, "too many columns");
  for (int column = 0; column < request->column_count; column++)
    push_value(L, sql_values_take(&request->rows));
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
    return io_error_push(L, -request->system_error, "%s", request->text);
  return io_error_push_as(L, result_primary_name(request->status), "%s: %s", request->text,
                          message_of(request));
}

static int call_continue(lua_State *L, Task *task) {
  Call *call = wait_subject(task);
  Request *request = call->awaited;
  if (request->state != REQUEST_ANSWERED) stop_if_cancelled(L, task);
  if (request->state == REQUEST_SENT) {
    return wait_on(L, task, &request->operation.waiters, &answer_wait, call);
  }
  if (request->kind == REQUEST_OPEN) return push_opened(L, call);
  check_answer(L, call);
  if (request->kind == REQUEST_QUERY) return push_rows(L, task, call);
  if (request->kind != REQUEST_EXECUTE) return 0;
  lua_pushinteger(L, request->changes);
  call_release(call);
  return 1;
}

/* The end of a transaction. */

/* Rolls back what may have begun and is not known to be committed, and lets the others in. */
static void transaction_end(Call *call) {
  if (call->transaction.level == 0) return;
  if (call->steps[STEP_FIRST]->state != REQUEST_UNSENT &&
      !has_succeeded(call->steps[STEP_COMMIT])) {
    gate_cancel_members(&call->transaction);
    call->awaited = call->steps[STEP_ROLLBACK];
    call->awaited->level = call->transaction.level;
    connection_send(call->awaited);
  }
  gate_end(&call->database->gate, &call->transaction);
}

static int push_committed(lua_State *L, Call *call) {
  lua_pushboolean(L, call->steps[STEP_COMMIT] != NULL && has_succeeded(call->steps[STEP_COMMIT]));
  call_release(call);
  return 1;
}

static int finish_settling(lua_State *L, Task *task) {
  return push_committed(L, wait_subject(task));
}

static const WaitKind rollback_wait = {.name = "SQLite to roll back",
                                       .source = SOURCE_WORK,
                                       .uninterruptible = true,
                                       .finish = finish_settling};

int transaction_settle(lua_State *L) {
  Call *call = object_check(L, 1, &call_type);
  Loop *loop = loop_of(L);
  transaction_end(call);
  if (call->awaited == NULL || call->awaited->state != REQUEST_SENT || !wait_is_possible(L, loop))
    return push_committed(L, call);
  return wait_on(L, loop_current(loop), &call->awaited->operation.waiters, &rollback_wait, call);
}

static int call_collect(lua_State *L) {
  Call *call = object_check(L, 1, &call_type);
  transaction_end(call);
  call_release(call);
  return 0;
}

const ObjectType call_type = {
    .name = "lull.DatabaseCall",
    .metamethods =
        (const luaL_Reg[]){{"__close", transaction_settle}, {"__gc", call_collect}, {NULL, NULL}}};

#endif
