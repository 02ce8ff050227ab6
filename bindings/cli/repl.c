/* What the REPL needs beyond lull's public calls. */
#include "bindings/cli/repl.h"

#include <sys/stat.h>
#include <unistd.h>

#include "bindings/cli/console.h"
#include "bindings/cli/ending.h"
#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "bindings/modules.h"
#include "runtime/diagnostics/interrupt.h"

static const char foreground_key;

/* Chooses the task, or none, that Ctrl-C and a deadlock cancel, and keeps it from being freed. */
static int set_foreground(lua_State *L) {
  lua_settop(L, 1);
  Task *task = lua_isnil(L, 1) ? NULL : object_check(L, 1, &task_type);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &foreground_key);
  lua_pushvalue(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &foreground_key);
  interrupt_set_foreground(loop_of(L), task == NULL ? NULL : &task->own_scope);
  return 0;
}

static int finish_attempt(lua_State *L, int status, lua_KContext context) {
  (void)context;
  if (status == LUA_OK || status == LUA_YIELD) return lua_gettop(L) - 1;
  failure_resolve(L, 1);
  failure_push_error(L, lua_gettop(L));
  if (failure_is_cancellation(L, loop_of(L), -1)) return lua_error(L);
  lua_pop(L, 1);
  ending_print(L);
  return 0;
}

/* Calls a function with arguments, and returns its results or prints its error. A cancellation
 * passes through. */
static int attempt(lua_State *L) {
  failure_push_handler(L, true);
  lua_insert(L, 1);
  return finish_attempt(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, finish_attempt), 0);
}

static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
  return 1;
}

/* What is typed at a prompt may be secret, so the history's folders are for their owner alone. */
static int make_private_folder(lua_State *L) {
  const char *path = argument_text(L, 1);
  return luaL_fileresult(L, mkdir(path, S_IRWXU) == 0, path);
}

void repl_push(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"set_foreground", set_foreground}, {"attempt", attempt},
      {"is_terminal", is_terminal},       {"make_private_folder", make_private_folder},
      {"open_console", console_open},     {NULL, NULL}};
  module_import(L, "repl.session");
  lua_newtable(L);
  functions_register(L, functions);
}
