#include "bindings/cli/state.h"

#include <stdio.h>
#include <string.h>

#include "bindings/cli/heap.h"
#include "runtime/report.h"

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

lua_State *state_open(void) {
  Heap *heap = heap_new();
  lua_State *L = heap != NULL ? lua_newstate(heap_allocate, heap) : NULL;
  if (L == NULL) {
    heap_free(heap);
    return NULL;
  }
  lua_atpanic(L, panic);
  lua_setwarnf(L, warn_off, L);
  return L;
}

void state_close(lua_State *L) {
  void *heap = NULL;
  lua_getallocf(L, &heap);
  lua_close(L);
  heap_free(heap);
}
