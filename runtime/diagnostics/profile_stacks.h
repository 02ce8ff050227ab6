/* The stacks that the profiler has seen, as folded text, and the time that was spent in each. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_PROFILE_STACKS_H
#define LULL_RUNTIME_DIAGNOSTICS_PROFILE_STACKS_H

#include "runtime/scheduler/loop.h"

/* Zeroed, it is empty. */
typedef struct ProfileStacks {
  void *tree;           /* of tsearch */
  size_t size;          /* in bytes */
  Nanoseconds between;  /* spent between steps */
  Nanoseconds left_out; /* spent in stacks for which there was no room */
} ProfileStacks;

/* Adds to the stack at which `task` stands in its coroutine `thread`, from `level` outwards.
 * `thread` is NULL if the task has ended. Runs no Lua code. */
void profile_stacks_add(ProfileStacks *stacks, const Task *task, lua_State *thread, int level,
                        Nanoseconds time);

/* Returns false on failure, with errno set. */
bool profile_stacks_write(const ProfileStacks *stacks, int file);

void profile_stacks_free(ProfileStacks *stacks);

#endif
