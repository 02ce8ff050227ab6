/* One connection of an HTTP server. It answers one request at a time. This part receives requests
 * and sends whatever is in memory; body_stream.h has the bodies that are Streams.
 *
 * The functions that take `L` expect the connection at index 1. */
#ifndef LULL_BINDINGS_IO_HTTP_CONNECTION_H
#define LULL_BINDINGS_IO_HTTP_CONNECTION_H

#include "bindings/io/http/batch.h"
#include "bindings/io/http/gone.h"
#include "bindings/io/http/parser.h"
#include "bindings/io/http/response.h"
#include "bindings/io/net/listener.h"

/* A client earns another `idle` seconds by sending this much of a body. */
#define BODY_PROGRESS ((size_t)4096)

/* A response's body is sent a slice at a time, so a client that does not read costs a copy of one
 * slice at most. It has `idle` seconds to make room for each. */
#define BODY_SLICE ((size_t)64 * 1024)

typedef enum Phase {
  PHASE_RECEIVING,  /* a request; with `defers_body`, only its head */
  PHASE_BUFFERING,  /* the body that was deferred */
  PHASE_HANDLING,   /* no response has begun */
  PHASE_STREAMING,  /* the head has been sent, and the body is being written */
  PHASE_DISCARDING, /* the rest of a body that the handler left unread */
  PHASE_ENDING,     /* the last response is being sent */
  PHASE_LINGERING,
  PHASE_ENDED /* after a 101, the stream is left open for the next protocol */
} Phase;

/* The user values of a connection. */
enum {
  VALUE_STREAM = 1,
  VALUE_LISTENER,
  VALUE_HANDLER,
  VALUE_PEER,
  VALUE_METATABLE, /* of its requests */
  VALUE_GONE,
  VALUE_REQUEST_BODY,
  VALUE_RESPONSE_BODY, /* the Stream, or the string that `response.body` points into */
  VALUE_COUNT = VALUE_RESPONSE_BODY
};

typedef struct Connection {
  const ObjectType *type;
  Stream *stream;
  Listener *listener;
  Stream *request_body, *response_body; /* of a streamed body, until the response ends; or NULL */
  Phase phase;
  RequestLimits limits;
  Nanoseconds idle;
  Nanoseconds deadline;     /* 0 until the next wait sets it */
  Nanoseconds idle_since;   /* when that was */
  size_t mark;              /* the size of the request's body at the last progress */
  unsigned char requests;   /* how many have come, counted up to 2 */
  bool defers_body;         /* a request's head decides how its body is received */
  bool is_sending;          /* the deadline is for the output to leave */
  bool has_read;            /* since the task last suspended */
  bool has_waited;          /* for input, just before the last read */
  bool is_response_whole;   /* a streamed body has been ended properly */
  const char *length_fault; /* how a streamed body broke its `content-length`, or NULL */
  Clause closing;
  GoneWatch gone; /* its event is VALUE_GONE, once that has been asked for */
  Parser parser;
  Response response; /* its body is the part that the stream has not been given */
  Outgoing outgoing; /* its head, and a small body */
} Connection;

/* Makes the parser ready for the next request. */
void http_reset_parser(Connection *connection);

/* Gives the parser what has been read. */
void http_parse_input(Connection *connection);

/* Sends "100 Continue", if the client is waiting for that. */
void http_invite_body(Connection *connection);

/* Refuses a request of which no more will come, because reading it gave `status`. */
void http_refuse_unfinished(Connection *connection, int status);

/* Sends what is pending, and waits for the next request. Returns it to Lua, or nothing once the
 * connection has ended. In PHASE_BUFFERING the request is the table at index 2. */
int http_proceed(lua_State *L, Task *task);

/* Receives the deferred body of the request at index 2, and returns as http_proceed. */
int http_buffer_body(lua_State *L, Task *task);

/* Begins to send connection->response, whose body is the value at `body`, with the fields at
 * `fields` unless that is 0. Returns NULL, or why the fields cannot be sent. */
const char *http_respond(lua_State *L, Connection *connection, int body, int fields);

/* Answers with a line of plain text, and has the connection end after that. */
void http_refuse(lua_State *L, Connection *connection, int status, const char *reason);

/* Ends a response that has begun, and closes the streams of both bodies. A streamed body that is
 * not whole aborts the connection. */
void http_end_response(lua_State *L, Connection *connection);

/* Frees what the connection holds, after which it has ended. */
void http_release_connection(lua_State *L, Connection *connection);

#endif
