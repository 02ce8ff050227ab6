/* How a type takes part in `lull.select`: through the function `select` of its ObjectType.
 *
 * That function looks at the argument at `index`. If the argument is ready, it lets it take effect,
 * pushes its values and returns their count. Otherwise it changes nothing, allocates nothing in
 * Lua, and returns `select_wait(...)` or one of the values below.
 *
 * When the clause fires, the `finish` of its kind delivers the values, and must not wait again. A
 * kind without one promises nothing by firing, so select then looks at all its arguments anew. */
#ifndef LULL_BINDINGS_CORE_CHOICE_H
#define LULL_BINDINGS_CORE_CHOICE_H

#include "bindings/core/object.h"
#include "runtime/scheduler/wait.h"

enum {
  SELECT_WAIT = -1,
  SELECT_NEVER = -2, /* it is a closed queue, which can no longer become ready */
  SELECT_AGAIN = -3  /* it has allocated, so a finalizer may have changed the earlier arguments */
};

typedef struct Choice {
  Clause clause; /* its index is the argument's at first */
  List *queue;   /* in which it is to wait, or NULL */
  /* Optional, for a kind without `finish` whose subject wakes one waiter at a time. It runs first
   * when the task resumes, which may then take another argument or be cancelled, so it must pass
   * the wake-up on. */
  void (*pass_on)(void *subject);
} Choice;

static inline int select_wait(Choice *choice, List *queue, const WaitKind *kind, void *subject) {
  choice->queue = queue;
  choice->clause.kind = kind;
  choice->clause.subject = subject;
  return SELECT_WAIT;
}

#endif
