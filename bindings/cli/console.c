#include "bindings/cli/console.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/overrides.h"
#include "bindings/io/net/connection.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/platform/peer.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/reports.h"

static int descriptor_at(lua_State *L, int index) {
  return stream_descriptor(object_check(L, index, &stream_type));
}

static int set_umask(lua_State *L) {
  lua_pushinteger(L, umask((mode_t)argument_integer(L, 1, 0, ACCESSPERMS)));
  return 1;
}

static int is_same_user(lua_State *L) {
  uid_t user;
  lua_pushboolean(L, peer_find_user(descriptor_at(L, 1), &user) && user == geteuid());
  return 1;
}

/* send(stream, bytes) gives how many the socket took without a wait. A broken one takes them all.
 */
static int send_at_once(lua_State *L) {
  size_t size;
  const char *bytes = argument_bytes(L, 2, &size);
  ssize_t sent = send(descriptor_at(L, 1), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0) sent = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)size;
  lua_pushinteger(L, sent);
  return 1;
}

/* A line's watch. Its one user value is the task, whose scope it points to. */

typedef struct LineWatch {
  const ObjectType *type;
  RemoteLine line;
} LineWatch;

static const ObjectType watch_type;

static RemoteLine *check_line(lua_State *L) {
  return &((LineWatch *)object_check(L, 1, &watch_type))->line;
}

static int stop_line(lua_State *L) {
  interrupt_stop_line(check_line(L));
  return 0;
}

static int forget_line(lua_State *L) {
  interrupt_forget_line(check_line(L));
  return 0;
}

static const ObjectType watch_type = {
    .name = "lull.LineWatch",
    .methods = (const luaL_Reg[]){{"stop", stop_line}, {NULL, NULL}},
    .metamethods =
        (const luaL_Reg[]){{"__close", forget_line}, {"__gc", forget_line}, {NULL, NULL}},
};

static int watch_line(lua_State *L) {
  Task *task = wait_check(L);
  LineWatch *watch = object_new(L, &watch_type, sizeof *watch, 1);
  task_push(L, task);
  lua_setiuservalue(L, -2, 1);
  interrupt_watch_line(loop_of(L), &watch->line, &task->own_scope, descriptor_at(L, 1));
  return 1;
}

/* Its own upvalues are the original function, and the one that chooses a replacement for a call. */
static int call_or_divert(lua_State *L) {
  int count = lua_gettop(L);
  lua_pushvalue(L, lua_upvalueindex(4));
  if (count > 0) lua_pushvalue(L, 1);
  lua_call(L, count > 0, 1);
  if (!lua_toboolean(L, -1)) {
    lua_pop(L, 1);
    return overrides_call_original(L);
  }
  lua_insert(L, 1);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L);
}

/* divertible(original, choose) gives a function that is `original`, errors and all, unless `choose`
 * gives another for its first argument. */
static int make_divertible(lua_State *L) {
  lua_settop(L, 2);
  function_push(L, "write", call_or_divert, 2);
  return 1;
}

static const char redirect_key = 0;

/* The stack of offer_report. */
enum { DETAILS = 1, TEXT, FAILURE };

static int offer_report(lua_State *L) {
  const Report *details = lua_touserdata(L, DETAILS);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &redirect_key);
  lua_pushstring(L, lua_touserdata(L, TEXT));
  if (details->failure != 0) {
    failure_push_locals(L, FAILURE);
  } else if (details->task != NULL && details->task->slot != 0) {
    task_push(L, details->task);
    lua_getiuservalue(L, -1, TASK_LOCALS);
    lua_remove(L, -2);
  }
  lua_call(L, lua_gettop(L) - FAILURE - 1, 1);
  return 1;
}

/* A report of tasks that are stuck may be about the program's too. */
static bool redirect_report(lua_State *L, const Report *details, const char *text) {
  if (details->kind == REPORT_STUCK || !lua_checkstack(L, FAILURE + 1)) return false;
  lua_pushcfunction(L, offer_report);
  lua_pushlightuserdata(L, (void *)details);
  lua_pushlightuserdata(L, (void *)text);
  lua_pushvalue(L, details->failure != 0 ? details->failure : -1);
  bool is_taken = lua_pcall(L, FAILURE, 1, 0) == LUA_OK && lua_toboolean(L, -1);
  lua_pop(L, 1);
  return is_taken;
}

/* redirect_reports(fn) offers each report to `fn(text, values)`, with the task-local values of the
 * code that it is about. `fn` must not wait, and returns whether it has taken the report. */
static int redirect_reports(lua_State *L) {
  lua_settop(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &redirect_key);
  reports_set_redirect(loop_of(L), redirect_report);
  return 0;
}

void console_register(lua_State *L) {
  static const luaL_Reg functions[] = {{"umask", set_umask},
                                       {"is_same_user", is_same_user},
                                       {"send", send_at_once},
                                       {"watch_line", watch_line},
                                       {"divertible", make_divertible},
                                       {"redirect_reports", redirect_reports},
                                       {NULL, NULL}};
  functions_register(L, functions);
  object_push_methods(L, &stream_type);
  lua_setfield(L, -2, "stream_methods");
}
