#include "runtime/platform/alarm.h"

#ifdef ALARM_USES_TIMERFD

/* libuv's timers count whole milliseconds of a cached time. A timerfd is exact. */
#include <errno.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The count of expiries is left unread: setting the timer clears it, with no further call. */
static void on_ring(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  ((Alarm *)handle->data)->set_for = -1;
}

int alarm_open(Alarm *alarm, uv_loop_t *uv) {
  alarm->set_for = NEVER;
  alarm->descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  if (alarm->descriptor < 0) return uv_translate_sys_error(errno);
  int error = uv_poll_init(uv, &alarm->handle, alarm->descriptor);
  if (error != 0) {
    close(alarm->descriptor);
    return error;
  }
  alarm->handle.data = alarm;
  uv_unref((uv_handle_t *)&alarm->handle);
  (void)uv_poll_start(&alarm->handle, UV_READABLE, on_ring); /* fails only if already watched */
  return 0;
}

void alarm_close(Alarm *alarm, uv_close_cb closed) {
  uv_close((uv_handle_t *)&alarm->handle, closed);
  close(alarm->descriptor);
}

bool alarm_silence(const Alarm *alarm) {
  uint64_t rings = 0;
  return read(alarm->descriptor, &rings, sizeof rings) > 0;
}

/* A server's earliest deadline is a distant one that moves on with every request. To ring once too
 * early is cheaper than to follow it. */
static bool can_stay(const Alarm *alarm, Nanoseconds time) {
  return time > alarm->set_for && time != NEVER && alarm->set_for > clock_real() + SECOND;
}

void alarm_set(Alarm *alarm, Nanoseconds time) {
  if (time == alarm->set_for || can_stay(alarm, time)) return;
  struct itimerspec setting = {0};
  if (time != NEVER) setting.it_value = (struct timespec){time / SECOND, time % SECOND};
  if (timerfd_settime(alarm->descriptor, TFD_TIMER_ABSTIME, &setting, NULL) != 0)
    abort(); /* the descriptor was closed behind lull's back, as libuv also treats it */
  alarm->set_for = time;
}

#else

static void on_ring(uv_timer_t *handle) { uv_stop(handle->loop); }

int alarm_open(Alarm *alarm, uv_loop_t *uv) {
  int error = uv_timer_init(uv, &alarm->handle);
  if (error == 0) uv_unref((uv_handle_t *)&alarm->handle);
  return error;
}

void alarm_close(Alarm *alarm, uv_close_cb closed) {
  uv_close((uv_handle_t *)&alarm->handle, closed);
}

bool alarm_silence(const Alarm *alarm) {
  (void)alarm;
  return false;
}

void alarm_set(Alarm *alarm, Nanoseconds time) {
  uv_timer_stop(&alarm->handle);
  if (time == NEVER) return;
  uv_update_time(alarm->handle.loop);
  Nanoseconds left = time - clock_real();
  uint64_t milliseconds = left > 0 ? (uint64_t)(left / MILLISECOND) + 1 : 0;
  (void)uv_timer_start(&alarm->handle, on_ring, milliseconds, 0); /* fails only once closed */
}

#endif
