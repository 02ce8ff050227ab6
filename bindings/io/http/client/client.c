/* "native.http_client": a transfer as lull/http_exchange.lua drives it. A failure's message is only
 * the reason, without the URL. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_CURL
#include <sys/stat.h>
#include <time.h>

#include "bindings/core/arguments.h"
#include "bindings/io/http/client/request.h"
#include "bindings/io/http/client/streams.h"
#include "runtime/base/traceback.h"

/* How long connecting may take on a real clock, unless the caller says. */
#define DEFAULT_CONNECT_TIMEOUT (300 * SECOND)

/* Once the whole response has come, the rest of the request's body is given up if none of it leaves
 * for this long. */
#define UPLOAD_PATIENCE SECOND

/* Its user value is the request's body. */
typedef struct TransferObject {
  const ObjectType *type;
  Transfer *transfer; /* NULL once closed */
  Nanoseconds connect_deadline;
  Bytes decoded;
  curl_off_t uploaded; /* when it last began to wait with UPLOAD_PATIENCE */
} TransferObject;

static const ObjectType transfer_type;

static TransferObject *check_open(lua_State *L) {
  TransferObject *object = object_check(L, 1, &transfer_type);
  if (object->transfer == NULL) raise_misuse(L, "lull.http: the transfer is closed");
  return object;
}

static int push_failure(lua_State *L, const Transfer *transfer) {
  return io_error_push_as(L, transfer->code, "%s", transfer->reason);
}

static Span fields_of(const Transfer *transfer) {
  return (Span){transfer->fields.data, transfer->fields.size};
}

/* Up to the head. Both waits give false, the host and the port if the host must be looked up first.
 */

static int wait_for_start(lua_State *L, Task *task, const WaitKind *kind) {
  TransferObject *object = check_open(L);
  Transfer *transfer = object->transfer;
  if (!transfer->is_sent && loop_now(task->loop) >= object->connect_deadline)
    transfer_fail(transfer, "ETIMEDOUT", "timed out while connecting");
  if (transfer->is_over && transfer->needs_lookup) {
    lua_pushboolean(L, false);
    lua_pushstring(L, transfer->url.host);
    lua_pushstring(L, transfer->url.port);
    return 3;
  }
  if (transfer_has_failed(transfer)) return push_failure(L, transfer);
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (!transfer->is_sent) wait_until(L, task, object->connect_deadline);
  return wait_on(L, task, &transfer->waiters, kind, object);
}

static int continue_connection(lua_State *L, Task *task) {
  static const WaitKind kind = {"an HTTP connection", SOURCE_PEER, .finish = continue_connection};
  if (!check_open(L)->transfer->is_sent) return wait_for_start(L, task, &kind);
  lua_pushboolean(L, true);
  return 1;
}

static int transfer_connection(lua_State *L) { return continue_connection(L, wait_enter(L)); }

static int push_head(lua_State *L, const Transfer *transfer) {
  lua_createtable(L, 0, 4);
  field_set_integer(L, "status", transfer->status);
  fields_push(L, fields_of(transfer));
  lua_setfield(L, -2, "headers");
  Span lines = fields_of(transfer);
  for (Field field; transfer->status / 100 == 3 && fields_next(&lines, &field);) {
    if (!span_is(field.name, "location") || field.value.size == 0) continue;
    lua_pushlstring(L, field.value.data, field.value.size);
    return 2;
  }
  return 1;
}

static int continue_head(lua_State *L, Task *task) {
  static const WaitKind kind = {"an HTTP response", SOURCE_PEER, .hands_over = true,
                                .finish = continue_head};
  const Transfer *transfer = check_open(L)->transfer;
  return transfer->has_head ? push_head(L, transfer) : wait_for_start(L, task, &kind);
}

/* Gives the response without its body, and the first location of a 3xx. Like `body`, it is not
 * cancelled unless it has to wait, so that a response which has come is not lost. */
static int transfer_head(lua_State *L) { return continue_head(L, wait_check(L)); }

/* The body */

/* Takes `max_body` and `decompress` from the stack. A body that is known to be too large is refused
 * before it has come. */
static bool open_body(lua_State *L, Transfer *transfer) {
  Download *download = &transfer->download;
  download->limit = (uint64_t)argument_integer(L, 2, 0, LUA_MAXINTEGER);
  bool decodes = lua_toboolean(L, 3) && download->length != 0;
  int error = decodes ? decoder_open(L, &download->decoder, fields_of(transfer)) : 0;
  if (error == UV_EPROTO)
    transfer_fail(transfer, "EPROTO", "the body has more than %d content codings", MOST_CODINGS);
  else if (error < 0)
    transfer_fail_with(transfer, error);
  if (error < 0) return false;
  uint64_t least = download->length != UNKNOWN_LENGTH ? download->length : download->received;
  return download->decoder.count > 0 || transfer_check_size(transfer, least);
}

/* Returns as transfer_read does, but never a count. */
static int decode_some(TransferObject *object) {
  Bytes *decoded = &object->decoded;
  for (;;) {
    if (!bytes_reserve(decoded, STREAM_CHUNK)) {
      transfer_fail_with(object->transfer, UV_ENOMEM);
      return UV_EPROTO;
    }
    ssize_t count = transfer_read(object->transfer, decoded->data + decoded->size, STREAM_CHUNK);
    if (count <= 0) return (int)count;
    decoded->size += (size_t)count;
  }
}

/* A server may answer first and read on, so the upload continues for as long as it does. */
static bool awaits_upload(lua_State *L, Task *task, TransferObject *object) {
  const HttpExchange *exchange = &object->transfer->exchange;
  if (object->transfer->is_over) return false;
  curl_off_t uploaded = 0;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_SIZE_UPLOAD_T, &uploaded);
  if (task->outcome == OUTCOME_DEADLINE && uploaded == object->uploaded) return false;
  if (task_is_cancelled(task)) return false;
  object->uploaded = uploaded;
  wait_until(L, task, loop_deadline(task->loop, UPLOAD_PATIENCE));
  return true;
}

static int continue_body(lua_State *L, Task *task) {
  static const WaitKind kind = {"an HTTP response", SOURCE_PEER, .hands_over = true,
                                .finish = continue_body};
  TransferObject *object = check_open(L);
  Transfer *transfer = object->transfer;
  bool is_plain = transfer->download.keeps_all;
  int status = transfer_is_answered(transfer) ? UV_EOF : UV_EAGAIN;
  if (!is_plain) status = decode_some(object);
  if (transfer_has_failed(transfer)) return push_failure(L, transfer);
  if (status == UV_EOF && !awaits_upload(L, task, object)) {
    const Bytes *body = is_plain ? &transfer->download.input : &object->decoded;
    lua_pushlstring(L, body->data, body->size);
    return 1;
  }
  if (task_is_cancelled(task)) wait_raise_cancellation(L, task);
  if (status == 0) return wait_for_turn(L, task, &kind, object);
  return wait_on(L, task, &transfer->waiters, &kind, object);
}

/* body(max_body, decompress) gives all of it. */
static int transfer_body(lua_State *L) {
  Task *task = wait_check(L);
  TransferObject *object = check_open(L);
  Transfer *transfer = object->transfer;
  if (!open_body(L, transfer)) return push_failure(L, transfer);
  transfer->download.keeps_all = transfer->download.decoder.count == 0;
  if (transfer->paused != 0) exchange_touch(&transfer->exchange);
  object->uploaded = -1;
  return continue_body(L, task);
}

/* reader(max_body, decompress, name) gives it as a Stream, which keeps the transfer going. */
static int transfer_reader(lua_State *L) {
  lua_settop(L, 4);
  Stream *stream = stream_new(L, SOURCE_PEER);
  Transfer *transfer = check_open(L)->transfer;
  if (!open_body(L, transfer)) return push_failure(L, transfer);
  download_attach(transfer, stream);
  return 1;
}

/* A body that is written */

/* writer(name) gives the Stream for it. */
static int transfer_writer(lua_State *L) {
  lua_settop(L, 2);
  Stream *stream = stream_new(L, SOURCE_PEER);
  upload_attach(check_open(L)->transfer, stream);
  return 1;
}

static int transfer_finish(lua_State *L) {
  upload_finish(check_open(L)->transfer);
  return 0;
}

/* abort(reason, code) fails the transfer and drops its connection, unless it is over. Gives whether
 * it did. */
static int transfer_abort(lua_State *L) {
  Transfer *transfer = check_open(L)->transfer;
  bool acts = !transfer->is_over && !transfer_has_failed(transfer);
  if (acts) transfer_fail(transfer, luaL_checkstring(L, 3), "%s", luaL_checkstring(L, 2));
  transfer_stop(transfer);
  lua_pushboolean(L, acts);
  return 1;
}

static int continue_ending(lua_State *L, Task *task) {
  static const WaitKind kind = {"an HTTP request to end", SOURCE_PEER, .finish = continue_ending};
  TransferObject *object = check_open(L);
  if (object->transfer->is_over) return 0;
  return wait_on(L, task, &object->transfer->waiters, &kind, object);
}

static int transfer_ending(lua_State *L) { return continue_ending(L, wait_enter(L)); }

/* The object */

static int transfer_close(lua_State *L) {
  TransferObject *object = object_check(L, 1, &transfer_type);
  Transfer *transfer = object->transfer;
  if (transfer == NULL) return 0;
  object->transfer = NULL;
  bytes_clear(&object->decoded);
  wait_wake_all(&transfer->waiters, 0);
  if (transfer->download.transport.stream == NULL) transfer_stop(transfer);
  transfer_release(transfer);
  return 0;
}

static const luaL_Reg methods[] = {{"connection", transfer_connection},
                                   {"head", transfer_head},
                                   {"body", transfer_body},
                                   {"reader", transfer_reader},
                                   {"writer", transfer_writer},
                                   {"finish", transfer_finish},
                                   {"abort", transfer_abort},
                                   {"ending", transfer_ending},
                                   {"close", transfer_close},
                                   {NULL, NULL}};
static const luaL_Reg metamethods[] = {
    {"__close", transfer_close}, {"__gc", transfer_close}, {NULL, NULL}};
static const ObjectType transfer_type = {
    .name = "lull.http.Transfer", .methods = methods, .metamethods = metamethods};

/* A virtual clock would jump to a deadline that the caller never asked for. The default is in
 * whole seconds, so that a run of requests does not set the system's timer anew for each. */
static Nanoseconds connect_deadline(lua_State *L, Loop *loop) {
  if (!lua_isnil(L, REQUEST_CONNECT_TIMEOUT))
    return loop_deadline(loop, argument_duration(L, REQUEST_CONNECT_TIMEOUT));
  if (loop_clock(loop)->is_virtual) return NEVER;
  return loop_deadline(loop, DEFAULT_CONNECT_TIMEOUT) / SECOND * SECOND;
}

/* Takes the stack of request.h, and gives a transfer. */
static int client_start(lua_State *L) {
  Task *task = wait_enter(L);
  lua_settop(L, REQUEST_TOP);
  int error = 0;
  Engine *engine = engine_of(L, task->loop, &error);
  TransferObject *object = object_new(L, &transfer_type, sizeof *object, 1);
  if (engine == NULL) return io_error_push(L, error, "libcurl");
  lua_pushvalue(L, REQUEST_BODY);
  lua_setiuservalue(L, -2, 1);
  Transfer *transfer = object->transfer = transfer_new(engine);
  if (transfer == NULL) return io_error_push(L, UV_ENOMEM, "libcurl");
  object->connect_deadline = connect_deadline(L, task->loop);
  request_prepare(L, transfer);
  if (!transfer_has_failed(transfer)) exchange_start(&transfer->exchange);
  return 1;
}

/* URLs, files and headers */

typedef struct UrlObject {
  const ObjectType *type;
  const Curl *curl;
  Url url;
} UrlObject;

static int url_collect(lua_State *L) {
  UrlObject *object = lua_touserdata(L, 1);
  url_free(object->curl, &object->url);
  return 0;
}

/* resolve(base or nil, reference) gives the URL and its origin, or nil, the reason and a code
 * unless that is EINVAL. */
static int client_resolve(lua_State *L) {
  static const luaL_Reg url_metamethods[] = {{"__gc", url_collect}, {NULL, NULL}};
  static const ObjectType url_type = {.name = "lull.http.Url", .metamethods = url_metamethods};
  const char *base = lua_isnil(L, 1) ? NULL : argument_text(L, 1);
  const char *reference = argument_text(L, 2);
  int error = curl_prepare(L);
  if (error < 0) return io_error_push(L, error, "libcurl");
  const Curl *curl = curl_load(L);
  UrlObject *object = object_new(L, &url_type, sizeof *object, 0); /* in case of an error */
  object->curl = curl;
  Url *url = &object->url;
  const char *fault = url_parse(curl, url, base, reference, 0);
  if (fault == NULL) fault = url_spell_out(curl, url);
  lua_pushstring(L, fault == NULL ? url->text : NULL);
  if (fault == NULL)
    lua_pushfstring(L, "%s://%s:%s", url->scheme, url->host, url->port);
  else
    lua_pushstring(L, fault);
  url_free(curl, url);
  return 2;
}

/* version(path) gives a string that is the same until the file changes; or nothing, if it changed
 * so lately that the file system's clock might not tell a further change. */
static int client_version(lua_State *L) {
  struct stat status;
  if (stat(argument_text(L, 1), &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  struct timespec now, changed = status.st_ctim;
  if (timespec_get(&now, TIME_UTC) == 0) return 0;
  Nanoseconds age = (now.tv_sec - changed.tv_sec) * SECOND + now.tv_nsec - changed.tv_nsec;
  if (age < (changed.tv_nsec == 0 ? 2 * SECOND : 50 * MILLISECOND)) return 0;
  int64_t version[] = {(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_size,
                       changed.tv_sec, changed.tv_nsec};
  lua_pushlstring(L, (const char *)version, sizeof version);
  return 1;
}

static void ignore_field(lua_State *L, const Field *field, void *context) {
  (void)L, (void)field, (void)context;
}

/* Why a table of headers cannot be sent, or nothing. */
static int client_fault_in_headers(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  return fields_visit(L, 1, ignore_field, NULL) != NULL;
}

int open_http_client(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", client_start},
                                       {"resolve", client_resolve},
                                       {"fault_in_headers", client_fault_in_headers},
                                       {"version", client_version},
                                       {"jar", jar_new},
                                       {NULL, NULL}};
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

#else

int open_http_client(lua_State *L) {
  library_left_out(L, "the HTTP client", "libcurl4-openssl-dev");
}

#endif
