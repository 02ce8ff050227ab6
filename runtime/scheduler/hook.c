#include "runtime/scheduler/hook.h"

static void on_hook(lua_State *L, lua_Debug *event) {
  (void)event;
  const Interjection *pending = &loop_find(L)->interjection;
  lua_sethook(L, pending->hook, pending->mask, pending->count);
  pending->raise(L);
}

void interject(Loop *loop, lua_State *thread, void (*raise)(lua_State *L)) {
  if (lua_gethook(thread) == on_hook) return;
  loop->interjection =
      (Interjection){raise, lua_gethook(thread), lua_gethookmask(thread), lua_gethookcount(thread)};
  lua_sethook(thread, on_hook, LUA_MASKRET | LUA_MASKCOUNT, 1);
}
