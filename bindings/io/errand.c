#include "bindings/io/errand.h"

#include <stdlib.h>

#include "bindings/core/object.h"
#include "runtime/traceback.h"

typedef struct Holder {
  const ObjectType *type;
  Errand *errand;
} Holder;

static void free_errand(Errand *errand) {
  errand->release(errand);
  free(errand);
}

static int collect(lua_State *L) {
  Holder *holder = lua_touserdata(L, 1);
  Errand *errand = holder->errand;
  if (errand == NULL) return 0;
  holder->errand = NULL;
  errand->is_orphan = true;
  if (errand->request == NULL) free_errand(errand);
  return 0;
}

static const luaL_Reg metamethods[] = {{"__gc", collect}, {"__close", collect}, {NULL, NULL}};
static const ObjectType holder_type = {"lull.Errand", NULL, metamethods};

void *errand_new(lua_State *L, size_t size, void (*release)(Errand *errand)) {
  Holder *holder = object_new(L, &holder_type, sizeof *holder, 0);
  holder->errand = calloc(1, size);
  if (holder->errand == NULL) raise_out_of_memory(L);
  holder->errand->release = release;
  list_init(&holder->errand->waiter);
  return holder->errand;
}

void *errand_check(lua_State *L, int index) {
  const Holder *holder = object_check(L, index, &holder_type);
  if (holder->errand == NULL) raise_misuse(L, "'%s' was called too late", function_name(L));
  return holder->errand;
}

int errand_wait(lua_State *L, Task *task, Errand *errand, uv_req_t *request, const WaitKind *kind) {
  errand->request = request;
  wait_in_line(task, &errand->waiter);
  return wait_suspend(L, task, kind, errand);
}

void errand_cancel(Task *task) {
  const Errand *errand = task->wait.subject;
  (void)uv_cancel(errand->request); /* one that a thread has taken runs to its end */
}

void errand_end(Errand *errand) {
  errand->request = NULL;
  wait_wake_all(&errand->waiter, 0);
  if (errand->is_orphan) free_errand(errand);
}
