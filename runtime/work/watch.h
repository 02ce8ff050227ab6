/* A descriptor under libuv's poll. An event stays registered with the system until it occurs with
 * nobody asking for it, so a connection that is read again and again costs no further call. */
#ifndef LULL_RUNTIME_WORK_WATCH_H
#define LULL_RUNTIME_WORK_WATCH_H

#include <stdbool.h>
#include <uv.h>

/* A callback. `events` is UV_READABLE, UV_WRITABLE or both, and may not have been asked for. */
typedef void WatchReady(void *owner, int events);

typedef struct Watch {
  uv_poll_t handle;
  WatchReady *ready;
  void *owner;
  int descriptor;
  int registered, wanted;
} Watch;

/* Makes `descriptor` non-blocking and takes it over. Returns 0, or a libuv error with the
 * descriptor still the caller's. */
int watch_open(uv_loop_t *uv, int descriptor, WatchReady *ready, void *owner, Watch **result);

/* Asks for one call of `ready`. Returns UV_EAGAIN, for the caller to pass on, or another error. */
int watch_await(Watch *watch, int event);

/* Whether `event` has occurred, or a call would fail at once, by asking the system now. */
bool watch_is_ready(const Watch *watch, int event);

/* Frees the watch, and returns its descriptor, which is still open. */
int watch_release(Watch *watch);

/* Frees the watch and closes its descriptor. */
void watch_close(Watch *watch);

#endif
