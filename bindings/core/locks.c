/* lull.lock and lull.semaphore. A lock is a semaphore of one permit that knows its holder. A permit
 * that is released goes straight to the first waiter, so no newcomer can overtake it. */
#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/object_name.h"
#include "bindings/core/openers.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

/* User values. Those of a lock keep its holder, and the holder's guard, alive. */
enum { PERMITS_NAME = 1, LOCK_HOLDER, LOCK_GUARD };

typedef struct Permits {
  const ObjectType *type;
  lua_Integer free, total;
  List waiters;
  ObjectName name;
  Task *holder;
  const struct Guard *guard; /* NULL until the holder has it */
  uint64_t grants;           /* tells one holding of a lock from the next */
} Permits;

/* Its one user value is the lock or semaphore. */
typedef struct Guard {
  const ObjectType *type;
  uint64_t grant; /* 0 once closed */
} Guard;

static const ObjectType lock_type, semaphore_type, guard_type;

static bool is_lock(const Permits *permits) { return permits->type == &lock_type; }

static bool is_held_by(const Permits *permits, const Task *task) {
  return is_lock(permits) && permits->free == 0 && permits->holder == task;
}

/* The functions below work on the lock or semaphore at index 1. */
static void set_holder(lua_State *L, Permits *permits, Task *holder) {
  permits->grants++;
  if (!is_lock(permits)) return;
  permits->holder = holder;
  if (holder != NULL)
    task_push(L, holder);
  else
    lua_pushnil(L);
  lua_setiuservalue(L, 1, LOCK_HOLDER);
  permits->guard = NULL;
}

/* Fills in the guard on top of the stack, once the permit is this task's. */
static int return_guard(lua_State *L, Task *task) {
  (void)task;
  Guard *guard = lua_touserdata(L, -1);
  Permits *permits = lua_touserdata(L, 1);
  guard->grant = permits->grants;
  if (!is_lock(permits)) return 1;
  permits->guard = guard;
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, LOCK_GUARD);
  return 1;
}

static Task *lock_holder(const Clause *clause) { return ((Permits *)clause->subject)->holder; }

/* Besides its holder, only a task that was given the guard can release a lock. */
static void describe(const Clause *clause, WaitFacts *facts) {
  const Permits *permits = clause->subject;
  facts->name = &permits->name;
  facts->key = is_lock(permits) ? (const void *)permits->guard : permits;
}

static const WaitKind lock_wait = {.name = "a lock",
                                   .hands_over = true,
                                   .finish = return_guard,
                                   .holder = lock_holder,
                                   .describe = describe};
static const WaitKind permit_wait = {.name = "a permit of a semaphore",
                                     .hands_over = true,
                                     .finish = return_guard,
                                     .describe = describe};

/* The guard is made first, so that nothing can fail once the permit is taken. */
static bool push_guard_and_take(lua_State *L, Permits *permits) {
  Task *task = loop_current(loop_of(L));
  if (is_held_by(permits, task))
    raise_misuse(L, "'%s': this task already holds the lock", function_name(L));
  object_new(L, &guard_type, sizeof(Guard), 1);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  if (permits->free == 0) return false;
  permits->free--;
  set_holder(L, permits, task);
  return true;
}

static int give_back(lua_State *L, Permits *permits) {
  if (permits->free == 1 && permits->total == 1)
    raise_misuse(L, "'release': the semaphore already has its permit");
  if (permits->free == permits->total)
    raise_misuse(L, "'release': the semaphore has all its %I permits", permits->total);
  Clause *waiter = wait_first(&permits->waiters);
  set_holder(L, permits, waiter != NULL ? waiter->task : NULL);
  if (waiter != NULL)
    wait_wake(waiter, 0);
  else
    permits->free++;
  return 0;
}

static Permits *check_permits(lua_State *L) {
  Permits *permits = object_test(L, 1, &lock_type);
  if (permits == NULL) permits = object_test(L, 1, &semaphore_type);
  if (permits == NULL) argument_self_error(L, "lull.Lock or lull.Semaphore");
  return permits;
}

static int method_acquire(lua_State *L) {
  Permits *permits = check_permits(L);
  Task *task = wait_enter(L);
  if (push_guard_and_take(L, permits)) return return_guard(L, task);
  return wait_on(L, task, &permits->waiters, is_lock(permits) ? &lock_wait : &permit_wait, permits);
}

static int method_try_acquire(lua_State *L) {
  if (push_guard_and_take(L, check_permits(L))) return return_guard(L, NULL);
  lua_pushnil(L);
  return 1;
}

static int method_release(lua_State *L) {
  Permits *permits = check_permits(L);
  if (is_lock(permits) && !is_held_by(permits, loop_current(loop_of(L))))
    raise_misuse(L, "'release': this task does not hold the lock");
  return give_back(L, permits);
}

static int method_locked(lua_State *L) {
  const Permits *lock = object_check(L, 1, &lock_type);
  lua_pushboolean(L, lock->free == 0);
  return 1;
}

/* A guard releases once, and not a lock that was released by hand meanwhile. */
static int close_guard(lua_State *L) {
  Guard *guard = object_check(L, 1, &guard_type);
  uint64_t grant = guard->grant;
  guard->grant = 0;
  lua_getiuservalue(L, 1, 1);
  lua_replace(L, 1);
  Permits *permits = lua_touserdata(L, 1);
  if (grant == 0 || (is_lock(permits) && grant != permits->grants)) return 0;
  return give_back(L, permits);
}

static const luaL_Reg lock_methods[] = {{"locked", method_locked},
                                        {"acquire", method_acquire},
                                        {"try_acquire", method_try_acquire},
                                        {"release", method_release},
                                        {NULL, NULL}};
static const luaL_Reg guard_metamethods[] = {{"__close", close_guard}, {NULL, NULL}};
static const ObjectType lock_type = {.name = "lull.Lock", .methods = lock_methods};
static const ObjectType semaphore_type = {.name = "lull.Semaphore", .methods = lock_methods + 1};
static const ObjectType guard_type = {.name = "lull.Guard", .metamethods = guard_metamethods};

static int push_permits(lua_State *L, const ObjectType *type, lua_Integer count, int options) {
  lua_settop(L, options);
  object_check_name_option(L, options);
  Permits *permits = object_new(L, type, sizeof *permits, LOCK_GUARD);
  permits->free = permits->total = count;
  list_init(&permits->waiters);
  object_set_name(L, options, PERMITS_NAME, is_lock(permits) ? "lock" : "semaphore",
                  &permits->name);
  return 1;
}

static int new_lock(lua_State *L) { return push_permits(L, &lock_type, 1, 1); }

static int new_semaphore(lua_State *L) {
  return push_permits(L, &semaphore_type, argument_integer(L, 1, 1, LUA_MAXINTEGER), 2);
}

void register_locks(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"lock", new_lock}, {"semaphore", new_semaphore}, {NULL, NULL}};
  functions_register(L, functions);
}
