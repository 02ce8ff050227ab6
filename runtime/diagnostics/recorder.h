/* The record of what each task did when, for the trace and the timeline. None of these but
 * recorder_start may raise. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_RECORDER_H
#define LULL_RUNTIME_DIAGNOSTICS_RECORDER_H

#include "runtime/scheduler/loop.h"

/* Sets loop->recorder if the options ask for a record. If it raises, it has changed nothing. The
 * others are called only while loop->recorder is set; recorder_stop clears it. */
void recorder_start(lua_State *L, Loop *loop);
void recorder_stop(Loop *loop);

/* A task has become ready for the first time; or after a wait, its clauses not yet withdrawn. */
void recorder_task_spawned(Task *task);
void recorder_task_woken(Task *task);

/* Around each step. At its end the task is ready, waiting or ended, and task_push still works. */
void recorder_step_begin(Task *task);
void recorder_step_end(Task *task);

#endif
