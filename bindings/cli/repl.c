/* What the REPL needs beyond lull's public calls. */
#include "bindings/cli/repl.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/cli/console.h"
#include "bindings/cli/terminal.h"
#include "bindings/core/arguments.h"
#include "bindings/core/tasks.h"
#include "bindings/modules.h"
#include "runtime/base/report.h"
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

static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
  return 1;
}

/* What is typed at a prompt may be secret, so the history's folders are for their owner alone. */
static int make_private_folder(lua_State *L) {
  const char *path = argument_text(L, 1);
  return luaL_fileresult(L, mkdir(path, S_IRWXU) == 0, path);
}

/* Pushes a function of one of the REPL's modules, and the table of functions in C that it takes. */
static void push_entry(lua_State *L, const char *module, const char *name) {
  static const luaL_Reg functions[] = {{"set_foreground", set_foreground},
                                       {"is_terminal", is_terminal},
                                       {"make_private_folder", make_private_folder},
                                       {"open_terminal", terminal_open},
                                       {NULL, NULL}};
  module_import(L, module);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
  lua_newtable(L);
  functions_register(L, functions);
  console_register(L);
}

void repl_push(lua_State *L) { push_entry(L, "repl.session", "start"); }

void repl_push_attach(lua_State *L, const char *path) {
  push_entry(L, "repl.attach", "start");
  lua_pushstring(L, path);
}

void repl_open_console(lua_State *L, const char *path) {
  push_entry(L, "repl.console", "open");
  lua_pushstring(L, path);
  lua_call(L, 2, 2);
  if (lua_isnil(L, -2)) {
    report("cannot open the console: %s", lua_tostring(L, -1));
    loop_exit(loop_find(L), EXIT_FAILURE);
  }
  lua_pop(L, 1);
}
