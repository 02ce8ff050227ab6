#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/connection.h"

#include <errno.h>
#include <lauxlib.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/platform/thread.h"

void request_begin_loan(Request *request, int slot) {
  request->loan = slot;
  request->connection->loans++;
}

void request_end_loan(Request *request) {
  if (request->loan == 0) return;
  luaL_unref(loop_scratch(request->connection->loop), LUA_REGISTRYINDEX, request->loan);
  request->loan = 0;
  request->connection->loans--;
}

static void mark_answered(Operation *operation) {
  request_end_loan((Request *)operation);
  ((Request *)operation)->state = REQUEST_ANSWERED;
}

static void release_request(Operation *operation) {
  Request *request = (Request *)operation;
  sql_values_free(&request->values);
  sql_values_free(&request->rows);
  free(request->message);
}

Request *request_new(Connection *connection, RequestKind kind, const char *text) {
  static const OperationKind operation = {.completed = mark_answered, .release = release_request};
  size_t size = strlen(text) + 1;
  Request *request = operation_new(connection->loop, &operation, sizeof *request + size);
  if (request == NULL) return NULL;
  request->connection = connection;
  request->kind = kind;
  list_init(&request->link);
  memcpy(request->text, text, size);
  return request;
}

/* The thread. */

bool request_fail(Request *request, int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  free(request->message);
  if (vasprintf(&request->message, format, arguments) < 0) request->message = NULL;
  va_end(arguments);
  request->status = status;
  return false;
}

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
  operation_complete(&request->operation);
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

  operation_complete(&connection->operation);
  return NULL;
}

/* The loop's side. */

static void release_connection(Operation *operation) {
  Connection *connection = (Connection *)operation;
  pthread_cond_destroy(&connection->changed);
  pthread_mutex_destroy(&connection->mutex);
}

int connection_start(const Sqlite *sqlite, Loop *loop, Nanoseconds busy_timeout,
                     Connection **result) {
  static const OperationKind kind = {.release = release_connection};
  Connection *connection = operation_new(loop, &kind, sizeof *connection);
  if (connection == NULL) return ENOMEM;
  connection->sqlite = *sqlite;
  connection->loop = loop;
  connection->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  connection->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  connection->busy_timeout = busy_timeout;
  list_init(&connection->queue);
  pthread_t thread;
  int error = thread_start(&thread, serve, connection);
  if (error != 0) {
    operation_release(&connection->operation);
    return error;
  }
  pthread_detach(thread);
  operation_start(&connection->operation); /* the thread cannot end before connection_stop */
  *result = connection;
  return 0;
}

void connection_send(Request *request) {
  Connection *connection = request->connection;
  request->state = REQUEST_SENT;
  operation_start(&request->operation);
  pthread_mutex_lock(&connection->mutex);
  list_append(&connection->queue, &request->link);
  pthread_mutex_unlock(&connection->mutex);
  pthread_cond_signal(&connection->changed);
}

/* Under the mutex. sqlite3_interrupt reaches into long single steps, such as a sort, but is lost if
 * the statement has not quite started; the flag, which SQLite's handlers read, is never lost. */
static void interrupt_running(Connection *connection) {
  Request *request = connection->running;
  atomic_store(&request->operation.is_cancelled, true);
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
  operation_take_back(&request->operation);
}

void connection_stop(Connection *connection) {
  pthread_mutex_lock(&connection->mutex);
  connection->is_stopping = true;
  for (Link *link = connection->queue.next; link != &connection->queue; link = link->next)
    atomic_store(&CONTAINER_OF(link, Request, link)->operation.is_cancelled, true);
  if (connection->running != NULL) interrupt_running(connection);
  pthread_mutex_unlock(&connection->mutex);
  pthread_cond_signal(&connection->changed);
}

static void block_until_stopped(Connection *connection, Nanoseconds timeout) {
  Nanoseconds deadline = clock_real() + timeout;
  struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};
  pthread_mutex_lock(&connection->mutex);
  int error = 0;
  while (!connection->has_stopped && error == 0)
    error =
        pthread_cond_clockwait(&connection->changed, &connection->mutex, CLOCK_MONOTONIC, &until);
  while (!connection->has_stopped && connection->loans > 0)
    pthread_cond_wait(&connection->changed, &connection->mutex);
  pthread_mutex_unlock(&connection->mutex);
}

void connection_release(Connection *connection, Nanoseconds timeout) {
  connection_stop(connection);
  if (timeout > 0 || connection->loans > 0) block_until_stopped(connection, timeout);
  operation_release(&connection->operation);
}
#endif
