/* One request and its response. lull/http_client.lua follows redirects. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_CURL
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/io/http/fields.h"
#include "bindings/io/http/url.h"
#include "bindings/io/io_error.h"
#include "runtime/base/bytes.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

/* Of all the heads of one response, with its trailers. */
#define MAX_HEADER ((size_t)256 * 1024)

/* The body of a redirect that is followed is not what `max_body` is about. */
#define MAX_REDIRECT_BODY ((size_t)1024 * 1024)

/* The stack of `request`. */
enum { NAME = 1, URL, METHOD, HEADERS, BODY, AUTHORITIES, MAX_BODY, FOLLOWS };

typedef enum Fault { FAULT_NONE, FAULT_MEMORY, FAULT_HEADER, FAULT_BODY, FAULT_REPEAT } Fault;

typedef struct Transfer {
  const ObjectType *type;
  Exchange exchange;
  Url url;
  struct curl_slist *request_fields;
  bool omits_body; /* the method is HEAD */
  bool follows;    /* a redirect will be followed */
  bool is_sent;    /* for a request that must not be repeated */
  size_t max_body;

  long status;
  bool has_head, is_redirect;
  size_t header_size;
  Bytes fields, body;
  Fault fault;      /* why a callback stopped libcurl */
  int socket_error; /* why no socket could be made */
  char message[CURL_ERROR_SIZE];
} Transfer;

static void transfer_release(Transfer *transfer) {
  Exchange *exchange = &transfer->exchange;
  exchange_stop(exchange);
  exchange->curl->curl_easy_cleanup(exchange->easy);
  exchange->easy = NULL;
  exchange->curl->curl_slist_free_all(transfer->request_fields);
  transfer->request_fields = NULL;
  url_free(exchange->curl, &transfer->url);
  bytes_clear(&transfer->fields);
  bytes_clear(&transfer->body);
}

static const ObjectType transfer_type;

static int transfer_collect(lua_State *L) {
  transfer_release(object_check(L, 1, &transfer_type));
  return 0;
}

static const luaL_Reg transfer_metamethods[] = {{"__gc", transfer_collect}, {NULL, NULL}};
static const ObjectType transfer_type = {.name = "lull.http.Transfer",
                                         .metamethods = transfer_metamethods};

/* Pushes a transfer, which frees what it holds even if an error is raised. */
static Transfer *transfer_push(lua_State *L) {
  const Curl *curl = curl_load(L);
  Transfer *transfer = object_new(L, &transfer_type, sizeof *transfer, 0);
  transfer->exchange.curl = curl;
  list_init(&transfer->exchange.waiters);
  return transfer;
}

/* The response */

static Fault keep(Bytes *bytes, Span text) {
  return bytes_append(bytes, text.data, text.size) ? FAULT_NONE : FAULT_MEMORY;
}

static size_t body_limit(const Transfer *transfer) {
  return transfer->is_redirect ? MAX_REDIRECT_BODY : transfer->max_body;
}

static bool is_redirect(long status) {
  return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

/* Refuses a body that is known to be too large before any of it has come. */
static Fault end_head(Transfer *transfer) {
  Exchange *exchange = &transfer->exchange;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE,
                                          &transfer->status);
  if (transfer->status < 200 && transfer->status != 101) {
    bytes_clear(&transfer->fields);
    return FAULT_NONE;
  }
  transfer->has_head = true;
  if (keep(&transfer->fields, SPAN("\n")) != FAULT_NONE) return FAULT_MEMORY;
  bool is_exact = !transfer->omits_body && transfer->status != 204 && transfer->status != 304;
  unsigned long long length = 0;
  Span lines = {transfer->fields.data, transfer->fields.size};
  for (Field field; fields_next(&lines, &field);) {
    if (span_is(field.name, "content-length") && field.value.size > 0)
      length = strtoull(field.value.data, NULL, 10);
    else if (span_is(field.name, "content-encoding") || span_is(field.name, "transfer-encoding"))
      is_exact = false;
    else if (span_is(field.name, "location") && field.value.size > 0)
      transfer->is_redirect = transfer->follows && is_redirect(transfer->status);
  }
  return is_exact && length > body_limit(transfer) ? FAULT_BODY : FAULT_NONE;
}

/* Keeps each field after a line feed, and a folded line after a space. The status line, whose
 * phrase may have a colon, leaves only an empty line. */
static Fault read_header_line(Transfer *transfer, Span line) {
  transfer->header_size += line.size;
  if (transfer->header_size > MAX_HEADER) return FAULT_HEADER;
  if (transfer->has_head) return FAULT_NONE;
  if (transfer->fields.size == 0) return keep(&transfer->fields, SPAN("\n"));
  if (line.data[0] == '\r' || line.data[0] == '\n') return end_head(transfer);
  bool is_folded = line.data[0] == ' ' || line.data[0] == '\t';
  Fault fault = keep(&transfer->fields, is_folded ? SPAN(" ") : SPAN("\n"));
  return fault != FAULT_NONE ? fault : keep(&transfer->fields, span_trim(line));
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
  (void)one;
  Transfer *transfer = context;
  if (size > 0) transfer->fault = read_header_line(transfer, (Span){data, size});
  return transfer->fault == FAULT_NONE ? size : CURL_WRITEFUNC_ERROR;
}

/* The bytes have been decompressed. */
static size_t on_body(char *data, size_t one, size_t size, void *context) {
  (void)one;
  Transfer *transfer = context;
  transfer->fault = transfer->body.size + size > body_limit(transfer)
                        ? FAULT_BODY
                        : keep(&transfer->body, (Span){data, size});
  return transfer->fault == FAULT_NONE ? size : CURL_WRITEFUNC_ERROR;
}

static int push_response(lua_State *L, const Transfer *transfer) {
  lua_createtable(L, 0, 4);
  field_set_integer(L, "status", transfer->status);
  fields_push(L, (Span){transfer->fields.data, transfer->fields.size});
  lua_setfield(L, -2, "headers");
  lua_pushlstring(L, transfer->body.data, transfer->body.size);
  lua_setfield(L, -2, "body");
  if (!transfer->is_redirect) return 1;
  Span lines = {transfer->fields.data, transfer->fields.size};
  Field field;
  while (fields_next(&lines, &field))
    if (span_is(field.name, "location") && field.value.size > 0) break;
  lua_pushlstring(L, field.value.data, field.value.size);
  return 2;
}

/* Failures */

static int system_error(const Transfer *transfer, int otherwise) {
  const Exchange *exchange = &transfer->exchange;
  long error = 0;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_OS_ERRNO, &error);
  if (error == 0) error = transfer->socket_error;
  return error != 0 ? uv_translate_sys_error((int)error) : otherwise;
}

static const char *code_of(CURLcode result) {
  switch (result) {
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_RESOLVE_PROXY: return "EAI_NONAME";
  case CURLE_OPERATION_TIMEDOUT: return "ETIMEDOUT";
  case CURLE_GOT_NOTHING:
  case CURLE_PARTIAL_FILE: return "EOF";
  case CURLE_PEER_FAILED_VERIFICATION: return IO_ERROR_CERTIFICATE;
  case CURLE_SSL_CONNECT_ERROR:
  case CURLE_SSL_CACERT_BADFILE: return IO_ERROR_TLS;
  case CURLE_URL_MALFORMAT: return "EINVAL";
  case CURLE_OUT_OF_MEMORY: return "ENOMEM";
  default: return "EPROTO";
  }
}

static int push_failure(lua_State *L, const Transfer *transfer) {
  const char *name = lua_tostring(L, NAME), *authorities = lua_tostring(L, AUTHORITIES);
  CURLcode result =
      transfer->fault == FAULT_MEMORY ? CURLE_OUT_OF_MEMORY : transfer->exchange.result;
  if (transfer->fault == FAULT_HEADER)
    return io_error_push_as(L, "EMSGSIZE", "%s: the headers are larger than %I bytes", name,
                            (lua_Integer)MAX_HEADER);
  if (transfer->fault == FAULT_BODY)
    return io_error_push_as(L, "EMSGSIZE", "%s: the body is larger than %s (%I bytes)", name,
                            transfer->is_redirect ? "a redirect's may be" : "max_body",
                            (lua_Integer)body_limit(transfer));
  /* libcurl takes a head that is cut short at the end of a line for a whole response. */
  if (transfer->fault == FAULT_REPEAT || result == CURLE_OK)
    return io_error_push_as(L, "EOF", "%s: the connection ended before a response came", name);
  if (result == CURLE_SSL_CACERT_BADFILE && authorities != NULL && access(authorities, R_OK) != 0)
    return io_error_push(L, -errno, "%s", authorities);
  int error = 0;
  if (result == CURLE_COULDNT_CONNECT) error = system_error(transfer, UV_ECONNREFUSED);
  if (result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR) error = system_error(transfer, 0);
  if (error != 0) return io_error_push(L, error, "%s", name);
  bool is_explained = transfer->message[0] != '\0' && result != CURLE_OUT_OF_MEMORY;
  return io_error_push_as(L, code_of(result), "%s: %s", name,
                          is_explained ? transfer->message
                                       : transfer->exchange.curl->curl_easy_strerror(result));
}

/* The request */

/* libcurl's own sockets would be inherited by child processes. */
static curl_socket_t on_socket_wanted(void *context, curlsocktype purpose,
                                      struct curl_sockaddr *address) {
  (void)purpose;
  int descriptor = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  if (descriptor < 0) ((Transfer *)context)->socket_error = errno;
  return descriptor < 0 ? CURL_SOCKET_BAD : descriptor;
}

static void check(lua_State *L, const Transfer *transfer, CURLcode code) {
  if (code == CURLE_OUT_OF_MEMORY) raise_out_of_memory(L);
  if (code != CURLE_OK)
    raise_misuse(L, "lull.http: %s", transfer->exchange.curl->curl_easy_strerror(code));
}

#define SET(option, value)                                                                         \
  check(L, transfer,                                                                               \
        transfer->exchange.curl->curl_easy_setopt(transfer->exchange.easy, option, value))

static void add_line(lua_State *L, Transfer *transfer, const char *line) {
  struct curl_slist *fields =
      transfer->exchange.curl->curl_slist_append(transfer->request_fields, line);
  if (fields == NULL) raise_out_of_memory(L);
  transfer->request_fields = fields;
}

/* To libcurl "name;" is an empty field, and "name:" leaves out one of its own. */
static void add_field(lua_State *L, const Field *field, void *transfer) {
  if (field_is_framing(field)) return;
  const char *format = span_trim(field->value).size > 0 ? "%s: %s" : "%s;";
  add_line(L, transfer, lua_pushfstring(L, format, field->name.data, field->value.data));
  lua_pop(L, 1);
}

static bool is_loopback(const char *host) {
  struct in_addr address;
  if (inet_pton(AF_INET, host, &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return span_is((Span){host, strlen(host)}, "localhost") || strcmp(host, "[::1]") == 0;
}

static void set_defaults(lua_State *L, Transfer *transfer) {
  SET(CURLOPT_CURLU, transfer->url.handle);
  SET(CURLOPT_PROTOCOLS_STR, "http,https");
  SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  SET(CURLOPT_ACCEPT_ENCODING, "");
  SET(CURLOPT_USERAGENT, "lull/" LULL_VERSION);
  SET(CURLOPT_NOSIGNAL, 1L);
  SET(CURLOPT_QUICK_EXIT, 1L); /* or cancelling would hold the loop until a name lookup ended */
  SET(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  SET(CURLOPT_ERRORBUFFER, transfer->message);
  SET(CURLOPT_OPENSOCKETFUNCTION, on_socket_wanted);
  SET(CURLOPT_OPENSOCKETDATA, transfer);
  SET(CURLOPT_HEADERFUNCTION, on_header);
  SET(CURLOPT_HEADERDATA, transfer);
  SET(CURLOPT_WRITEFUNCTION, on_body);
  SET(CURLOPT_WRITEDATA, transfer);
  if (is_loopback(transfer->url.host)) SET(CURLOPT_PROXY, ""); /* a proxy has its own */
}

/* The system's folder of authorities is read as needed, but its bundle would be parsed whole for
 * each connection, and on the loop. */
static void set_authorities(lua_State *L, Transfer *transfer, const char *file) {
  char *folder = NULL;
  Exchange *exchange = &transfer->exchange;
  check(L, transfer, exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_CAPATH, &folder));
  if (file != NULL || folder != NULL) SET(CURLOPT_CAINFO, file);
  if (file != NULL && folder != NULL) SET(CURLOPT_CAPATH, (char *)NULL);
}

/* When a reused connection ends without a response, libcurl sends the request again on a new one.
 * The server may have acted on the first. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's
static int on_sending_once(void *context, char *peer, char *self, int peer_port, int own_port) {
  (void)peer, (void)self, (void)peer_port, (void)own_port;
  Transfer *transfer = context;
  if (transfer->is_sent) transfer->fault = FAULT_REPEAT;
  transfer->is_sent = true;
  return transfer->fault == FAULT_NONE ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static bool is_idempotent(const char *method) {
  static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", NULL};
  const char *const *known = methods;
  while (*known != NULL && strcmp(*known, method) != 0) known++;
  return *known != NULL;
}

/* libcurl reads `body` in place: it is an argument, so it stays alive through the wait. */
static void set_method(lua_State *L, Transfer *transfer, const char *method, Span body) {
  transfer->omits_body = strcmp(method, "HEAD") == 0;
  SET(CURLOPT_CUSTOMREQUEST, method);
  if (!is_idempotent(method)) {
    SET(CURLOPT_PREREQFUNCTION, on_sending_once);
    SET(CURLOPT_PREREQDATA, transfer);
  }
  if (transfer->omits_body) {
    SET(CURLOPT_NOBODY, 1L);
  } else if (body.data != NULL) {
    SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    SET(CURLOPT_POSTFIELDS, body.data);
  }
}

static void set_fields(lua_State *L, Transfer *transfer, int index) {
  const char *fault = fields_visit(L, index, add_field, transfer);
  if (fault != NULL) raise_misuse(L, "%s", fault);
  add_line(L, transfer, "content-type:"); /* or libcurl would call every body a form */
  add_line(L, transfer, "expect:");       /* or it would wait before sending a large one */
  SET(CURLOPT_HTTPHEADER, transfer->request_fields);
}

static int finish_request(lua_State *L, Task *task) {
  Transfer *transfer = wait_subject(task);
  int count = transfer->exchange.result == CURLE_OK && transfer->has_head
                  ? push_response(L, transfer)
                  : push_failure(L, transfer);
  transfer_release(transfer);
  return count;
}

static void undo_request(Clause *clause) { transfer_release(clause->subject); }

static const WaitKind response_wait = {"an HTTP response", SOURCE_PEER, .hands_over = true,
                                       .finish = finish_request, .undo = undo_request};

/* Returns the response, and the location if it is a redirect to follow; or a failure that begins
 * with NAME. */
static int client_request(lua_State *L) {
  Task *task = wait_enter(L);
  lua_settop(L, FOLLOWS);
  Engine *engine = engine_of(L, task->loop);
  Transfer *transfer = transfer_push(L);
  const Curl *curl = transfer->exchange.curl;
  const char *name = argument_text(L, NAME);
  const char *fault = url_parse(curl, &transfer->url, NULL, argument_text(L, URL));
  if (fault != NULL) return io_error_push_as(L, "EINVAL", "%s: %s", name, fault);
  transfer->max_body = (size_t)argument_integer(L, MAX_BODY, 0, LUA_MAXINTEGER);
  transfer->follows = lua_toboolean(L, FOLLOWS);
  transfer->exchange.easy = curl->curl_easy_init();
  if (transfer->exchange.easy == NULL) raise_out_of_memory(L);
  Span body;
  body.data = lua_tolstring(L, BODY, &body.size);
  set_defaults(L, transfer);
  set_authorities(L, transfer, lua_tostring(L, AUTHORITIES));
  set_method(L, transfer, argument_text(L, METHOD), body);
  set_fields(L, transfer, HEADERS);
  if (!exchange_start(&transfer->exchange, engine)) raise_out_of_memory(L);
  return wait_on(L, task, &transfer->exchange.waiters, &response_wait, transfer);
}

/* resolve(base or nil, reference) gives the URL and its origin, or nil and the reason. */
static int client_resolve(lua_State *L) {
  const char *base = lua_isnil(L, 1) ? NULL : argument_text(L, 1);
  const char *reference = argument_text(L, 2);
  Transfer *transfer = transfer_push(L);
  Url *url = &transfer->url;
  const char *fault = url_parse(transfer->exchange.curl, url, base, reference);
  lua_pushstring(L, fault == NULL ? url->text : NULL);
  if (fault == NULL)
    lua_pushfstring(L, "%s://%s:%s", url->scheme, url->host, url->port);
  else
    lua_pushstring(L, fault);
  transfer_release(transfer);
  return 2;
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
  static const luaL_Reg functions[] = {{"request", client_request},
                                       {"resolve", client_resolve},
                                       {"fault_in_headers", client_fault_in_headers},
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
