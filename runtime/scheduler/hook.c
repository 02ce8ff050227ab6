#include "runtime/scheduler/hook.h"

#include <sched.h>

#include "runtime/scheduler/loop.h"

/* The bit of `wanted` that is none of Lua's masks: see hook_hold. */
#define HOOK_HELD (1 << 8)

/* The debug library keeps the Lua function of each coroutine's hook in this table of the registry.
 */
#define DEBUG_HOOKS "_HOOKKEY"

static void on_hook(lua_State *L, lua_Debug *event);

static HookSetting setting_of(lua_State *thread) {
  return (HookSetting){lua_gethook(thread), lua_gethookmask(thread), lua_gethookcount(thread)};
}

/* Setting a hook takes time in proportion to the stack's depth, so it is not set needlessly. */
static void set(lua_State *thread, HookSetting next) {
  HookSetting now = setting_of(thread);
  if (now.function != next.function || now.mask != next.mask || now.count != next.count)
    lua_sethook(thread, next.function, next.mask, next.count);
}

static void apply(Hooks *hooks) {
  int wanted = hooks->wanted & ~HOOK_HELD;
  lua_State *target = wanted != 0 ? hooks->running : NULL, *hooked = hooks->hooked;
  if (hooked != NULL && hooked != target && lua_gethook(hooked) == on_hook)
    set(hooked, hooks->displaced);
  hooks->hooked = target;
  if (target == NULL) return;
  if (lua_gethook(target) != on_hook) hooks->displaced = setting_of(target);
  int count = wanted & LUA_MASKCOUNT ? 1 : hooks->displaced.count;
  set(target, (HookSetting){on_hook, wanted | hooks->displaced.mask, count});
}

/* A signal handler cannot wait for the update that it has interrupted, so that one goes round again
 * in its place. */
static void update(Hooks *hooks) {
  hooks->is_outdated = true;
  while (hooks->is_outdated && !atomic_exchange(&hooks->is_updating, true)) {
    hooks->is_outdated = false;
    apply(hooks);
    hooks->is_updating = false;
  }
}

static void await_release(const Hooks *hooks) {
  while (hooks->wanted & HOOK_HELD) sched_yield();
}

/* hook_want only adds events. Those that nobody wants any more are dropped here, on the loop's
 * thread, which alone walks the clients. */
static void drop_unwanted(Hooks *hooks) {
  hooks->wanted &= HOOK_HELD;
  if (hooks->throw_target != NULL) hooks->wanted |= LUA_MASKRET | LUA_MASKCOUNT;
  for (const HookClient *client = hooks->clients; client != NULL; client = client->next)
    hooks->wanted |= client->mask;
  update(hooks);
  await_release(hooks);
}

static void throw_now(lua_State *L, Hooks *hooks) {
  hooks->throw_target = NULL;
  drop_unwanted(hooks);
  hooks->throw_error(L);
}

static void on_hook(lua_State *L, lua_Debug *event) {
  Hooks *hooks = &loop_find(L)->hooks;
  await_release(hooks);
  int bit = 1 << (event->event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : event->event);
  HookSetting displaced = hooks->displaced;
  bool is_its_count = lua_gethookcount(L) == displaced.count;
  if (L == hooks->throw_target) throw_now(L, hooks);
  if (displaced.mask & bit && (bit != LUA_MASKCOUNT || is_its_count)) displaced.function(L, event);
  for (HookClient *client = hooks->clients; client != NULL; client = client->next)
    if (client->mask & bit) client->run(client, L, event);
  drop_unwanted(hooks);
  /* A coroutine that was made while lull's hook was set has a copy of it. */
  if (hooks->hooked == NULL && lua_gethook(L) == on_hook) set(L, displaced);
}

void hook_add(Loop *loop, HookClient *client) {
  client->next = loop->hooks.clients;
  loop->hooks.clients = client;
}

void hook_remove(Loop *loop, HookClient *client) {
  HookClient **link = &loop->hooks.clients;
  while (*link != client) link = &(*link)->next;
  *link = client->next;
}

void hook_want(Loop *loop, HookClient *client, int mask) {
  client->mask = mask;
  loop->hooks.wanted |= mask;
  update(&loop->hooks);
}

void hook_hold(Loop *loop) { loop->hooks.wanted |= HOOK_HELD; }

void hook_release(Loop *loop) { loop->hooks.wanted &= ~HOOK_HELD; }

void hook_throw_into(Loop *loop, lua_State *thread, void (*throw_error)(lua_State *L)) {
  loop->hooks.throw_target = thread;
  loop->hooks.throw_error = throw_error;
  drop_unwanted(&loop->hooks);
}

void hook_move(Loop *loop) {
  Hooks *hooks = &loop->hooks;
  await_release(hooks);
  if (hooks->running != hooks->throw_target) hooks->throw_target = NULL; /* it could not resume */
  drop_unwanted(hooks);
}

void hook_pass_on(lua_State *L, Loop *loop) {
  if (lua_gethookmask(L) == 0) return;
  set(lua_tothread(L, -1), lua_gethook(L) == on_hook ? loop->hooks.displaced : setting_of(L));
  if (lua_getfield(L, LUA_REGISTRYINDEX, DEBUG_HOOKS) == LUA_TTABLE) {
    lua_pushvalue(L, -2);
    lua_pushthread(L);
    lua_rawget(L, -3);
    lua_rawset(L, -3);
  }
  lua_pop(L, 1);
}

int hook_call_unhooked(lua_State *L, Loop *loop, lua_CFunction function) {
  Hooks *hooks = &loop->hooks;
  int top = lua_gettop(L), count = 0;
  do {
    lua_settop(L, top);
    await_release(hooks);
    hooks->wanted &= HOOK_HELD;
    update(hooks);
    count = function(L);
  } while (hooks->hooked != NULL);
  drop_unwanted(hooks);
  return count;
}

void hook_clear(lua_State *thread) { set(thread, (HookSetting){0}); }
