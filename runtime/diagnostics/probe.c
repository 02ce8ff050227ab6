#include "runtime/diagnostics/probe.h"

#include "runtime/diagnostics/parts.h"

/* A count alone would fire on the line after a C call that ends its statement. */
#define PROBE_MASK (LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT)

void probe_set_hook(Probe *probe, lua_State *L, lua_Hook hook, int mask, int count) {
  probe->is_busy = true;
  lua_sethook(L, hook, mask, count);
  probe->is_busy = false;
}

static void fire(lua_State *L, lua_Debug *event) {
  Monitor *monitor = monitor_find(L);
  if (monitor == NULL) {
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  probe_set_hook(&monitor->probe, L, NULL, 0, 0);
  monitor->probe.look(L, monitor->loop, event);
}

static bool displaced_hook_wants(const Probe *probe, int event) {
  if (event == LUA_HOOKCOUNT && probe->displaced_count > 1) return false;
  return (probe->displaced_mask & 1 << (event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : event)) != 0;
}

/* Which of the two hooks is set tells whether one was displaced, even in a coroutine that inherited
 * it. So a probe never has to remember a coroutine, which might be collected. */
static void fire_and_put_back(lua_State *L, lua_Debug *event) {
  Monitor *monitor = monitor_find(L);
  if (monitor == NULL || monitor->probe.displaced == NULL) {
    fire(L, event);
    return;
  }
  Probe *probe = &monitor->probe;
  lua_Hook displaced = probe->displaced;
  probe_set_hook(probe, L, displaced, probe->displaced_mask, probe->displaced_count);
  if (displaced_hook_wants(probe, event->event)) displaced(L, event);
  probe->look(L, monitor->loop, event);
}

void probe_arm(Probe *probe, Loop *loop) {
  lua_State *L = atomic_load_explicit(&loop->running, memory_order_relaxed);
  if (L == NULL || atomic_exchange(&probe->is_busy, true)) return;
  lua_Hook present = lua_gethook(L);
  if (present == NULL || present == fire) {
    lua_sethook(L, fire, PROBE_MASK, 1);
  } else {
    if (present != fire_and_put_back) {
      probe->displaced = present;
      probe->displaced_mask = lua_gethookmask(L);
      probe->displaced_count = lua_gethookcount(L);
    }
    lua_sethook(L, fire_and_put_back, PROBE_MASK | lua_gethookmask(L), 1);
  }
  probe->is_busy = false;
}
