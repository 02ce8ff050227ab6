#include "runtime/scheduler/turn.h"

#include "runtime/base/text.h"
#include "runtime/scheduler/choices.h"
#include "runtime/scheduler/deadlock.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/step.h"

/* The real quiet that sockets and signals get before virtual time jumps. */
#define PEER_QUIET (10 * MILLISECOND)

#define MOST_LATENESS MILLISECOND

/* Takes in what has happened outside, without sleeping. With no I/O under way, that costs no system
 * call. */
static void poll_now(Loop *loop) {
  if (uv_loop_alive(loop->uv)) uv_run(loop->uv, UV_RUN_NOWAIT);
  inbox_deliver(loop->inbox);
}

/* Sleeps until something happens outside, or until `real_time` at the latest. */
static void sleep_until(Loop *loop, Nanoseconds real_time) {
  alarm_set(&loop->alarm, real_time);
  instruments_announce(loop, EVENT_IDLE, NULL);
  inbox_keep_alive(loop->inbox, true);
  uv_run(loop->uv, UV_RUN_ONCE);
  inbox_keep_alive(loop->inbox, false);
  instruments_announce(loop, EVENT_BUSY, NULL);
  inbox_deliver(loop->inbox);
}

/* A spin wait sees only the inbox, so there is none while a socket or signal may come first. */
static void rest_until(Loop *loop, Nanoseconds real_time) {
  bool expects_message = loop->waiting[SOURCE_WORK] > 0 && !loop_awaits_outside(loop);
  if (expects_message && inbox_spin_wait(loop->inbox, real_time))
    poll_now(loop);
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
  if (!loop_awaits_outside(loop)) {
    poll_now(loop);
    return loop->first_ready == NULL;
  }
  Nanoseconds end = clock_real() + PEER_QUIET;
  loop->clock.saw_activity = false;
  sleep_until(loop, end);
  return loop->first_ready == NULL && !loop->clock.saw_activity && clock_real() >= end;
}

static void describe_lateness(const Choice *choice, uint64_t value, char *text, size_t size) {
  text_append(text, size, "the timer due at %s was %s late",
              text_of_duration(*(const Nanoseconds *)choice->subject).text,
              text_of_duration((Nanoseconds)value).text);
}

/* As on a real clock, it is the loop that wakes late, so timers still expire in order. */
static Nanoseconds add_lateness(Loop *loop, Nanoseconds deadline) {
  if (timers_next(&loop->timers)->is_exact || deadline >= NEVER - MOST_LATENESS) return deadline;
  Choice choice = {.kind = CHOICE_LATENESS,
                   .most = MOST_LATENESS,
                   .describe = describe_lateness,
                   .subject = &deadline};
  return deadline + (Nanoseconds)choices_draw(loop, &choice);
}

/* Simulated hosts are daemons, and may well be that busy while their test sleeps. */
static void jump(Loop *loop, Nanoseconds deadline) {
  if (loop->daemon_jumps == MOST_DAEMON_JUMPS && loop->options.simulate &&
      deadlock_awaits_timer(loop))
    loop->daemon_jumps = 0;
  if (loop->daemon_jumps++ < MOST_DAEMON_JUMPS) {
    clock_advance_to(&loop->clock, add_lateness(loop, deadline));
  } else {
    deadlock_break(loop);
    loop->daemon_jumps = 0;
  }
}

static bool can_be_woken(const Loop *loop) {
  return loop->timers.count > 0 || loop_awaits_io(loop) || loop->waiting[SOURCE_NONE] > 0 ||
         loop->host_wakes_tasks;
}

/* A library on the simulated network works in libuv's callbacks, and time stands still for it. */
static bool finds_work_in_callbacks(Loop *loop) {
  loop->clock.saw_activity = false;
  poll_now(loop);
  return loop->first_ready != NULL || loop->clock.saw_activity;
}

static void idle(Loop *loop) {
  if (loop->options.simulate && finds_work_in_callbacks(loop)) return;
  Nanoseconds deadline = timers_next_deadline(&loop->timers);
  if (!can_be_woken(loop))
    deadlock_break(loop);
  else if (deadline != NEVER && deadline <= clock_now(&loop->clock))
    poll_now(loop);
  else if (!loop->clock.is_virtual)
    rest_until(loop, nanoseconds_add(loop->clock.origin, deadline));
  else if (loop->waiting[SOURCE_WORK] > 0)
    pass_at_real_speed(loop, deadline);
  else if (deadline == NEVER)
    sleep_until(loop, NEVER);
  else if (stays_quiet(loop) && timers_next_deadline(&loop->timers) == deadline)
    jump(loop, deadline); /* not if a callback has just started an earlier timer */
}

/* Inlined for the same reason as tasks_run_batch. */
static inline __attribute__((always_inline)) void run_due_work(Loop *loop) {
  instruments_attend(loop, NULL);
  loop->turn_time = clock_now(&loop->clock);
  instruments_announce(loop, EVENT_TURN, NULL);
  timers_expire(&loop->timers, loop->turn_time);
  tasks_run_batch(loop);
}

void loop_drive(Loop *loop) {
  while (loop_has_tasks(loop)) {
    if (loop->first_ready == NULL)
      idle(loop);
    else
      poll_now(loop);
    run_due_work(loop);
  }
}

void loop_give_to_host(Loop *loop, bool wakes_tasks) {
  loop->is_hosted = true;
  loop->host_wakes_tasks = wakes_tasks;
  inbox_keep_alive(loop->inbox, true);
  instruments_announce(loop, EVENT_IDLE, NULL);
}

/* libuv gives the kernel its new descriptors only when it polls, hence the second poll. */
void loop_step(Loop *loop) {
  instruments_announce(loop, EVENT_BUSY, NULL);
  if (loop->first_ready == NULL && !can_be_woken(loop)) deadlock_break(loop);
  poll_now(loop);
  run_due_work(loop);
  poll_now(loop);
  instruments_announce(loop, EVENT_IDLE, NULL);
}

int loop_step_timeout(Loop *loop) {
  if (loop->first_ready != NULL || loop->attention || !can_be_woken(loop)) return 0;
  alarm_set(&loop->alarm, nanoseconds_add(loop->clock.origin, timers_next_deadline(&loop->timers)));
  return uv_backend_timeout(loop->uv);
}
