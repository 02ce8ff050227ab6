/* A request on libuv's threads, for which one task waits. A userdata holds it; it is freed when
 * that has been closed or collected and the request has ended, whichever comes last. */
#ifndef LULL_BINDINGS_IO_ERRAND_H
#define LULL_BINDINGS_IO_ERRAND_H

#include "runtime/wait.h"

/* The first member of the request's own struct. */
typedef struct Errand {
  void (*release)(struct Errand *errand); /* frees what the struct points to */
  uv_req_t *request;                      /* while it runs */
  List waiter;
  bool is_orphan;
} Errand;

/* Pushes the holder of a new, zeroed struct of `size` bytes. May raise. */
void *errand_new(lua_State *L, size_t size, void (*release)(Errand *errand));

/* The struct of the holder at `index`, or a "bad argument" error. */
void *errand_check(lua_State *L, int index);

/* Waits for `request`, which has begun. The `undo` of `kind` is errand_cancel. */
int errand_wait(lua_State *L, Task *task, Errand *errand, uv_req_t *request, const WaitKind *kind);
void errand_cancel(Task *task);

/* For the request's callback. */
void errand_end(Errand *errand);

#endif
