/* The strings of a launch are gathered in lists of our own, which no script can change. */
#include "bindings/io/process/arguments.h"

#include <lauxlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/core/arguments.h"

enum { ARGV = 1, OPTIONS };

const char *const stream_names[STANDARD_STREAMS] = {"stdin", "stdout", "stderr"};

/* Moves the string on top of the stack to the end of the list at `list`. */
static void append(lua_State *L, int list) {
  lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

/* Pushes the list on top of the stack as C strings that end with NULL. */
static char *const *push_vector(lua_State *L) {
  size_t count = lua_rawlen(L, -1);
  const char **vector = lua_newuserdatauv(L, (count + 1) * sizeof *vector, 0);
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, -2, (lua_Integer)i + 1);
    vector[i] = lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  vector[count] = NULL;
  return (char *const *)vector;
}

/* NULL if the value at `index` is, or has been made, a string that C can take; else why not. */
static const char *flaw_of_text(lua_State *L, int index) {
  size_t size;
  const char *text = lua_tolstring(L, index, &size);
  if (text == NULL) return lua_pushfstring(L, "string expected, got %s", luaL_typename(L, index));
  return strlen(text) == size ? NULL : "contains a NUL";
}

/* The greatest index, so that a nil among the words is noticed rather than taken for their end. An
 * option among them is refused: without its `cwd`, a command would act on the wrong files. */
static lua_Integer count_words(lua_State *L) {
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, ARGV); lua_pop(L, 1)) {
    if (lua_isinteger(L, -2) && lua_tointeger(L, -2) > count) count = lua_tointeger(L, -2);
    if (lua_type(L, -2) == LUA_TSTRING && strcmp(lua_tostring(L, -2), "n") != 0)
      argument_error(L, ARGV, "key '%s' in the list: options go in a second table",
                     lua_tostring(L, -2));
  }
  return count;
}

static char *const *push_arguments(lua_State *L) {
  lua_Integer count = count_words(L);
  if (count == 0) argument_error(L, ARGV, "the list is empty");
  lua_newtable(L);
  int list = lua_gettop(L);
  for (lua_Integer word = 1; word <= count; word++) {
    lua_rawgeti(L, ARGV, word);
    const char *flaw = flaw_of_text(L, -1);
    if (flaw != NULL) argument_error(L, ARGV, "item %I: %s", word, flaw);
    append(L, list);
  }
  return push_vector(L);
}

static void add_changed_variables(lua_State *L, int changes, int list) {
  for (lua_pushnil(L); lua_next(L, changes); lua_pop(L, 1)) {
    const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
    if (name[0] == '\0' || strcspn(name, "=") != lua_rawlen(L, -2))
      argument_error(L, OPTIONS, "option 'env': '%s' is not a variable's name",
                     luaL_tolstring(L, -2, NULL));
    if (!lua_toboolean(L, -1)) continue;
    const char *flaw = flaw_of_text(L, -1);
    if (flaw != NULL) argument_error(L, OPTIONS, "option 'env': %s: %s", name, flaw);
    lua_pushfstring(L, "%s=%s", name, lua_tostring(L, -1));
    append(L, list);
  }
}

static void add_inherited_variables(lua_State *L, int changes, int list) {
  for (char **variable = environ; *variable != NULL; variable++) {
    lua_pushlstring(L, *variable, strcspn(*variable, "="));
    bool is_changed = lua_rawget(L, changes) != LUA_TNIL;
    lua_pop(L, 1);
    if (is_changed) continue;
    lua_pushstring(L, *variable);
    append(L, list);
  }
}

static char *const *push_environment(lua_State *L) {
  if (!option_push(L, OPTIONS, "env", LUA_TTABLE)) return environ;
  int changes = lua_gettop(L), list = changes + 1;
  lua_newtable(L);
  add_changed_variables(L, changes, list);
  add_inherited_variables(L, changes, list);
  return push_vector(L);
}

static Route check_route(lua_State *L, int stream) {
  static const char *const names[] = {[ROUTE_INHERIT] = "inherit",
                                      [ROUTE_PIPE] = "pipe",
                                      [ROUTE_NULL] = "null",
                                      [ROUTE_STDOUT] = "stdout"};
  const char *name = option_text(L, OPTIONS, stream_names[stream]);
  if (name == NULL) return ROUTE_INHERIT;
  bool is_stderr = stream == STDERR_FILENO;
  for (Route route = ROUTE_INHERIT; route <= (is_stderr ? ROUTE_STDOUT : ROUTE_NULL); route++)
    if (strcmp(name, names[route]) == 0) return route;
  argument_error(L, OPTIONS, "option '%s': 'inherit', 'pipe'%s expected, got '%s'",
                 stream_names[stream], is_stderr ? ", 'null' or 'stdout'" : " or 'null'", name);
}

static void check_tables(lua_State *L, const char *const *known) {
  if (!lua_istable(L, ARGV)) argument_type_error(L, ARGV, "list of strings");
  lua_settop(L, OPTIONS);
  if (lua_isnil(L, OPTIONS)) {
    lua_newtable(L);
    lua_replace(L, OPTIONS);
  }
  argument_options(L, OPTIONS, known);
}

static Launch with_command(lua_State *L, Launch launch) {
  launch.arguments = push_arguments(L);
  launch.culprit = launch.arguments[0];
  launch.environment = push_environment(L);
  launch.directory = lua_pushstring(L, option_text(L, OPTIONS, "cwd"));
  return launch;
}

Launch launch_for_spawn(lua_State *L) {
  check_tables(L, (const char *const[]){"stdin", "stdout", "stderr", "cwd", "env", NULL});
  Launch launch = {0};
  for (int i = 0; i < STANDARD_STREAMS; i++) launch.routes[i] = check_route(L, i);
  return with_command(L, launch);
}

Launch launch_for_run(lua_State *L) {
  check_tables(L, (const char *const[]){"stdin", "cwd", "env", "check", NULL});
  option_boolean(L, OPTIONS, "check", false); /* process.lua acts on it */
  Route input = option_push(L, OPTIONS, "stdin", LUA_TSTRING) ? ROUTE_PIPE : ROUTE_NULL;
  return with_command(L, (Launch){.routes = {input, ROUTE_PIPE, ROUTE_PIPE}});
}
