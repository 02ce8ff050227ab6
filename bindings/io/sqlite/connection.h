/* A connection to SQLite: a thread that answers requests in the order they were submitted. It knows
 * nothing of Lua, and may outlive the loop. Unless it says otherwise, a function here is for the
 * loop's thread. */
#ifndef LULL_BINDINGS_IO_SQLITE_CONNECTION_H
#define LULL_BINDINGS_IO_SQLITE_CONNECTION_H

#include <pthread.h>
#include <sqlite3.h>

#include "bindings/core/library.h"
#include "bindings/io/sqlite/sql_values.h"
#include "runtime/work/operation.h"

/* clang-format off */
#define SQLITE_FUNCTIONS(X)                                                                        \
  X(sqlite3_open_v2) X(sqlite3_close) X(sqlite3_busy_handler) X(sqlite3_progress_handler)          \
  X(sqlite3_interrupt) X(sqlite3_errmsg) X(sqlite3_errstr) X(sqlite3_extended_errcode)             \
  X(sqlite3_busy_timeout) X(sqlite3_get_autocommit) X(sqlite3_changes64)                           \
  X(sqlite3_stmt_readonly)   X(sqlite3_exec) X(sqlite3_prepare_v2) X(sqlite3_step)                 \
  X(sqlite3_finalize) X(sqlite3_bind_parameter_count) X(sqlite3_bind_int64) X(sqlite3_bind_double) \
  X(sqlite3_bind_text64) X(sqlite3_bind_blob64) X(sqlite3_column_count) X(sqlite3_column_name)     \
  X(sqlite3_column_type) X(sqlite3_column_int64) X(sqlite3_column_double) X(sqlite3_column_text)   \
  X(sqlite3_column_blob) X(sqlite3_column_bytes) X(sqlite3_bind_parameter_name)                    \
  X(sqlite3_bind_parameter_index) X(sqlite3_vfs_find)
/* clang-format on */

typedef struct Sqlite {
  SQLITE_FUNCTIONS(LIBRARY_POINTER)
} Sqlite;

typedef enum RequestKind {
  REQUEST_OPEN,
  REQUEST_EXECUTE,
  REQUEST_QUERY,
  REQUEST_BEGIN,
  REQUEST_COMMIT,
  REQUEST_ROLLBACK /* does nothing unless the transaction at its level is still open */
} RequestKind;

typedef enum RequestState { REQUEST_UNSENT, REQUEST_SENT, REQUEST_ANSWERED } RequestState;

/* Beside SQLite's own result codes: the text and the values of a request do not go together. */
enum { STATUS_MISUSE = -1 };

typedef struct Connection Connection;

typedef struct Request {
  Operation operation;

  /* The loop's. */
  Connection *connection; /* valid until the request is answered */
  RequestState state;
  struct Transaction *opens; /* of REQUEST_BEGIN */
  int loan;                  /* the registry slot that keeps its lent values alive, or 0 */
  bool wants_lists;          /* of REQUEST_QUERY: its rows are not to be keyed by column */

  /* Shared. */
  Link link; /* unsent, the sender's to use; sent, in the queue and under the mutex */

  /* The thread's while the request is sent. */
  RequestKind kind;
  int level; /* of the transaction that it begins or ends: 1 for the outermost */
  int value_count;
  bool has_names; /* each value follows the name of its parameter */
  SqlValues values;
  int status, system_error;
  char *message; /* NULL on success, and where there was no memory for it */
  int64_t changes;
  int column_count;
  SqlValues rows; /* the names of the columns, then each row */
  char text[];    /* SQL, or a path */
} Request;

struct Connection {
  Operation operation; /* completes when the thread has closed the database */
  Sqlite sqlite;
  Loop *loop; /* for the loop's thread alone */
  int loans;  /* likewise: the requests that have one */

  pthread_mutex_t mutex; /* guards this paragraph */
  pthread_cond_t changed;
  List queue;
  Request *running; /* the thread alone writes it */
  bool is_stopping, has_stopped;

  /* The thread's. */
  sqlite3 *database;
  int depth; /* transactions that it has begun and not ended */
  Nanoseconds busy_timeout;
  Nanoseconds busy_time; /* how long the present statement has waited for locks */
  bool gave_up;          /* on one of them */
};

/* NULL if memory ran out. */
Request *request_new(Connection *connection, RequestKind kind, const char *text);

/* A loan ends by itself when the request is answered. Ending it is harmless if there is none. */
void request_begin_loan(Request *request, int slot);
void request_end_loan(Request *request);

/* On the connection's thread: records a failure, and returns false. */
__attribute__((format(printf, 3, 4))) bool request_fail(Request *request, int status,
                                                        const char *format, ...);

/* Starts the thread. Returns 0 or an errno value. */
int connection_start(const Sqlite *sqlite, Loop *loop, Nanoseconds busy_timeout,
                     Connection **result);

/* Not after connection_stop. The answer wakes the request's waiters. */
void connection_send(Request *request);

/* Takes back a request that has not started, which is then unsent again, or interrupts it. */
void connection_cancel(Request *request);

/* Interrupts every request; the thread answers them, closes the database, and ends. */
void connection_stop(Connection *connection);

/* Stops the connection and gives it up, first blocking for at most `timeout` until it has closed.
 * While it may read lent values, there is no such limit. */
void connection_release(Connection *connection, Nanoseconds timeout);

/* On the connection's thread: does what the request asks. In statement.c. */
void request_serve(Connection *connection, Request *request);

#endif
