#include "bindings/io/http/batch.h"

/* Nothing is held once this long has passed since the last sending, so a server that is lightly
 * loaded, or whose handlers are slow, sends each response at once. */
#define BATCH_PERIOD (MILLISECOND / 2)

struct Batch {
  Loop *loop;
  List held;
  Nanoseconds sent_at;
  Timer next_turn;  /* runs while anything is held */
  ExitHook at_exit; /* likewise */
};

static void send_text(Outgoing *outgoing) {
  Stream *stream = outgoing->stream;
  uv_buf_t piece = {.base = outgoing->text.data, .len = outgoing->text.size};
  if (stream_send(stream, &piece, 1) != 0) wait_wake_all(&stream->readers, 0);
  bytes_clear(&outgoing->text);
}

void batch_release(Outgoing *outgoing) {
  if (!batch_holds(outgoing)) return;
  Batch *batch = outgoing->batch;
  list_remove(&outgoing->link);
  send_text(outgoing);
  if (!list_is_empty(&batch->held)) return;
  timers_stop(loop_timers(batch->loop), &batch->next_turn);
  list_remove(&batch->at_exit.link);
}

static void release_all(Batch *batch) {
  while (!list_is_empty(&batch->held))
    batch_release(CONTAINER_OF(batch->held.next, Outgoing, link));
  batch->sent_at = loop_now(batch->loop);
}

static void on_next_turn(Timer *timer) { release_all(CONTAINER_OF(timer, Batch, next_turn)); }

static void on_exit_hook(ExitHook *hook) { release_all(CONTAINER_OF(hook, Batch, at_exit)); }

/* Returns whether the batch can take another response. */
static bool keep_open(Batch *batch) {
  Loop *loop = batch->loop;
  if (!loop_has_ready_task(loop)) return false;
  if (loop_is_simulated(loop)) return false; /* where `sent_at` of an earlier run must not count */
  Nanoseconds now = loop_now(loop);
  if (now < batch->sent_at || now - batch->sent_at > BATCH_PERIOD) return false;
  if (!list_is_empty(&batch->held)) return true;
  if (!timers_start(loop_timers(loop), &batch->next_turn, now)) return false;
  loop_at_exit(loop, &batch->at_exit);
  return true;
}

void batch_add(Outgoing *outgoing) {
  Batch *batch = outgoing->batch;
  bool is_open = keep_open(batch);
  list_append(&batch->held, &outgoing->link);
  if (!is_open) release_all(batch);
}

Batch *batch_of(lua_State *L) {
  static const char key = 0;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &key);
  Batch *batch = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (batch != NULL) return batch;
  batch = lua_newuserdatauv(L, sizeof *batch, 0);
  *batch =
      (Batch){.loop = loop_find(L), .next_turn.expire = on_next_turn, .at_exit.run = on_exit_hook};
  list_init(&batch->held);
  list_init(&batch->at_exit.link);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  return batch;
}
