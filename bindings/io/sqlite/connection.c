#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/platform/thread.h"
#include "runtime/scheduler/wait.h"

static void deliver_answer(Message *message) {
  Request *request = CONTAINER_OF(message, Request, answer);
  request->state = REQUEST_ANSWERED;
  wait_wake_all(&request->waiter, 0);
  request_release(request);
}

Request *request_new(Connection *connection, RequestKind kind, const char *text) {
  size_t size = strlen(text) + 1;
  Request *request = calloc(1, sizeof *request + size);
  if (request == NULL) return NULL;
  request->connection = connection;
  request->kind = kind;
  request->answer.deliver = deliver_answer;
  atomic_init(&request->references, 1);
  list_init(&request->waiter);
  list_init(&request->link);
  memcpy(request->text, text, size);
  return request;
}

void request_release(Request *request) {
  if (request == NULL || atomic_fetch_sub(&request->references, 1) > 1) return;
  sql_values_free(&request->values);
  sql_values_free(&request->rows);
  free(request->message);
  free(request);
}

static void destroy(Connection *connection) {
  inbox_release(connection->inbox);
  pthread_cond_destroy(&connection->changed);
  pthread_mutex_destroy(&connection->mutex);
  free(connection);
}

static void drop_reference(Connection *connection) {
  if (atomic_fetch_sub(&connection->references, 1) == 1) destroy(connection);
}

/* The thread. */

/* Waits for a request and marks it as running. NULL when the connection is to close. */
static Request *take_request(Connection *connection) {
  pthread_mutex_lock(&connection->mutex);
  while (list_is_empty(&connection->queue) && !connection->is_stopping)
    pthread_cond_wait(&connection->changed, &connection->mutex);
  Request *request = NULL;
  if (!list_is_empty(&connection->queue)) {
    request = CONTAINER_OF(connection->queue.next, Request, link);
    list_remove(&request->link);
  }
  connection->running = request;
  pthread_mutex_unlock(&connection->mutex);
  return request;
}

static void answer(Connection *connection, Request *request) {
  pthread_mutex_lock(&connection->mutex);
  connection->running = NULL;
  pthread_mutex_unlock(&connection->mutex);
  if (!inbox_post(connection->inbox, &request->answer)) request_release(request);
}

static void deliver_farewell(Message *message) {
  Connection *connection = CONTAINER_OF(message, Connection, farewell);
  connection->is_closed = true;
  wait_wake_all(&connection->closers, 0);
  drop_reference(connection);
}

static void *serve(void *argument) {
  Connection *connection = argument;
  for (Request *request; (request = take_request(connection)) != NULL;) {
    request_serve(connection, request);
    answer(connection, request);
  }
  connection->sqlite.sqlite3_close(connection->database);

  pthread_mutex_lock(&connection->mutex);
  connection->has_stopped = true;
  pthread_cond_broadcast(&connection->changed);
  pthread_mutex_unlock(&connection->mutex);

  if (!inbox_post(connection->inbox, &connection->farewell)) drop_reference(connection);
  return NULL;
}

/* The loop's side. */

int connection_start(const Sqlite *sqlite, Inbox *inbox, Nanoseconds busy_timeout,
                     Connection **result) {
  Connection *connection = malloc(sizeof *connection);
  if (connection == NULL) return ENOMEM;
  *connection = (Connection){.sqlite = *sqlite,
                             .inbox = inbox_retain(inbox),
                             .references = 2,
                             .farewell.deliver = deliver_farewell,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER,
                             .busy_timeout = busy_timeout};
  list_init(&connection->closers);
  list_init(&connection->queue);
  pthread_t thread;
  int error = thread_start(&thread, serve, connection);
  if (error != 0) {
    destroy(connection);
    return error;
  }
  pthread_detach(thread);
  *result = connection;
  return 0;
}

void connection_send(Request *request) {
  Connection *connection = request->connection;
  request->state = REQUEST_SENT;
  atomic_fetch_add(&request->references, 1);
  pthread_mutex_lock(&connection->mutex);
  list_append(&connection->queue, &request->link);
  pthread_mutex_unlock(&connection->mutex);
  pthread_cond_signal(&connection->changed);
}

/* Under the mutex. sqlite3_interrupt reaches into long single steps, such as a sort, but is lost if
 * the statement has not quite started; the flag, which SQLite's handlers read, is never lost. */
static void interrupt_running(Connection *connection) {
  Request *request = connection->running;
  atomic_store(&request->is_cancelled, true);
  if (request->kind == REQUEST_EXECUTE || request->kind == REQUEST_QUERY)
    connection->sqlite.sqlite3_interrupt(connection->database);
}

void connection_cancel(Request *request) {
  if (request->state == REQUEST_UNSENT) list_remove(&request->link);
  if (request->state != REQUEST_SENT) return;
  Connection *connection = request->connection;
  pthread_mutex_lock(&connection->mutex);
  bool is_queued = !list_is_empty(&request->link);
  list_remove(&request->link);
  if (connection->running == request) interrupt_running(connection);
  pthread_mutex_unlock(&connection->mutex);
  if (!is_queued) return;
  request->state = REQUEST_UNSENT;
  atomic_fetch_sub(&request->references, 1);
}

void connection_stop(Connection *connection) {
  pthread_mutex_lock(&connection->mutex);
  connection->is_stopping = true;
  for (Link *link = connection->queue.next; link != &connection->queue; link = link->next)
    atomic_store(&CONTAINER_OF(link, Request, link)->is_cancelled, true);
  if (connection->running != NULL) interrupt_running(connection);
  pthread_mutex_unlock(&connection->mutex);
  pthread_cond_signal(&connection->changed);
}

static void block_until_stopped(Connection *connection, Nanoseconds patience) {
  Nanoseconds deadline = clock_real() + patience;
  struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};
  pthread_mutex_lock(&connection->mutex);
  int error = 0;
  while (!connection->has_stopped && error == 0)
    error =
        pthread_cond_clockwait(&connection->changed, &connection->mutex, CLOCK_MONOTONIC, &until);
  pthread_mutex_unlock(&connection->mutex);
}

void connection_release(Connection *connection, Nanoseconds patience) {
  connection_stop(connection);
  if (patience > 0) block_until_stopped(connection, patience);
  drop_reference(connection);
}
#endif
