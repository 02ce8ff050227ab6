#include "runtime/work/watch.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static void on_poll(uv_poll_t *handle, int status, int events);

static int register_events(Watch *watch, int events) {
  if (events == watch->registered) return 0;
  int status = uv_poll_start(&watch->handle, events, on_poll);
  if (status == 0) watch->registered = events;
  return status;
}

static void on_poll(uv_poll_t *handle, int status, int events) {
  Watch *watch = handle->data;
  if (status < 0) {
    /* libuv has stopped the handle. The owner's next system call gives the real error. */
    watch->registered = 0;
    events = UV_READABLE | UV_WRITABLE;
  }
  int unwanted = events & ~watch->wanted;
  watch->wanted &= ~events;
  (void)register_events(watch, watch->registered & ~unwanted); /* narrowing cannot fail */
  watch->ready(watch->owner, events);
}

int watch_open(uv_loop_t *uv, int descriptor, WatchReady *ready, void *owner, Watch **result) {
  Watch *watch = malloc(sizeof *watch);
  if (watch == NULL) return UV_ENOMEM;
  *watch = (Watch){.ready = ready, .owner = owner, .descriptor = descriptor};
  int status = uv_poll_init(uv, &watch->handle, descriptor);
  if (status < 0) {
    free(watch);
    return status;
  }
  watch->handle.data = watch;
  *result = watch;
  return 0;
}

int watch_await(Watch *watch, int event) {
  watch->wanted |= event;
  int status = register_events(watch, watch->registered | event);
  return status < 0 ? status : UV_EAGAIN;
}

bool watch_is_ready(const Watch *watch, int event) {
  struct pollfd query = {watch->descriptor, event == UV_READABLE ? POLLIN : POLLOUT, 0};
  return poll(&query, 1, 0) > 0;
}

static void on_closed(uv_handle_t *handle) { free(handle->data); }

int watch_release(Watch *watch) {
  uv_close((uv_handle_t *)&watch->handle, on_closed);
  return watch->descriptor;
}

void watch_close(Watch *watch) { close(watch_release(watch)); }
