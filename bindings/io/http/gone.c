#include "bindings/io/http/gone.h"

void gone_watch_stop(GoneWatch *watch) {
  if (watch->stream == NULL) return;
  list_remove(&watch->observer.link);
  timers_stop(loop_timers(watch->stream->loop), &watch->timer);
  watch->stream = NULL;
}

/* An observer may not read, nor return to the queue that is being woken, so a timer does both. If
 * there is no memory for that, the event is left for the end of the connection to set. */
static bool on_input(Clause *observer) {
  GoneWatch *watch = observer->subject;
  Loop *loop = watch->stream->loop;
  return timers_start(loop_timers(loop), &watch->timer, loop_now(loop));
}

static void look(Timer *timer) {
  static const WaitKind kind = {.name = "an HTTP client to leave", .observe = on_input};
  GoneWatch *watch = CONTAINER_OF(timer, GoneWatch, timer);
  Stream *stream = watch->stream;
  int status = 0;
  while (status == 0 && stream->input.size < MOST_READ_AHEAD) status = stream_fill(stream);
  if (status == 0 || status == UV_EAGAIN) {
    wait_observe(&stream->readers, &watch->observer, &kind, watch);
  } else {
    event_set(watch->event);
    gone_watch_stop(watch);
  }
}

void gone_watch_start(GoneWatch *watch, Stream *stream, Event *event) {
  *watch = (GoneWatch){.stream = stream, .event = event, .timer.expire = look};
  list_init(&watch->observer.link);
  look(&watch->timer);
}
