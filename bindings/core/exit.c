#include "bindings/core/exit.h"

#include <limits.h>
#include <stdlib.h>

#include "bindings/core/arguments.h"
#include "runtime/group.h"
#include "runtime/monitor.h"

static int check_status(lua_State *L, lua_Integer least, lua_Integer most) {
  if (lua_isboolean(L, 1)) return lua_toboolean(L, 1) ? EXIT_SUCCESS : EXIT_FAILURE;
  return lua_isnoneornil(L, 1) ? EXIT_SUCCESS : (int)argument_integer(L, 1, least, most);
}

/* With nothing in flight this is Lua's own exit, which runs a host's `atexit` handlers. */
void exit_process(lua_State *L, int status, bool close_state) {
  Loop *loop = loop_find(L);
  bool is_busy = loop->root != NULL || (loop->uv != NULL && uv_loop_alive(loop->uv));
  loop_run_exit_hooks(loop);
  if (close_state) {
    if (loop->root != NULL) monitor_stop(loop);
    loop->is_abandoned = is_busy;
    loop->current = NULL;
    lua_close(L);
  }
  if (is_busy) loop_exit_now(status);
  exit(status);
}

int exit_at_once(lua_State *L) {
  exit_process(L, check_status(L, INT_MIN, INT_MAX), lua_toboolean(L, 2));
}

/* It does not return, even under a shield. */
int exit_after_cleanup(lua_State *L) {
  int status = check_status(L, 0, UCHAR_MAX);
  Loop *loop = loop_of(L);
  if (loop->root == NULL) exit_process(L, status, true);
  loop_request_exit(loop, status);
  if (loop->current == NULL) return 0;
  scope_push_cancellation(L, &loop->root->block.scope);
  return lua_error(L);
}
