#include "bindings/core/arguments.h"

#ifdef LULL_HAVE_CURL
#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/un.h>

#include "bindings/io/http/client/request.h"
#include "bindings/io/http/client/streams.h"
#include "bindings/io/sim/bridge.h"
#include "bindings/io/sim/simulation.h"
#include "runtime/base/traceback.h"

/* Of the URL and the headers together. libcurl's own limit is a little higher. */
#define MAX_REQUEST_HEAD ((size_t)1000 * 1000)

/* Over HTTP/2 libcurl cannot send a head of 64 KiB, and 7.88 then waits for ever. This leaves room
 * for its own fields and a jar's cookies. */
#define MAX_HTTP2_HEAD ((size_t)48 * 1024)
#define HTTP2_LINE_OVERHEAD 12

/* A body up to this size leaves with the head, so no answer can come while it is being sent. */
#define SMALL_BODY ((size_t)4 * 1024)

static void check(lua_State *L, const Transfer *transfer, CURLcode code) {
  if (code == CURLE_OUT_OF_MEMORY) raise_out_of_memory(L);
  if (code != CURLE_OK)
    raise_misuse(L, "lull.http: %s", transfer->exchange.curl->curl_easy_strerror(code));
}

#define SET(option, value)                                                                         \
  check(L, transfer,                                                                               \
        transfer->exchange.curl->curl_easy_setopt(transfer->exchange.easy, option, value))

/* The headers */

typedef struct Head {
  Transfer *transfer;
  struct curl_slist *last; /* libcurl would walk the whole list to append */
  size_t size, line_count;
  bool chooses_coding;
} Head;

static void add_line(lua_State *L, Head *head, const char *line) {
  struct curl_slist *added = head->transfer->exchange.curl->curl_slist_append(NULL, line);
  if (added == NULL) raise_out_of_memory(L);
  *(head->last != NULL ? &head->last->next : &head->transfer->request_fields) = added;
  head->last = added;
  head->line_count++;
  head->size += strlen(line) + 2;
}

/* To libcurl "name;" is an empty field. A part of a compressed body could not be decoded. */
static void add_field(lua_State *L, const Field *field, void *context) {
  Head *head = context;
  Transfer *transfer = head->transfer;
  if (field_is_framing(field)) return;
  if (span_is(field->name, "accept-encoding") || span_is(field->name, "range"))
    head->chooses_coding = true;
  if (transfer->jar != NULL && span_is(field->name, "cookie")) { /* joins those of the jar */
    SET(CURLOPT_COOKIE, field->value.data);
    return;
  }
  const char *format = span_trim(field->value).size > 0 ? "%s: %s" : "%s;";
  add_line(L, head, lua_pushfstring(L, format, field->name.data, field->value.data));
  lua_pop(L, 1);
}

/* To libcurl "name:" leaves out one of its own. */
static void leave_out_false_fields(lua_State *L, Head *head) {
  for (lua_pushnil(L); lua_next(L, REQUEST_HEADERS); lua_pop(L, 1)) {
    if (lua_toboolean(L, -1) || lua_type(L, -2) != LUA_TSTRING) continue;
    Field field = {0};
    field.name.data = lua_tolstring(L, -2, &field.name.size);
    if (!span_is_token(field.name) || field_is_framing(&field)) continue;
    if (span_is(field.name, "accept-encoding")) head->chooses_coding = true;
    add_line(L, head, lua_pushfstring(L, "%s:", field.name.data));
    lua_pop(L, 1);
  }
}

static void set_fields(lua_State *L, Transfer *transfer) {
  Head head = {.transfer = transfer, .size = lua_rawlen(L, REQUEST_URL)};
  const char *fault = fields_visit(L, REQUEST_HEADERS, add_field, &head);
  if (fault != NULL) raise_misuse(L, "%s", fault);
  leave_out_false_fields(L, &head);
  if (!head.chooses_coding && lua_toboolean(L, REQUEST_DECOMPRESS))
    add_line(L, &head, decoder_accept_line);
  add_line(L, &head, "content-type:"); /* or libcurl would call every body a form */
  add_line(L, &head, "expect:");       /* or it would wait before sending a large one */
  SET(CURLOPT_HTTPHEADER, transfer->request_fields);
  if (head.size + head.line_count * HTTP2_LINE_OVERHEAD > MAX_HTTP2_HEAD)
    SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  if (head.size > MAX_REQUEST_HEAD)
    transfer_fail(transfer, "EMSGSIZE", "the request's URL and headers are larger than %zu bytes",
                  MAX_REQUEST_HEAD);
}

/* The method and the body */

static bool is_idempotent(const char *method) {
  static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", NULL};
  const char *const *known = methods;
  while (*known != NULL && strcmp(*known, method) != 0) known++;
  return *known != NULL;
}

static void set_upload(lua_State *L, Transfer *transfer) {
  curl_off_t length = luaL_optinteger(L, REQUEST_LENGTH, -1);
  transfer->upload.is_used = true;
  transfer->upload.length = length >= 0 ? (uint64_t)length : UNKNOWN_LENGTH;
  transfer->is_repeatable = false;
  SET(CURLOPT_UPLOAD, 1L);
  SET(CURLOPT_INFILESIZE_LARGE, length);
  SET(CURLOPT_READFUNCTION, upload_give);
  SET(CURLOPT_READDATA, transfer);
}

static void set_method(lua_State *L, Transfer *transfer) {
  const char *method = argument_text(L, REQUEST_METHOD);
  Span body;
  body.data = lua_tolstring(L, REQUEST_BODY, &body.size);
  transfer->omits_body = strcmp(method, "HEAD") == 0;
  transfer->is_repeatable = is_idempotent(method);
  SET(CURLOPT_CUSTOMREQUEST, method);
  if (transfer->omits_body) {
    SET(CURLOPT_NOBODY, 1L);
  } else if (body.data != NULL) {
    SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    SET(CURLOPT_POSTFIELDS, body.data);
  } else if (lua_toboolean(L, REQUEST_BODY)) {
    set_upload(L, transfer);
  }
  transfer->has_large_body = transfer->upload.is_used || body.size > SMALL_BODY;
  transfer->exchange.saves_unread = transfer->has_large_body && lua_isnil(L, REQUEST_TLS);
}

/* The way to the server */

static bool is_localhost(const char *host) {
  const char *last_dot = strrchr(host, '.'), *label = last_dot != NULL ? last_dot + 1 : host;
  return span_is((Span){label, strlen(label)}, "localhost") ||
         span_is((Span){host, strlen(host)}, "localhost.");
}

static bool is_loopback(const char *host) {
  struct in_addr ip4;
  if (inet_pton(AF_INET, host, &ip4) == 1) return ntohl(ip4.s_addr) >> 24 == 127;
  if (*host != '[') return is_localhost(host);
  char text[INET6_ADDRSTRLEN];
  (void)snprintf(text, sizeof text, "%.*s", (int)strcspn(host + 1, "]"), host + 1);
  struct in6_addr ip6;
  return inet_pton(AF_INET6, text, &ip6) == 1 &&
         (IN6_IS_ADDR_LOOPBACK(&ip6) || (IN6_IS_ADDR_V4MAPPED(&ip6) && ip6.s6_addr[12] == 127));
}

static bool is_set(const char *variable) {
  const char *value = getenv(variable);
  return value != NULL && *value != '\0';
}

static bool may_use_proxy(bool is_https) {
  return (is_https ? is_set("https_proxy") || is_set("HTTPS_PROXY") : is_set("http_proxy")) ||
         is_set("all_proxy") || is_set("ALL_PROXY");
}

/* Not an address, nor a name that libcurl would first turn into Punycode. */
static bool is_plain_name(const char *host) {
  for (const char *c = host; *c != '\0'; c++)
    if (*c == '[' || (unsigned char)*c > 127) return false;
  return inet_pton(AF_INET, host, &(struct in_addr){0}) != 1;
}

static int refuse_lookup(void *resolver, void *reserved, void *transfer) {
  (void)resolver, (void)reserved;
  ((Transfer *)transfer)->needs_lookup = true;
  return 1;
}

/* This is the only place where libcurl gets names. When it has neither a connection nor addresses,
 * the transfer ends with `needs_lookup`, and lull.net looks the host up for a second one. libcurl
 * keeps those addresses for a minute. Its own threads are left with proxies and Punycode. */
static void set_names(lua_State *L, Transfer *transfer) {
  const Url *url = &transfer->url;
  if (!lua_isnil(L, REQUEST_ADDRESSES)) {
    const char *entry =
        lua_pushfstring(L, "+%s:%s:%s", url->host, url->port, lua_tostring(L, REQUEST_ADDRESSES));
    transfer->addresses = transfer->exchange.curl->curl_slist_append(NULL, entry);
    if (transfer->addresses == NULL) raise_out_of_memory(L);
    lua_pop(L, 1);
    SET(CURLOPT_RESOLVE, transfer->addresses);
  } else if (is_plain_name(url->host) && !may_use_proxy(!lua_isnil(L, REQUEST_TLS))) {
    SET(CURLOPT_RESOLVER_START_FUNCTION, refuse_lookup);
    SET(CURLOPT_RESOLVER_START_DATA, transfer);
  }
}

/* When libcurl has no connection, the transfer ends as for a lookup, and lull.net connects for a
 * second one. To libcurl every server is behind a path, which keeps it from names and proxies. The
 * path is never opened, but only requests with the same one share a connection. */
static void set_simulated_route(lua_State *L, Transfer *transfer, const char *path) {
  char name[sizeof((struct sockaddr_un *)NULL)->sun_path];
  (void)snprintf(name, sizeof name, "%s %s", simulation_push_origin(L), path != NULL ? path : "");
  lua_pop(L, 1);
  SET(CURLOPT_UNIX_SOCKET_PATH, name);
  SET(CURLOPT_PROXY, "");
  SET(CURLOPT_MAXAGE_CONN, (long)INT_MAX); /* it counts real seconds */
  transfer->exchange.is_simulated = true;
  if (lua_isnil(L, REQUEST_ADDRESSES)) return;
  SET(CURLOPT_FRESH_CONNECT, 1L);
  transfer->exchange.bridge = bridge_new(lua_touserdata(L, REQUEST_ADDRESSES));
  if (transfer->exchange.bridge == NULL) raise_out_of_memory(L);
}

static void set_route(lua_State *L, Transfer *transfer) {
  const char *path = lua_tostring(L, REQUEST_UNIX);
  if (path != NULL && strlen(path) >= sizeof((struct sockaddr_un *)NULL)->sun_path)
    transfer_fail_with(transfer, UV_ENAMETOOLONG);
  else if (path != NULL)
    SET(CURLOPT_UNIX_SOCKET_PATH, path);
  if (loop_is_simulated(loop_find(L)))
    set_simulated_route(L, transfer, path);
  else if (path != NULL || is_loopback(transfer->url.host))
    SET(CURLOPT_PROXY, ""); /* a proxy has a loopback of its own */
  else
    set_names(L, transfer);
}

static void set_defaults(lua_State *L, Transfer *transfer) {
  SET(CURLOPT_CURLU, transfer->url.handle);
  SET(CURLOPT_PATH_AS_IS, 1L);
  SET(CURLOPT_PROTOCOLS_STR, "http,https");
  SET(CURLOPT_USERAGENT, "lull/" LULL_VERSION);
  SET(CURLOPT_NOSIGNAL, 1L);
  SET(CURLOPT_QUICK_EXIT, 1L); /* or cancelling would hold the loop until a name lookup ended */
  SET(CURLOPT_CONNECTTIMEOUT_MS, (long)INT_MAX); /* timeouts are on the loop's clock */
  SET(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

void request_prepare(lua_State *L, Transfer *transfer) {
  HttpExchange *exchange = &transfer->exchange;
  const char *url = argument_text(L, REQUEST_URL);
  const char *fault = url_parse(exchange->curl, &transfer->url, NULL, url, CURLU_PATH_AS_IS);
  if (fault != NULL) {
    transfer_fail(transfer, "EINVAL", "%s", fault);
    return;
  }
  set_defaults(L, transfer);
  if (!lua_isnil(L, REQUEST_TLS))
    check(L, transfer,
          secure_open(L, REQUEST_TLS, &exchange->secure, exchange->curl, exchange->easy));
  if (!lua_isnil(L, REQUEST_JAR)) {
    transfer->jar = jar_hold(L, REQUEST_JAR);
    SET(CURLOPT_SHARE, transfer->jar->share);
    SET(CURLOPT_COOKIEFILE, ""); /* turns cookies on, and reads no file */
    check(L, transfer, jar_trim(transfer->jar, exchange->curl, exchange->easy));
  }
  set_route(L, transfer);
  set_method(L, transfer);
  set_fields(L, transfer);
}

#endif
