#include "runtime/inbox.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/lookout.h"

struct Inbox {
  uv_async_t bell;
  uv_mutex_t mutex; /* guards the letters and `is_closed`, and so the bell against its closing */
  Letter *first, *last;
  bool is_closed;
  atomic_bool has_letters; /* lets a busy loop skip the mutex */
  atomic_size_t references;
  Lookout lookout;
};

/* The loop looks for letters on each turn; the bell only ends its sleep. */
static void on_bell(uv_async_t *bell) { (void)bell; }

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
  error = uv_async_init(uv, &inbox->bell, on_bell);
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

void inbox_ring(Inbox *inbox) { (void)uv_async_send(&inbox->bell); /* always 0 on Unix */ }

/* The caller's reference may belong to the letter, and be gone as soon as that is delivered. */
bool inbox_post(Inbox *inbox, Letter *letter) {
  inbox_retain(inbox);
  letter->next = NULL;
  uv_mutex_lock(&inbox->mutex);
  bool is_open = !inbox->is_closed;
  if (is_open) {
    *(inbox->first == NULL ? &inbox->first : &inbox->last->next) = letter;
    inbox->last = letter;
    atomic_store(&inbox->has_letters, true);
    inbox_ring(inbox);
  }
  uv_mutex_unlock(&inbox->mutex);
  inbox_release(inbox);
  return is_open;
}

static bool has_letters(void *inbox) { return atomic_load(&((Inbox *)inbox)->has_letters); }

bool inbox_watch(Inbox *inbox, Nanoseconds latest) {
  return lookout_watch(&inbox->lookout, has_letters, inbox, latest);
}

void inbox_deliver(Inbox *inbox) {
  if (!has_letters(inbox)) return;
  uv_mutex_lock(&inbox->mutex);
  Letter *letter = inbox->first;
  inbox->first = NULL;
  atomic_store(&inbox->has_letters, false);
  uv_mutex_unlock(&inbox->mutex);
  for (Letter *next; letter != NULL; letter = next) {
    next = letter->next;
    letter->deliver(letter);
  }
}

void inbox_keep_alive(Inbox *inbox, bool keep) {
  (keep ? uv_ref : uv_unref)((uv_handle_t *)&inbox->bell);
}

static void on_closed(uv_handle_t *bell) { inbox_release((Inbox *)bell); }

void inbox_close(Inbox *inbox) {
  uv_mutex_lock(&inbox->mutex);
  inbox->is_closed = true;
  uv_mutex_unlock(&inbox->mutex);
  inbox_deliver(inbox);
  uv_close((uv_handle_t *)&inbox->bell, on_closed);
}
