/* The one OS timer, which ends the loop's sleep. It may ring early: deadlines are checked anew. */
#ifndef LULL_RUNTIME_PLATFORM_ALARM_H
#define LULL_RUNTIME_PLATFORM_ALARM_H

#include <stdbool.h>
#include <uv.h>

#include "runtime/base/nanoseconds.h"

#if defined(__linux__) && !defined(LULL_PORTABLE_ALARM)
#define ALARM_USES_TIMERFD
#endif

typedef struct Alarm {
  Nanoseconds set_for;
#ifdef ALARM_USES_TIMERFD
  int descriptor;
  uv_poll_t handle;
#else
  uv_timer_t handle;
#endif
} Alarm;

/* Returns 0 or a libuv error. The alarm never keeps libuv's loop alive. */
int alarm_open(Alarm *alarm, uv_loop_t *uv);
void alarm_close(Alarm *alarm, uv_close_cb closed);

/* From any thread: takes back a ring that the loop has yet to hear, so that libuv's descriptor is
 * readable only for real I/O. Returns whether there was one. */
bool alarm_silence(const Alarm *alarm);

/* `time` is on the scale of clock_real, or NEVER. It may ring earlier, and must then be set again.
 */
void alarm_set(Alarm *alarm, Nanoseconds time);

#endif
