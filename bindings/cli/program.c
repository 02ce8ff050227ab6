#include "bindings/cli/program.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/cli/ending.h"
#include "bindings/cli/repl.h"
#include "bindings/cli/state.h"
#include "bindings/core/run.h"
#include "bindings/modules.h"
#include "runtime/base/report.h"
#include "runtime/scheduler/failure.h"
#include "runtime/search/trial.h"

static const Options *options_of(lua_State *L) { return lua_touserdata(L, 1); }

static void check_load(lua_State *L, int status) {
  if (status != LUA_OK) lua_error(L);
}

static void set_arg(lua_State *L, const Options *options) {
  lua_newtable(L);
  for (int position = 0; options->words[position] != NULL; position++) {
    lua_pushstring(L, options->words[position]);
    lua_rawseti(L, -2, position - options->script);
  }
  lua_setglobal(L, "arg");
}

/* Appends to a field of the table on top. In `patterns`, each '@' stands for the folder. */
static void extend_path(lua_State *L, const char *field, const char *patterns, const char *folder) {
  lua_getfield(L, -1, field);
  luaL_gsub(L, patterns, "@", folder);
  lua_concat(L, 2);
  lua_setfield(L, -2, field);
}

/* The folder comes last, so that a module which lua5.4 finds is the one that lull finds. */
static void search_beside(lua_State *L, const char *script) {
  char folder[PATH_MAX];
  if (realpath(script, folder) == NULL) return;
  *strrchr(folder, '/') = '\0';
  if (strpbrk(folder, LUA_PATH_SEP LUA_PATH_MARK) != NULL) return;
  lua_getglobal(L, LUA_LOADLIBNAME);
  extend_path(L, "path", ";@/?.lua;@/?/init.lua", folder);
  extend_path(L, "cpath", ";@/?.so", folder);
  lua_pop(L, 1);
}

static bool has_script(const Options *options) {
  return options->script != 0 || options->from_stdin;
}

/* Pushes the script and its arguments, which are what `arg` holds by now; returns their count. */
static int push_script(lua_State *L, const Options *options) {
  check_load(L, luaL_loadfile(L, options->from_stdin ? NULL : options->words[options->script]));
  if (options->script == 0) return 0;
  if (lua_getglobal(L, "arg") != LUA_TTABLE) luaL_error(L, "'arg' is not a table");
  int table = lua_gettop(L);
  lua_Unsigned length = lua_rawlen(L, table);
  int count = length < LUAI_MAXSTACK ? (int)length : LUAI_MAXSTACK;
  luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments to script");
  for (int index = 1; index <= count; index++) lua_rawgeti(L, table, index);
  lua_remove(L, table);
  return count;
}

/* The code or "@file" to run first, or NULL; and the name of its chunk. */
static const char *find_init(const Options *options, const char **name) {
  static const char *const names[] = {"=LUA_INIT" LUA_VERSUFFIX, "=LUA_INIT"};
  const char *code = NULL;
  for (int index = 0; index < 2 && code == NULL && !options->ignore_environment; index++) {
    *name = names[index];
    code = getenv(*name + 1);
  }
  return code;
}

/* The steps of the main task follow. Any of them may wait, so each is also a continuation. */

static int finish(lua_State *L, int status, lua_KContext context) {
  (void)L, (void)status, (void)context;
  return 0;
}

static int run_repl(lua_State *L, int status, lua_KContext context) {
  (void)status, (void)context;
  if (!options_of(L)->interactive) return 0;
  repl_push(L);
  lua_callk(L, 1, 0, 0, finish);
  return 0;
}

static int run_script(lua_State *L) {
  if (has_script(options_of(L))) lua_callk(L, push_script(L, options_of(L)), 0, 0, run_repl);
  return run_repl(L, LUA_OK, 0);
}

/* If -l has left the name of a global and a module on the stack, sets the one to the other. */
static void keep_library(lua_State *L) {
  if (lua_gettop(L) == 3) lua_setglobal(L, lua_tostring(L, 2));
  lua_settop(L, 1);
}

static void push_library_call(lua_State *L, const char *value) {
  const char *equals = strchr(value, '=');
  lua_pushlstring(L, value, equals == NULL ? strlen(value) : (size_t)(equals - value));
  lua_getglobal(L, "require");
  lua_pushstring(L, equals == NULL ? value : equals + 1);
}

static int run_flags(lua_State *L, int status, lua_KContext next) {
  (void)status;
  keep_library(L);
  int position = (int)next;
  for (Flag flag; options_next_flag(options_of(L)->words, &position, &flag); keep_library(L)) {
    if (flag.kind == FLAG_WARNINGS) {
      lua_warning(L, "@on", 0);
    } else if (flag.kind == FLAG_EXECUTE) {
      check_load(L, luaL_loadbuffer(L, flag.value, strlen(flag.value), "=(command line)"));
      lua_callk(L, 0, 0, position, run_flags);
    } else if (flag.kind == FLAG_LIBRARY) {
      push_library_call(L, flag.value);
      lua_callk(L, 1, 1, position, run_flags);
    }
  }
  return run_script(L);
}

static int run_steps(lua_State *L) {
  const char *name, *code = find_init(options_of(L), &name);
  if (code != NULL) {
    check_load(L, code[0] == '@' ? luaL_loadfile(L, code + 1)
                                 : luaL_loadbuffer(L, code, strlen(code), name));
    lua_callk(L, 0, 0, 1, run_flags);
  }
  return run_flags(L, LUA_OK, 1);
}

/* Pushes the main task's function and arguments. A script that runs alone is that function itself,
 * so its stack is as deep as under lua5.4: that is how a file tells being run from being required.
 */
static void push_main(lua_State *L, const Options *options) {
  if (has_script(options) && !options->has_steps && !options->interactive &&
      find_init(options, &(const char *){NULL}) == NULL) {
    push_script(L, options);
  } else {
    lua_pushcfunction(L, run_steps);
    lua_pushvalue(L, 1);
  }
}

static int run_protected(lua_State *L) {
  const Options *options = options_of(L);
  lua_pushboolean(L, options->ignore_environment);
  lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
  luaL_openlibs(L);
  luaL_requiref(L, "lull", luaopen_lull, 0);
  set_arg(L, options);
  if (options->script != 0 && !options->from_stdin) {
    search_beside(L, options->words[options->script]);
  }
  lua_settop(L, 1);
  if (options->attach != NULL) {
    repl_push_attach(L, options->attach);
  } else {
    push_main(L, options);
  }
  if (options->console != NULL) {
    repl_open_console(L, options->console);
    lua_insert(L, 2);
  }
  Loop *loop = loop_find(L);
  run_outermost(L, loop, &options->run, 2);
  lua_pushinteger(L, loop_exit_status(loop) < 0 ? EXIT_SUCCESS : loop_exit_status(loop));
  return 1;
}

static int run_and_report(lua_State *L) {
  failure_push_handler(L, true);
  lua_pushcfunction(L, run_protected);
  lua_pushvalue(L, 1);
  if (lua_pcall(L, 1, 1, 2) == LUA_OK) return 1;
  failure_resolve(L, 2);
  ending_print(L);
  if (trial_is_this_process()) trial_note_failure(failure_push_message(L, lua_gettop(L)));
  lua_pushinteger(L, EXIT_FAILURE);
  return 1;
}

void program_run(const Options *options) {
  lua_State *L = state_open();
  if (L == NULL) {
    report("not enough memory");
    exit(EXIT_FAILURE);
  }
  lua_pushcfunction(L, run_and_report);
  lua_pushlightuserdata(L, (void *)options);
  bool reported = lua_pcall(L, 1, 1, 0) == LUA_OK;
  if (!reported) report("not enough memory");
  state_close(L, reported ? (int)lua_tointeger(L, -1) : EXIT_FAILURE);
}
