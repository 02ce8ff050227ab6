#include "bindings/cli/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/cli/heap.h"
#include "runtime/base/report.h"

static int panic(lua_State *L) {
  report("unprotected error: %s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "?");
  return 0;
}

/* The three states of `warn`, which luaL_newstate offers only along with its own allocator. */
static void warn_on(void *L, const char *text, int continues);

static void warn_off(void *L, const char *text, int continues) {
  if (!continues && strcmp(text, "@on") == 0) lua_setwarnf(L, warn_on, L);
}

static void warn_more(void *L, const char *text, int continues) {
  (void)fprintf(stderr, "%s%s", text, continues ? "" : "\n");
  lua_setwarnf(L, continues ? warn_more : warn_on, L);
}

static void warn_on(void *L, const char *text, int continues) {
  if (continues || *text != '@') {
    (void)fputs("Lua warning: ", stderr);
    warn_more(L, text, continues);
  } else if (strcmp(text, "@off") == 0) {
    lua_setwarnf(L, warn_off, L);
  }
}

/* The state's first object with a finalizer is the last to be finalized. All that Lua does after
 * that is to free each object, which the system does much faster; but a leak check needs it. */
static int exit_early(lua_State *L) {
#ifndef __SANITIZE_ADDRESS__
  const int *status = lua_touserdata(L, 1);
  if (status != NULL && *status >= 0) exit(*status);
#endif
  (void)L;
  return 0;
}

static const char status_key = 0;

static int add_first_object(lua_State *L) {
  *(int *)lua_newuserdatauv(L, sizeof(int), 0) = -1;
  lua_createtable(L, 0, 1);
  lua_pushcfunction(L, exit_early);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &status_key);
  return 0;
}

lua_State *state_open(void) {
  Heap *heap = heap_new();
  lua_State *L = heap != NULL ? lua_newstate(heap_allocate, heap) : NULL;
  if (L != NULL) {
    lua_atpanic(L, panic);
    lua_setwarnf(L, warn_off, L);
    lua_pushcfunction(L, add_first_object);
    if (lua_pcall(L, 0, 0, 0) == LUA_OK) return L;
    lua_close(L);
  }
  heap_free(heap);
  return NULL;
}

void state_close(lua_State *L, int status) {
  void *heap = NULL;
  lua_getallocf(L, &heap);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &status_key) == LUA_TUSERDATA)
    *(int *)lua_touserdata(L, -1) = status;
  lua_close(L);
  heap_free(heap);
  exit(status);
}
