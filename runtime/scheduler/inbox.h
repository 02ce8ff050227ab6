/* How other threads reach a loop. An inbox is counted, so it may outlive its loop. */
#ifndef LULL_RUNTIME_SCHEDULER_INBOX_H
#define LULL_RUNTIME_SCHEDULER_INBOX_H

#include <stdbool.h>
#include <uv.h>

#include "runtime/base/nanoseconds.h"

typedef struct Inbox Inbox;

/* `deliver` runs on the loop's thread, between batches or as the loop closes. Like any callback it
 * may wake and cancel tasks and free memory, and may not call Lua. */
typedef struct Message {
  struct Message *next;
  void (*deliver)(struct Message *message);
} Message;

/* From any thread. */
Inbox *inbox_retain(Inbox *inbox);
void inbox_release(Inbox *inbox);

/* From any thread. False once the loop has closed: the message is then still the caller's. */
bool inbox_post(Inbox *inbox, Message *message);

/* Whether a message awaits delivery. From any thread. */
bool inbox_has_messages(Inbox *inbox);

/* Ends the loop's sleep. Safe in a signal handler, for as long as the loop is open. */
void inbox_wake_loop(Inbox *inbox);

/* The rest is for the loop. inbox_open returns 0 or a libuv error. */
int inbox_open(uv_loop_t *uv, Inbox **result);
void inbox_close(Inbox *inbox);
void inbox_deliver(Inbox *inbox);

/* Polls for a message for a moment, as in spin_wait.h. Returns whether one has come. */
bool inbox_spin_wait(Inbox *inbox, Nanoseconds latest);

/* Whether the inbox alone keeps libuv's loop running. At first it does not. */
void inbox_keep_alive(Inbox *inbox, bool keep);

#endif
