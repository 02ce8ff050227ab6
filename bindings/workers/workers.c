#include "bindings/workers/workers.h"

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/openers.h"
#include "bindings/workers/jobs.h"
#include "bindings/workers/process_worker.h"
#include "bindings/workers/thread_worker.h"
#include "bindings/workers/worker_program.h"
#include "runtime/base/error_object.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"
#include "runtime/work/blocking.h"

#define MOST_DEFAULT_THREADS 32
#define SPARE_THREADS 4

/* One for each state, which is the third upvalue of the functions here. It is made before any pool,
 * so it is finalized after them all. Its user value is the setting of process pools. */
typedef struct Workers {
  const ObjectType *type;
  size_t cores;
  PoolSet set;
  Pool *threads, *processes; /* the default pools; NULL before their first job */
  ExitHook exit_hook;
  bool is_closed;
} Workers;

typedef struct PoolObject {
  const ObjectType *type;
  const WorkerKind *kind;
  Pool *pool; /* NULL once finalized */
} PoolObject;

static const char workers_key = 0;
static const ObjectType workers_type;
static const ObjectType pool_type;

#define WORKERS lua_upvalueindex(3)

static size_t default_size(const Workers *workers, const WorkerKind *kind) {
  if (kind->is_process) return workers->cores;
  size_t size = workers->cores + SPARE_THREADS;
  return size < MOST_DEFAULT_THREADS ? size : MOST_DEFAULT_THREADS;
}

static void exit_workers(ExitHook *hook) {
  thread_workers_allow_exit();
  pool_set_exit(&CONTAINER_OF(hook, Workers, exit_hook)->set);
}

static Pool *open_pool(lua_State *L, const WorkerKind *kind, size_t size) {
  Workers *workers = lua_touserdata(L, WORKERS);
  if (workers->is_closed) error_object_raise(L, "closed", "the Lua state is being closed");
  if (list_is_empty(&workers->exit_hook.link)) loop_at_exit(loop_of(L), &workers->exit_hook);
  lua_getiuservalue(L, WORKERS, 1);
  Pool *pool = pool_open(&workers->set, kind, size, lua_tostring(L, -1));
  lua_pop(L, 1);
  if (pool == NULL) raise_out_of_memory(L);
  return pool;
}

static int workers_collect(lua_State *L) {
  Workers *workers = object_check(L, 1, &workers_type);
  workers->is_closed = true;
  list_remove(&workers->exit_hook.link);
  if (workers->threads != NULL) pool_release(workers->threads);
  if (workers->processes != NULL) pool_release(workers->processes);
  pool_set_close(&workers->set);
  workers->threads = workers->processes = NULL;
  return 0;
}

static const ObjectType workers_type = {
    .name = "lull.Workers", .metamethods = (const luaL_Reg[]){{"__gc", workers_collect}, {0}}};

static int run_in_default_pool(lua_State *L, const WorkerKind *kind) {
  argument_callable(L, 1);
  Task *task = wait_enter(L);
  Workers *workers = lua_touserdata(L, WORKERS);
  Pool **pool = kind->is_process ? &workers->processes : &workers->threads;
  if (*pool == NULL) *pool = open_pool(L, kind, default_size(workers, kind));
  return jobs_run(L, task, *pool, kind, 1);
}

static int to_thread(lua_State *L) { return run_in_default_pool(L, &thread_worker_kind); }
static int to_process(lua_State *L) { return run_in_default_pool(L, &process_worker_kind); }

static int push_pool(lua_State *L, const WorkerKind *kind) {
  lua_Integer size = (lua_Integer)default_size(lua_touserdata(L, WORKERS), kind);
  if (!lua_isnoneornil(L, 1)) {
    argument_options(L, 1, (const char *const[]){"size", NULL});
    size = option_integer(L, 1, "size", 1, size);
  }
  PoolObject *object = object_new(L, &pool_type, sizeof *object, 0);
  object->kind = kind;
  object->pool = open_pool(L, kind, size < INT_MAX ? (size_t)size : INT_MAX);
  return 1;
}

static int thread_pool(lua_State *L) { return push_pool(L, &thread_worker_kind); }
static int process_pool(lua_State *L) { return push_pool(L, &process_worker_kind); }

static int pool_object_run(lua_State *L) {
  const PoolObject *object = object_check(L, 1, &pool_type);
  argument_callable(L, 2);
  Task *task = wait_enter(L);
  if (object->pool == NULL) error_object_raise(L, "closed", "the pool is closed");
  return jobs_run(L, task, object->pool, object->kind, 2);
}

static int pool_object_close(lua_State *L) {
  const PoolObject *object = object_check(L, 1, &pool_type);
  if (object->pool != NULL) pool_close(object->pool);
  return 0;
}

static int pool_object_collect(lua_State *L) {
  PoolObject *object = object_check(L, 1, &pool_type);
  if (object->pool != NULL) pool_release(object->pool);
  object->pool = NULL;
  return 0;
}

static const ObjectType pool_type = {
    .name = "lull.Pool",
    .methods = (const luaL_Reg[]){{"run", pool_object_run}, {"close", pool_object_close}, {0}},
    .metamethods =
        (const luaL_Reg[]){{"__close", pool_object_close}, {"__gc", pool_object_collect}, {0}}};

int workers_push_stats(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &workers_key);
  Workers *workers = lua_touserdata(L, -1);
  lua_pop(L, 1);
  PoolCounts counts = pool_set_count(&workers->set, &thread_worker_kind);
  if (workers->threads == NULL) counts.size += default_size(workers, &thread_worker_kind);
  lua_createtable(L, 0, 3);
  field_set_integer(L, "size", (lua_Integer)counts.size);
  field_set_integer(L, "busy", (lua_Integer)counts.busy);
  field_set_integer(L, "queued", (lua_Integer)counts.queued);
  return 1;
}

void register_workers(lua_State *L) {
  static const luaL_Reg functions[] = {{"to_thread", to_thread},
                                       {"to_process", to_process},
                                       {"thread_pool", thread_pool},
                                       {"process_pool", process_pool},
                                       {0}};
  int lull = lua_gettop(L);
  blocking_open(L, loop_find(L));
  Workers *workers = object_new(L, &workers_type, sizeof *workers, 1);
  list_init(&workers->set);
  list_init(&workers->exit_hook.link);
  workers->exit_hook.run = exit_workers;
  workers->cores = uv_available_parallelism();
  worker_program_push_library(L);
  lua_setiuservalue(L, -2, 1);
  for (const luaL_Reg *function = functions; function->name != NULL; function++) {
    lua_pushvalue(L, -1);
    function_push(L, function->name, function->func, 1);
    lua_setfield(L, lull, function->name);
  }
  lua_rawsetp(L, LUA_REGISTRYINDEX, &workers_key);
  field_set_integer(L, "cores", (lua_Integer)workers->cores);
}
