/* Waiting for sockets: by suspending the task where that is possible, and else by blocking the
 * thread, as LuaSocket does. An event is "read" or "write". */
#include <limits.h>
#include <poll.h>

#include "bindings/core/arguments.h"
#include "bindings/io/drivers/raw_socket.h"

static int check_event(lua_State *L, int index) {
  static const char *const names[] = {"read", "write", NULL};
  return luaL_checkoption(L, index, NULL, names) == 0 ? UV_READABLE : UV_WRITABLE;
}

/* A stream makes no call on a socket that it has drained until it is told of an event, and the loop
 * may not have had its turn to do that. */
static bool tell_if_ready(Socket *socket, int event) {
  if (!socket->network->is_ready(socket, event)) return false;
  socket->ready(socket->owner, event);
  return true;
}

/* is_ready(socket, event) asks for the event if it does not hold. */
static int is_ready(lua_State *L) {
  Socket *socket = raw_socket_get(object_check(L, 1, &raw_socket_type));
  int event = check_event(L, 2);
  lua_pushboolean(L, socket == NULL || tell_if_ready(socket, event) ||
                         socket_await(socket, event) != UV_EAGAIN);
  return 1;
}

/* The arguments of `wait`. */
static int socket_index(int nth) { return 2 + 2 * nth; }
static int event_index(int nth) { return 3 + 2 * nth; }

static int block(lua_State *L, Nanoseconds duration, int count) {
  struct pollfd *queries = lua_newuserdatauv(L, (size_t)count * sizeof *queries, 0);
  for (int nth = 0; nth < count; nth++) {
    const Socket *socket = raw_socket_get(lua_touserdata(L, socket_index(nth)));
    if (socket == NULL) return 0;
    if (socket->descriptor < 0) wait_check(L); /* only the loop moves a simulated network on */
    bool reads = check_event(L, event_index(nth)) == UV_READABLE;
    queries[nth] = (struct pollfd){socket->descriptor, reads ? POLLIN : POLLOUT, 0};
  }
  Nanoseconds milliseconds = duration / MILLISECOND + 1;
  if (poll(queries, (nfds_t)count, milliseconds < INT_MAX ? (int)milliseconds : -1) <= 0) return 0;
  for (int nth = 0; nth < count; nth++) {
    if (queries[nth].revents == 0) continue;
    const Socket *socket = raw_socket_get(lua_touserdata(L, socket_index(nth)));
    socket->ready(socket->owner, check_event(L, event_index(nth)));
  }
  return 0;
}

static int suspend(lua_State *L, Nanoseconds duration, int count) {
  static const WaitKind kind = {.name = "a socket", .source = SOURCE_PEER};
  Clause *clauses = lua_newuserdatauv(L, (size_t)count * sizeof *clauses, 0);
  Task *task = wait_check(L);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  for (int nth = 0; nth < count; nth++)
    if (raw_socket_get(lua_touserdata(L, socket_index(nth))) == NULL) return 0;
  for (int nth = 0; nth < count; nth++) {
    RawSocket *each = lua_touserdata(L, socket_index(nth));
    clauses[nth] = (Clause){.kind = &kind, .subject = each, .index = socket_index(nth)};
    wait_add(task, raw_socket_waiters(each), &clauses[nth]);
  }
  wait_until(L, task, loop_deadline(task->loop, duration));
  return wait_suspend(L, task, &kind, NULL);
}

/* wait(seconds, socket, event, ...) returns when it is worth trying again, or the time is up. No
 * other task may have run since the calls that asked for the events. */
static int wait_for_any(lua_State *L) {
  Nanoseconds duration = argument_duration(L, 1);
  int count = lua_gettop(L) / 2;
  for (int nth = 0; nth < count; nth++) object_check(L, socket_index(nth), &raw_socket_type);
  return (wait_is_possible(L, loop_of(L)) ? suspend : block)(L, duration, count);
}

/* wake(socket) ends every `wait` for it. */
static int wake(lua_State *L) {
  wait_wake_all(raw_socket_waiters(object_check(L, 1, &raw_socket_type)), 0);
  return 0;
}

/* Where a wait is possible: raises the task's cancellation, and gives the others a turn if due. */
static int checkpoint(lua_State *L) {
  if (wait_is_possible(L, loop_of(L))) wait_enter(L);
  return 0;
}

static int can_wait(lua_State *L) {
  lua_pushboolean(L, wait_is_possible(L, loop_of(L)));
  return 1;
}

/* Seconds on the clock that `wait` goes by. */
static int now(lua_State *L) {
  Loop *loop = loop_of(L);
  Nanoseconds time = wait_is_possible(L, loop) ? loop_now(loop) : (Nanoseconds)uv_hrtime();
  lua_pushnumber(L, (lua_Number)time / 1e9);
  return 1;
}

const luaL_Reg readiness_functions[] = {
    {"is_ready", is_ready}, {"wait", wait_for_any}, {"wake", wake}, {"checkpoint", checkpoint},
    {"can_wait", can_wait}, {"now", now},           {NULL, NULL}};
