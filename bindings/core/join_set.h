/* A join set follows the jobs of one combinator, and remembers the order in which they end. */
#ifndef LULL_BINDINGS_CORE_JOIN_SET_H
#define LULL_BINDINGS_CORE_JOIN_SET_H

#include "runtime/scheduler/task.h"

/* join_set(tasks, policy). The policy says which end of a job cancels the others: "failure", "any",
 * or "none". */
int join_set_new(lua_State *L);

/* completions(tasks) is an open set: one with the policy "none", whose owner may never look. */
int completions_new(lua_State *L);

/* The live task that handed `job`, before it started, to a combinator that leaves it outside its
 * own scopes; or NULL. */
const Task *join_set_owner(const Task *job);

#endif
