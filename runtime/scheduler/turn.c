/* One turn of the loop, and what it does while no task is ready. */
#include "runtime/diagnostics/monitor.h"
#include "runtime/scheduler/deadlock.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/ready.h"

/* The real quiet that sockets and signals get before virtual time jumps. */
#define PEER_QUIET (10 * MILLISECOND)

#define MOST_DAEMON_JUMPS 1000000

/* Takes in what has happened outside, without sleeping. With no I/O under way, that costs no system
 * call. */
static void look_outside(Loop *loop) {
  if (uv_loop_alive(loop->uv)) uv_run(loop->uv, UV_RUN_NOWAIT);
  inbox_deliver(loop->inbox);
}

/* Sleeps until something happens outside, or until `real_time` at the latest. */
static void sleep_until(Loop *loop, Nanoseconds real_time) {
  alarm_set(&loop->alarm, real_time);
  monitor_sleep_begin(loop);
  inbox_keep_alive(loop->inbox, true);
  uv_run(loop->uv, UV_RUN_ONCE);
  inbox_keep_alive(loop->inbox, false);
  monitor_sleep_end(loop);
  inbox_deliver(loop->inbox);
}

/* A watch sees only the inbox, so there is none while a socket or signal may come first. */
static void rest_until(Loop *loop, Nanoseconds real_time) {
  bool expects_message = loop->waiting[SOURCE_WORK] > 0 && loop->waiting[SOURCE_PEER] == 0;
  if (expects_message && inbox_spin_wait(loop->inbox, real_time))
    look_outside(loop);
  else
    sleep_until(loop, real_time);
}

static void pass_at_real_speed(Loop *loop, Nanoseconds deadline) {
  Nanoseconds start = clock_real(), now = loop->clock.virtual_now;
  sleep_until(loop, deadline == NEVER ? NEVER : nanoseconds_add(start, deadline - now));
  now = nanoseconds_add(now, clock_real() - start);
  clock_advance_to(&loop->clock, now < deadline ? now : deadline);
}

static bool stays_quiet(Loop *loop) {
  if (loop->waiting[SOURCE_PEER] == 0) {
    look_outside(loop);
    return loop->first_ready == NULL;
  }
  Nanoseconds end = clock_real() + PEER_QUIET;
  sleep_until(loop, end);
  return loop->first_ready == NULL && clock_real() >= end;
}

static void jump(Loop *loop, Nanoseconds deadline) {
  if (loop->daemon_jumps++ < MOST_DAEMON_JUMPS) {
    clock_advance_to(&loop->clock, deadline);
  } else {
    loop->daemon_jumps = 0;
    deadlock_break(loop, "only daemons have run in 1,000,000 jumps of virtual time");
  }
}

static bool can_be_woken(const Loop *loop) {
  const size_t *waiting = loop->waiting;
  return loop->timers.count + waiting[SOURCE_NONE] + waiting[SOURCE_WORK] + waiting[SOURCE_PEER] >
         0;
}

static void break_deadlock(Loop *loop) {
  deadlock_break(loop, "every task is waiting, and nothing can wake any of them");
}

static void idle(Loop *loop) {
  Nanoseconds deadline = timers_next_deadline(&loop->timers);
  if (!can_be_woken(loop))
    break_deadlock(loop);
  else if (deadline != NEVER && deadline <= clock_now(&loop->clock))
    look_outside(loop);
  else if (!loop->clock.is_virtual)
    rest_until(loop, nanoseconds_add(loop->clock.origin, deadline));
  else if (loop->waiting[SOURCE_WORK] > 0)
    pass_at_real_speed(loop, deadline);
  else if (deadline == NEVER)
    sleep_until(loop, NEVER);
  else if (stays_quiet(loop))
    jump(loop, deadline);
}

static void run_due_work(Loop *loop) {
  if (loop_wants_attention(loop)) monitor_attend(loop, NULL);
  loop->turn_time = clock_now(&loop->clock);
  monitor_turn(loop);
  timers_expire(&loop->timers, loop->turn_time);
  ready_run_batch(loop);
}

void loop_drive(Loop *loop) {
  while (!list_is_empty(&loop->root->children)) {
    if (loop->first_ready == NULL)
      idle(loop);
    else
      look_outside(loop);
    run_due_work(loop);
  }
}

/* libuv gives the kernel its new descriptors only when it polls, hence the second look. */
void loop_step(Loop *loop) {
  if (loop->first_ready == NULL && !can_be_woken(loop)) break_deadlock(loop);
  look_outside(loop);
  run_due_work(loop);
  look_outside(loop);
}

int loop_step_timeout(Loop *loop) {
  if (loop->first_ready != NULL || loop->attention || !can_be_woken(loop)) return 0;
  alarm_set(&loop->alarm, nanoseconds_add(loop->clock.origin, timers_next_deadline(&loop->timers)));
  return uv_backend_timeout(loop->uv);
}
