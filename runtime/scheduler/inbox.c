#include "runtime/scheduler/inbox.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/base/spin_wait.h"

struct Inbox {
  uv_async_t wakeup;
  uv_mutex_t mutex; /* guards the messages and `is_closed`, and so the wakeup against its closing */
  Message *first, *last;
  bool is_closed;
  atomic_bool has_messages; /* lets a busy loop skip the mutex */
  atomic_size_t references;
  SpinWait spin;
};

/* The loop looks for messages on each turn; the wakeup only ends its sleep. */
static void on_wakeup(uv_async_t *wakeup) { (void)wakeup; }

static void destroy(Inbox *inbox) {
  uv_mutex_destroy(&inbox->mutex);
  free(inbox);
}

int inbox_open(uv_loop_t *uv, Inbox **result) {
  Inbox *inbox = calloc(1, sizeof *inbox);
  if (inbox == NULL) return UV_ENOMEM;
  int error = uv_mutex_init(&inbox->mutex);
  if (error != 0) {
    free(inbox);
    return error;
  }
  error = uv_async_init(uv, &inbox->wakeup, on_wakeup);
  if (error != 0) {
    destroy(inbox);
    return error;
  }
  atomic_init(&inbox->references, 1);
  inbox_keep_alive(inbox, false);
  *result = inbox;
  return 0;
}

Inbox *inbox_retain(Inbox *inbox) {
  atomic_fetch_add(&inbox->references, 1);
  return inbox;
}

void inbox_release(Inbox *inbox) {
  if (atomic_fetch_sub(&inbox->references, 1) == 1) destroy(inbox);
}

void inbox_wake_loop(Inbox *inbox) { (void)uv_async_send(&inbox->wakeup); /* always 0 on Unix */ }

/* The caller's reference may belong to the message, and be gone as soon as that is delivered. */
bool inbox_post(Inbox *inbox, Message *message) {
  inbox_retain(inbox);
  message->next = NULL;
  uv_mutex_lock(&inbox->mutex);
  bool is_open = !inbox->is_closed;
  if (is_open) {
    *(inbox->first == NULL ? &inbox->first : &inbox->last->next) = message;
    inbox->last = message;
    atomic_store(&inbox->has_messages, true);
    inbox_wake_loop(inbox);
  }
  uv_mutex_unlock(&inbox->mutex);
  inbox_release(inbox);
  return is_open;
}

static bool has_messages(void *inbox) { return atomic_load(&((Inbox *)inbox)->has_messages); }

bool inbox_has_messages(Inbox *inbox) { return has_messages(inbox); }

bool inbox_spin_wait(Inbox *inbox, Nanoseconds latest) {
  return spin_wait(&inbox->spin, has_messages, inbox, latest);
}

void inbox_deliver(Inbox *inbox) {
  if (!has_messages(inbox)) return;
  uv_mutex_lock(&inbox->mutex);
  Message *message = inbox->first;
  inbox->first = NULL;
  atomic_store(&inbox->has_messages, false);
  uv_mutex_unlock(&inbox->mutex);
  for (Message *next; message != NULL; message = next) {
    next = message->next;
    message->deliver(message);
  }
}

void inbox_keep_alive(Inbox *inbox, bool keep) {
  (keep ? uv_ref : uv_unref)((uv_handle_t *)&inbox->wakeup);
}

static void on_closed(uv_handle_t *wakeup) { inbox_release((Inbox *)wakeup); }

void inbox_close(Inbox *inbox) {
  uv_mutex_lock(&inbox->mutex);
  inbox->is_closed = true;
  uv_mutex_unlock(&inbox->mutex);
  inbox_deliver(inbox);
  uv_close((uv_handle_t *)&inbox->wakeup, on_closed);
}
