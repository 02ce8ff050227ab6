#include "runtime/diagnostics/watchdog.h"

#include <poll.h>
#include <unistd.h>
#include <uv.h>

#include "runtime/platform/thread.h"

static void rest(const Watchdog *watchdog, Nanoseconds duration) {
  struct pollfd bell = {.fd = watchdog->bell[0], .events = POLLIN};
  char rings[64];
  if (poll(&bell, 1, duration == NEVER ? -1 : (int)(duration / MILLISECOND)) <= 0) return;
  while (read(bell.fd, rings, sizeof rings) == sizeof rings) continue;
}

static void *run(void *argument) {
  Watchdog *watchdog = argument;
  while (!watchdog->is_stopping) rest(watchdog, watchdog->watch(watchdog));
  return NULL;
}

void watchdog_close(const Watchdog *watchdog) {
  close(watchdog->bell[0]);
  close(watchdog->bell[1]);
}

int watchdog_start(Watchdog *watchdog) {
  int error = uv_pipe(watchdog->bell, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
  if (error != 0) return error;
  error = thread_start(&watchdog->thread, run, watchdog);
  if (error != 0) watchdog_close(watchdog);
  return uv_translate_sys_error(error);
}

void watchdog_stop(Watchdog *watchdog) {
  watchdog->is_stopping = true;
  watchdog_wake(watchdog);
  pthread_join(watchdog->thread, NULL);
}

void watchdog_wake(Watchdog *watchdog) {
  if (write(watchdog->bell[1], "", 1) < 0) return; /* the pipe is full, so it will wake */
}
