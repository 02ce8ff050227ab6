#include "runtime/scheduler/run.h"

#include "runtime/scheduler/group.h"
#include "runtime/scheduler/hook.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/reports.h"

/* Nothing in a simulation may depend on real time: not its date, and not whether it fails. */
static void start_simulating(Loop *loop) {
  loop->options.virtual_time = true;
  loop->options.strict |= EVERY_REPORT & ~(1U << REPORT_STALL);
  if (!loop->options.seeded) loop->random = 0;
  clock_start_simulated(&loop->clock);
}

void loop_start(lua_State *L, Loop *loop, const LoopOptions *options) {
  loop_open_io(L, loop);
  loop->host = L;
  loop->options = *options;
  loop->random = (uint64_t)(options->seeded ? options->seed : clock_real());
  loop->switches = 0;
  loop->spawned = 0;
  loop->reports.fatal_count = 0;
  loop->daemon_jumps = 0;
  loop->turn_time = 0;
  loop->exit_status = -1;
  clock_start(&loop->clock, options->virtual_time);
  if (options->simulate) start_simulating(loop);
  hook_clear(loop->scratch);
}

void loop_stop(Loop *loop) {
  if (uv_loop_alive(loop->uv)) uv_run(loop->uv, UV_RUN_NOWAIT); /* finish closing what was closed */
  instruments_stop(loop);
  inbox_keep_alive(loop->inbox, false);
  loop->clock.is_virtual = false;
  loop->is_hosted = loop->host_wakes_tasks = false;
  loop->foreground = NULL;
  loop->host = NULL;
}

void loop_request_exit(Loop *loop, int status, bool is_failure) {
  if (loop->exit_status < 0 || (loop->exit_status == 0 && is_failure)) loop->exit_status = status;
  if (loop->root != NULL) scope_cancel(&loop->root->block.scope);
}

/* Closes the task's blocks, and passes the children of its groups on to `root`. */
static void drop_task(Task *task, Group *root) {
  list_remove(&task->sibling);
  timers_stop(&task->loop->timers, &task->wait.timer);
  while (task->scope != &task->own_scope) {
    if (!scope_is_group(task->scope)) {
      block_leave(task);
      continue;
    }
    Group *group = group_of_scope(task->scope);
    for (Link *child; (child = group->children.next) != &group->children;) {
      list_remove(child);
      list_append(&root->children, child);
    }
    group_close(group);
  }
}

/* Later finalizers may still wake or cancel the tasks, so they keep nothing that the loop frees. */
void loop_drop_tasks(Loop *loop) {
  if (loop->is_abandoned) return;
  loop_stop(loop);
  loop->is_closed = true;
  while (!list_is_empty(&loop->root->children))
    drop_task(CONTAINER_OF(loop->root->children.next, Task, sibling), loop->root);
  group_close(loop->root);
}

void loop_abandon(Loop *loop) {
  instruments_stop(loop);
  loop->is_abandoned = true;
  loop->current = NULL;
}
