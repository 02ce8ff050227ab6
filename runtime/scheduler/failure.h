/* A failure is an error on its way to a catcher, with the stack and task in which it was raised.
 * Catchers get the error value alone; the rest is for printing. Where there was no memory to record
 * them, the bare error value stands as the failure, so every function here takes either. */
#ifndef LULL_RUNTIME_SCHEDULER_FAILURE_H
#define LULL_RUNTIME_SCHEDULER_FAILURE_H

#include "runtime/scheduler/loop.h"

/* The message handler for the protected call of a task or block. It records a real error in the
 * innermost scope, and puts it back if a cancellation raised during cleanup would replace it. */
int failure_scope_handler(lua_State *L);

/* After such a call has failed: replaces the error on top with its failure. Never raises. */
void failure_resolve_scope(lua_State *L, Scope *scope);

/* The same pair for a protected call that is not a scope. Each call needs a handler of its own. */
void failure_push_handler(lua_State *L, bool with_stack);
void failure_resolve(lua_State *L, int handler);

/* A handler for the body of a coroutine. Unless that is a generator's, an error that a `<close>`
 * handler replaces may be dropped, as in Lua. */
void failure_push_coroutine_handler(lua_State *L, bool is_generator);

/* Whether `function` is one of the handlers above. */
bool failure_is_handler(lua_CFunction function);

/* Raises the error of the failure on top, so that the handlers above keep its origin. */
_Noreturn void failure_raise(lua_State *L);

/* Pops an error value and, above it, the frames of the worker that raised it, as from
 * traceback_push_frames. Pushes a failure that has the stack of `L` too. */
void failure_push_remote(lua_State *L);

/* Pushes the failure that the C function at `level` of `thread` raised, if it raised one. */
bool failure_push_raised(lua_State *L, lua_State *thread, int level);

/* Never raises. */
void failure_push_error(lua_State *L, int index);

/* Pushes its frames, as from traceback_push_frames, or nil. May raise for memory. */
void failure_push_traceback(lua_State *L, int index);

/* Pushes the stack of the coroutine that it has just ended (see snapshot.h), or nil. */
void failure_push_snapshot(lua_State *L, int index);

/* Whether it has passed through nothing of lull's, so that Lua's own traceback says enough. */
bool failure_is_plain(lua_State *L, int index);

/* Notes are lines that a report shows under the message, and that no catcher sees. These three may
 * raise for memory. The last pushes and returns all of them, each after a new line and an indent.
 */
void failure_add_note(lua_State *L, int index, const char *note);
/* Pops notes in that form, which stay with the table below them even if it is raised anew. */
void failure_explain(lua_State *L);
const char *failure_push_notes(lua_State *L, int index);

/* Push the Task in which it was raised, and the task-local values at that place; or nil. */
void failure_push_task(lua_State *L, int index);
void failure_push_locals(lua_State *L, int index);

/* Pushes and returns an error value as text. Runs `__tostring`, protected. May raise for memory. */
const char *failure_push_message(lua_State *L, int index);

/* Pushes and returns all that a report of it says: the message, notes, task, `remark` (which may be
 * NULL) and stack. May raise for memory. */
const char *failure_push_text(lua_State *L, int index, const char *remark);

/* For the failure under the top, which has come out of a coroutine: pops the error value that it
 * goes on with. The next handler adds the stack that resumed the coroutine. */
void failure_continue(lua_State *L);

/* Reports the failure at `index` (see reports.h), unless it has been printed before. `remark`,
 * which may be NULL, says why it is printed and not raised. Returns whether it printed. Never
 * raises. */
bool failure_print(lua_State *L, int index, const char *remark);
bool failure_was_printed(lua_State *L, int index);
void failure_mark_printed(lua_State *L, int index);

/* Whether the value at `index` is unwinding on purpose: the cancellation of a scope around the
 * running task, or the closing of a generator. Needs two free stack slots; never raises. */
bool failure_is_cancellation(lua_State *L, const Loop *loop, int index);

/* Pushes the error that unwinds a generator. */
void failure_push_generator_exit(lua_State *L);
bool failure_is_generator_exit(lua_State *L, int index);

#endif
