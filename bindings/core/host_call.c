/* lull_wait and lull_complete: an operation that the host's own C code carries out. */
#include "bindings/lull.h"
#include "runtime/base/traceback.h"
#include "runtime/work/operation.h"

struct lull_Call {
  Operation operation;
  const lull_Operation *host; /* NULL until its `start` has returned */
  void *data;
};

static int finish(lua_State *L, Operation *operation) {
  const lull_Call *call = (lull_Call *)operation;
  return call->host->finish != NULL ? call->host->finish(L, call->data) : 0;
}

/* If `start` has raised, nobody is going to complete the call. */
static void cancel(Operation *operation) {
  const lull_Call *call = (lull_Call *)operation;
  if (call->host == NULL)
    operation_take_back(operation);
  else if (call->host->cancel != NULL)
    call->host->cancel(call->data);
}

static void release(Operation *operation) {
  const lull_Call *call = (lull_Call *)operation;
  if (call->host != NULL && call->host->release != NULL) call->host->release(call->data);
}

static const OperationKind call_kind = {.wait = OPERATION_WAIT("a call into the host"),
                                        .finish = finish,
                                        .cancel = cancel,
                                        .release = release};

int lull_wait(lua_State *L, const lull_Operation *operation) {
  Loop *loop = loop_find(L);
  if (loop == NULL) raise_misuse(L, "'%s' needs lull, which is not open", operation->name);
  if (!wait_is_possible(L, loop)) wait_refuse(L, loop, operation->name);
  Task *task = wait_enter_checked(L, loop_current(loop));
  lull_Call *call = operation_for_task(L, task, &call_kind, sizeof *call);
  operation_start(&call->operation);
  call->data = operation->start(L, call);
  call->host = operation;
  return operation_wait(L, task, &call->operation);
}

void lull_complete(lull_Call *call) { operation_complete(&call->operation); }
