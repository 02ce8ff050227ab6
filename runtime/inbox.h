/* How other threads reach a loop. An inbox is counted, so it may outlive its loop. */
#ifndef LULL_RUNTIME_INBOX_H
#define LULL_RUNTIME_INBOX_H

#include <stdbool.h>
#include <uv.h>

#include "runtime/clock.h"

typedef struct Inbox Inbox;

/* `deliver` runs on the loop's thread, between batches or as the loop closes. Like any callback it
 * may wake and cancel tasks and free memory, and may not call Lua. */
typedef struct Letter {
  struct Letter *next;
  void (*deliver)(struct Letter *letter);
} Letter;

/* From any thread. */
Inbox *inbox_retain(Inbox *inbox);
void inbox_release(Inbox *inbox);

/* From any thread. False once the loop has closed: the letter is then still the caller's. */
bool inbox_post(Inbox *inbox, Letter *letter);

/* Ends the loop's sleep. Safe in a signal handler, for as long as the loop is open. */
void inbox_ring(Inbox *inbox);

/* The rest is for the loop. inbox_open returns 0 or a libuv error. */
int inbox_open(uv_loop_t *uv, Inbox **result);
void inbox_close(Inbox *inbox);
void inbox_deliver(Inbox *inbox);

/* Looks out for a letter, as in lookout.h. */
bool inbox_watch(Inbox *inbox, Nanoseconds latest);

/* Whether the inbox alone keeps libuv's loop running. At first it does not. */
void inbox_keep_alive(Inbox *inbox, bool keep);

#endif
