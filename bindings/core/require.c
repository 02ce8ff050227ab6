#include "bindings/core/require.h"

#include <lualib.h>

#include "bindings/core/object.h"
#include "runtime/scheduler/wait.h"

/* The upvalues of `require`, after the two that every function has. CLAIMS holds, by name, the
 * claims on the modules that tasks are in the middle of loading. */
#define PACKAGE lua_upvalueindex(3)
#define CLAIMS lua_upvalueindex(4)

/* Its stack. SEARCHERS and COMPLAINTS give way to DATA once a loader has been found. */
enum { NAME = 1, LOADED, CLAIM, SEARCHERS, COMPLAINTS, DATA = SEARCHERS };

enum { CLAIM_TABLE = 1, CLAIM_NAME, CLAIM_TASK, CLAIM_VALUES = CLAIM_TASK };

typedef struct Claim {
  const ObjectType *type;
  Task *task;
  List waiters;
} Claim;

static const ObjectType claim_type;

static int release_claim(lua_State *L) {
  Claim *claim = object_check(L, 1, &claim_type);
  wait_wake_all(&claim->waiters, 0);
  lua_getiuservalue(L, 1, CLAIM_TABLE);
  lua_getiuservalue(L, 1, CLAIM_NAME);
  lua_pushnil(L);
  lua_rawset(L, -3);
  return 0;
}

static const luaL_Reg claim_metamethods[] = {{"__close", release_claim}, {NULL, NULL}};
static const ObjectType claim_type = {.name = "lull.Claim", .metamethods = claim_metamethods};

static void push_claim(lua_State *L, Task *task) {
  Claim *claim = object_new(L, &claim_type, sizeof *claim, CLAIM_VALUES);
  claim->task = task;
  list_init(&claim->waiters);
  lua_pushvalue(L, CLAIMS);
  lua_setiuservalue(L, CLAIM, CLAIM_TABLE);
  lua_pushvalue(L, NAME);
  lua_setiuservalue(L, CLAIM, CLAIM_NAME);
  task_push(L, task);
  lua_setiuservalue(L, CLAIM, CLAIM_TASK);
  lua_toclose(L, CLAIM);
  lua_pushvalue(L, NAME);
  lua_pushvalue(L, CLAIM);
  lua_rawset(L, CLAIMS);
}

static int after_loader(lua_State *L, int status, lua_KContext context) {
  (void)status, (void)context;
  const char *name = lua_tostring(L, NAME);
  if (!lua_isnil(L, -1)) lua_setfield(L, LOADED, name);
  if (lua_getfield(L, LOADED, name) == LUA_TNIL) {
    lua_pushboolean(L, true);
    lua_pushvalue(L, -1);
    lua_setfield(L, LOADED, name);
  }
  lua_pushvalue(L, DATA);
  return 2;
}

/* The loader and its data are on top. */
static int call_loader(lua_State *L) {
  lua_copy(L, -1, DATA);
  lua_pushvalue(L, NAME);
  lua_insert(L, -2);
  lua_callk(L, 2, 1, 0, after_loader);
  return after_loader(L, LUA_OK, 0);
}

/* The two results of searcher number `asked`, if that is not 0, are on top. */
static int search(lua_State *L, int status, lua_KContext asked) {
  (void)status;
  for (;;) {
    if (asked > 0 && lua_isfunction(L, -2)) return call_loader(L);
    if (asked > 0 && lua_isstring(L, -2)) {
      lua_pop(L, 1);
      lua_pushliteral(L, "\n\t");
      lua_insert(L, -2);
      lua_concat(L, 3);
    }
    lua_settop(L, COMPLAINTS);
    if (lua_rawgeti(L, SEARCHERS, ++asked) == LUA_TNIL)
      return luaL_error(L, "module '%s' not found:%s", lua_tostring(L, NAME),
                        lua_tostring(L, COMPLAINTS));
    lua_pushvalue(L, NAME);
    lua_callk(L, 1, 2, asked, search);
  }
}

static int require(lua_State *L);

/* If the other task has failed, this one tries for itself. */
static int try_again(lua_State *L, Task *task) {
  (void)task;
  return require(L);
}

static Task *loading_task(const Clause *clause) { return ((Claim *)clause->subject)->task; }

static const WaitKind load_wait = {
    .name = "another task to load a module", .finish = try_again, .holder = loading_task};

static int require(lua_State *L) {
  const char *name = luaL_checkstring(L, NAME);
  lua_settop(L, NAME);
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_getfield(L, LOADED, name);
  if (lua_toboolean(L, -1)) return 1;
  lua_settop(L, LOADED);
  Task *task = loop_current(loop_of(L));
  lua_pushvalue(L, NAME);
  lua_rawget(L, CLAIMS);
  Claim *claim = lua_touserdata(L, CLAIM);
  /* A task that meets its own claim is in a cycle, which is as bad as in plain Lua. */
  if (task != NULL && claim != NULL && claim->task != task && !task_has_ended(claim->task))
    return wait_on(L, wait_enter(L), &claim->waiters, &load_wait, claim);
  if (task != NULL && (claim == NULL || claim->task != task)) {
    lua_settop(L, LOADED);
    push_claim(L, task);
  }
  if (lua_getfield(L, PACKAGE, "searchers") != LUA_TTABLE)
    return luaL_error(L, "'package.searchers' must be a table");
  lua_pushliteral(L, "");
  return search(L, LUA_OK, 0);
}

void require_install(lua_State *L) {
  int top = lua_gettop(L);
  lua_pushglobaltable(L);
  lua_pushliteral(L, "require");
  lua_pushvalue(L, -1);
  bool has_require = lua_rawget(L, top + 1) != LUA_TNIL;
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (has_require && lua_getfield(L, -1, LUA_LOADLIBNAME) == LUA_TTABLE) {
    lua_newtable(L);
    function_push(L, "require", require, 2);
    lua_replace(L, top + 3);
    lua_settop(L, top + 3);
    lua_rawset(L, top + 1);
  }
  lua_settop(L, top);
}
