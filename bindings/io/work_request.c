#include "bindings/io/work_request.h"

#include <stdlib.h>

#include "bindings/core/object.h"
#include "runtime/base/traceback.h"

typedef struct Holder {
  const ObjectType *type;
  WorkRequest *work;
} Holder;

static void free_work(WorkRequest *work) {
  work->release(work);
  free(work);
}

static int collect(lua_State *L) {
  Holder *holder = lua_touserdata(L, 1);
  WorkRequest *work = holder->work;
  if (work == NULL) return 0;
  holder->work = NULL;
  work->is_orphan = true;
  if (work->request == NULL) free_work(work);
  return 0;
}

static const luaL_Reg metamethods[] = {{"__gc", collect}, {"__close", collect}, {NULL, NULL}};
static const ObjectType holder_type = {.name = "lull.WorkRequest", .metamethods = metamethods};

void *work_request_new(lua_State *L, size_t size, void (*release)(WorkRequest *work)) {
  Holder *holder = object_new(L, &holder_type, sizeof *holder, 0);
  holder->work = calloc(1, size);
  if (holder->work == NULL) raise_out_of_memory(L);
  holder->work->release = release;
  list_init(&holder->work->waiter);
  return holder->work;
}

void *work_request_check(lua_State *L, int index) {
  const Holder *holder = object_check(L, index, &holder_type);
  if (holder->work == NULL) raise_misuse(L, "'%s' was called too late", function_name(L));
  return holder->work;
}

int work_request_wait(lua_State *L, Task *task, WorkRequest *work, uv_req_t *request,
                      const WaitKind *kind) {
  work->request = request;
  return wait_on(L, task, &work->waiter, kind, work);
}

void work_request_cancel(Clause *clause) {
  const WorkRequest *work = clause->subject;
  (void)uv_cancel(work->request); /* one that a thread has taken runs to its end */
}

void work_request_end(WorkRequest *work) {
  work->request = NULL;
  wait_wake_all(&work->waiter, 0);
  if (work->is_orphan) free_work(work);
}
