/* A request on libuv's threads, for which one task waits. A userdata holds it; it is freed when
 * that has been closed or collected and the request has ended, whichever comes last. */
#ifndef LULL_BINDINGS_IO_WORK_REQUEST_H
#define LULL_BINDINGS_IO_WORK_REQUEST_H

#include "runtime/scheduler/wait.h"

/* The first member of the request's own struct. */
typedef struct WorkRequest {
  void (*release)(struct WorkRequest *work); /* frees what the struct points to */
  uv_req_t *request;                         /* while it runs */
  List waiter;
  bool is_orphan;
} WorkRequest;

/* Pushes the holder of a new, zeroed struct of `size` bytes. May raise. */
void *work_request_new(lua_State *L, size_t size, void (*release)(WorkRequest *work));

/* The struct of the holder at `index`, or a "bad argument" error. */
void *work_request_check(lua_State *L, int index);

/* Waits for `request`, which has begun. The `undo` of `kind` is work_request_cancel. */
int work_request_wait(lua_State *L, Task *task, WorkRequest *work, uv_req_t *request,
                      const WaitKind *kind);
void work_request_cancel(Clause *clause);

/* For the request's callback. */
void work_request_end(WorkRequest *work);

#endif
