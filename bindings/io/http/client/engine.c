#include "bindings/core/object.h"

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/engine.h"

#include <errno.h>
#include <stdlib.h>

#include "bindings/io/http/client/sockets.h"
#include "bindings/io/sim/bridge.h"
#include "runtime/base/traceback.h"

/* How many connections are kept for reuse, beyond one for each exchange that is under way. */
#define SPARE_CONNECTIONS 64

/* How long one turn of the loop may spend on starting exchanges, and as long on the others. */
#define TIME_SLICE (2 * MILLISECOND)

/* CURLINFO_CONN_ID, from libcurl 8.2 */
#define INFO_CONNECTION_ID ((CURLINFO)(CURLINFO_OFF_T + 64))

struct Engine {
  const Curl *curl;
  Loop *loop;
  CURLM *multi;
  Sockets sockets;
  uv_timer_t timer;      /* libcurl's, which keeps real time */
  uv_check_t after_poll; /* does the work */
  uv_idle_t busy;        /* keeps the poll from sleeping while there is work */
  int open_handles;
  bool is_due; /* libcurl's timer has run out */
  long running;
  List exchanges, queued, touched;
};

static void do_nothing(uv_idle_t *idle) { (void)idle; }

static void request_turn(Engine *engine) { (void)uv_idle_start(&engine->busy, do_nothing); }

/* Exchanges */

static int open_bridge(HttpExchange *exchange, struct curl_sockaddr *address) {
  Bridge *bridge = exchange->bridge;
  exchange->bridge = NULL;
  exchange->lacks_bridge = bridge == NULL;
  return bridge != NULL ? bridge_open(bridge, &address->addr, &address->addrlen) : UV_ECONNRESET;
}

static curl_socket_t on_socket_wanted(void *context, curlsocktype purpose,
                                      struct curl_sockaddr *address) {
  (void)purpose;
  HttpExchange *exchange = context;
  int result = exchange->is_simulated ? open_bridge(exchange, address)
                                      : sockets_open(&exchange->engine->sockets, address);
  if (result < 0) exchange->socket_error = result;
  return result < 0 ? CURL_SOCKET_BAD : result;
}

static int on_socket_done(void *context, curl_socket_t descriptor) {
  Engine *engine = context;
  HttpExchange *user = sockets_user(&engine->sockets, descriptor);
  bool saves = user != NULL && user->saves_unread;
  sockets_close(&engine->sockets, descriptor, saves ? &user->unread : NULL);
  return 0;
}

bool exchange_open(HttpExchange *exchange, Engine *engine) {
  CURL *easy = exchange->easy = engine->curl->curl_easy_init();
  if (easy == NULL) return false;
  exchange->curl = engine->curl;
  exchange->engine = engine;
  exchange->descriptor = -1;
  list_append(&engine->exchanges, &exchange->link);
  list_init(&exchange->queue_link);
  list_init(&exchange->touch_link);
  __typeof__(curl_easy_setopt) *set = engine->curl->curl_easy_setopt;
  return set(easy, CURLOPT_PRIVATE, exchange) == CURLE_OK &&
         set(easy, CURLOPT_OPENSOCKETFUNCTION, on_socket_wanted) == CURLE_OK &&
         set(easy, CURLOPT_OPENSOCKETDATA, exchange) == CURLE_OK &&
         set(easy, CURLOPT_CLOSESOCKETFUNCTION, on_socket_done) == CURLE_OK &&
         set(easy, CURLOPT_CLOSESOCKETDATA, engine) == CURLE_OK;
}

void exchange_start(HttpExchange *exchange) {
  exchange->state = EXCHANGE_QUEUED;
  exchange->starts_over = false;
  list_append(&exchange->engine->queued, &exchange->queue_link);
  request_turn(exchange->engine);
}

void exchange_touch(HttpExchange *exchange) {
  if (exchange->engine == NULL || !list_is_empty(&exchange->touch_link)) return;
  list_append(&exchange->engine->touched, &exchange->touch_link);
  request_turn(exchange->engine);
}

bool exchange_is_http2(const HttpExchange *exchange) {
  long version = 0;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_HTTP_VERSION, &version);
  return version == CURL_HTTP_VERSION_2;
}

static curl_off_t connection_id(const HttpExchange *exchange) {
  curl_off_t id = -1;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, INFO_CONNECTION_ID, &id);
  return id;
}

/* The newest libcurl does not look whether a connection is alive if it has just used it. */
bool exchange_accept_connection(HttpExchange *exchange) {
  curl_off_t id = connection_id(exchange);
  exchange->starts_over = id >= 0 && sockets_is_retired(&exchange->engine->sockets, id);
  if (!exchange->starts_over) secure_connected(&exchange->secure, exchange->curl, exchange->easy);
  return !exchange->starts_over;
}

static void leave_socket(HttpExchange *exchange) {
  Sockets *sockets = &exchange->engine->sockets;
  if (sockets_user(sockets, exchange->descriptor) == exchange)
    sockets_set_user(sockets, exchange->descriptor, NULL);
  exchange->descriptor = -1;
}

void exchange_end(HttpExchange *exchange, CURLcode result) {
  Engine *engine = exchange->engine;
  if (engine == NULL || exchange->state == EXCHANGE_ENDED) return;
  leave_socket(exchange);
  if (exchange->state == EXCHANGE_RUNNING) {
    engine->running--;
    (void)engine->curl->curl_multi_remove_handle(engine->multi, exchange->easy);
    leave_socket(exchange);
  }
  list_remove(&exchange->queue_link);
  exchange->state = EXCHANGE_ENDED;
  exchange->result = result;
  exchange_touch(exchange);
}

void exchange_close(HttpExchange *exchange) {
  if (exchange->engine == NULL) return;
  exchange_end(exchange, CURLE_ABORTED_BY_CALLBACK);
  exchange->curl->curl_easy_cleanup(exchange->easy);
  exchange->easy = NULL;
  exchange->engine = NULL;
  list_remove(&exchange->link);
  list_remove(&exchange->touch_link);
  bridge_free(exchange->bridge);
  exchange->bridge = NULL;
  bytes_clear(&exchange->unread);
  secure_close(&exchange->secure);
}

/* The work */

/* In HTTP/2 a server may speak at any time, and no response can be taken for another. */
static void guard_connection(Engine *engine, const HttpExchange *exchange) {
  curl_socket_t descriptor = CURL_SOCKET_BAD;
  (void)engine->curl->curl_easy_getinfo(exchange->easy, CURLINFO_ACTIVESOCKET, &descriptor);
  if (descriptor == CURL_SOCKET_BAD || exchange_is_http2(exchange)) return;
  Connection connection = {descriptor, connection_id(exchange), exchange->secure};
  bool is_spoilt = exchange->has_excess || secure_has_unread(&exchange->secure);
  sockets_keep_idle(&engine->sockets, &connection, is_spoilt);
}

static HttpExchange *exchange_of(const Engine *engine, CURL *easy) {
  char *exchange = NULL;
  (void)engine->curl->curl_easy_getinfo(easy, CURLINFO_PRIVATE, &exchange);
  return (HttpExchange *)(void *)exchange;
}

/* Lets libcurl work, and ends the exchanges that it has finished. */
static void advance(Engine *engine, curl_socket_t socket, int events) {
  const Curl *curl = engine->curl;
  int count;
  errno = 0;
  CURLMcode code = curl->curl_multi_socket_action(engine->multi, socket, events, &count);
  bool lacked_memory = errno == ENOMEM;
  for (CURLMsg *message; (message = curl->curl_multi_info_read(engine->multi, &count)) != NULL;) {
    HttpExchange *exchange = exchange_of(engine, message->easy_handle);
    CURLcode result = message->data.result;
    exchange->lacked_memory = lacked_memory;
    if (result == CURLE_OK) guard_connection(engine, exchange);
    exchange_end(exchange, result);
    if (exchange->starts_over) exchange_start(exchange);
  }
  if (code == CURLM_OK) return;
  /* With our callbacks only a want of memory fails this call, and it may have lost any socket. */
  for (Link *link = engine->exchanges.next; link != &engine->exchanges; link = link->next)
    exchange_end(CONTAINER_OF(link, HttpExchange, link), CURLE_OUT_OF_MEMORY);
}

static void advance_timers(Engine *engine) {
  engine->is_due = false;
  advance(engine, CURL_SOCKET_TIMEOUT, 0);
}

static void start_first(Engine *engine) {
  const Curl *curl = engine->curl;
  HttpExchange *exchange = CONTAINER_OF(engine->queued.next, HttpExchange, queue_link);
  if (curl->curl_multi_add_handle(engine->multi, exchange->easy) != CURLM_OK) {
    exchange_end(exchange, CURLE_OUT_OF_MEMORY);
    return;
  }
  list_remove(&exchange->queue_link);
  exchange->state = EXCHANGE_RUNNING;
  long connections = ++engine->running + SPARE_CONNECTIONS;
  (void)curl->curl_multi_setopt(engine->multi, CURLMOPT_MAXCONNECTS, connections);
  advance_timers(engine);
}

static void attend_touched(Engine *engine) {
  while (!list_is_empty(&engine->touched)) {
    HttpExchange *exchange = CONTAINER_OF(engine->touched.next, HttpExchange, touch_link);
    list_remove(&exchange->touch_link);
    exchange->attend(exchange);
  }
}

static bool has_events(const Engine *engine) {
  return engine->is_due || !list_is_empty(&engine->sockets.ready);
}

/* In a simulation, real time must decide nothing. */
static Nanoseconds end_of_slice(const Engine *engine) {
  return loop_is_simulated(engine->loop) ? NEVER : clock_real() + TIME_SLICE;
}

/* What has come on a simulated connection reaches libcurl's socket only after the poll. So an
 * exchange waits for the next one, before libcurl picks a connection for it. */
static bool can_start_first(const Engine *engine) {
  if (list_is_empty(&engine->queued)) return false;
  const HttpExchange *first = CONTAINER_OF(engine->queued.next, HttpExchange, queue_link);
  if (!first->is_simulated || first->has_waited) return true;
  for (Link *link = engine->queued.next; link != &engine->queued; link = link->next)
    CONTAINER_OF(link, HttpExchange, queue_link)->has_waited = true;
  return false;
}

/* Starting comes first, so that a connection which falls idle now is polled before it is reused. */
static void work(uv_check_t *after_poll) {
  Engine *engine = CONTAINER_OF(after_poll, Engine, after_poll);
  if (!uv_is_active((uv_handle_t *)&engine->busy)) return;
  clock_note_activity(loop_clock(engine->loop));
  Nanoseconds end = end_of_slice(engine);
  while (can_start_first(engine)) {
    start_first(engine);
    if (clock_real() >= end) break;
  }
  end = end_of_slice(engine);
  do {
    attend_touched(engine);
    if (!list_is_empty(&engine->sockets.ready)) {
      int events, descriptor = sockets_take_ready(&engine->sockets, &events);
      if (events != 0) advance(engine, descriptor, events);
    }
    if (engine->is_due) advance_timers(engine);
    attend_touched(engine);
  } while (has_events(engine) && clock_real() < end);
  if (!has_events(engine) && list_is_empty(&engine->queued)) (void)uv_idle_stop(&engine->busy);
}

/* What libcurl asks of the loop */

static void on_sockets_ready(Sockets *sockets) {
  request_turn(CONTAINER_OF(sockets, Engine, sockets));
}

static int on_socket_change(CURL *easy, curl_socket_t socket, int what, void *context, void *own) {
  (void)own;
  Engine *engine = context;
  if (!sockets_watch(&engine->sockets, socket, what)) return -1;
  HttpExchange *exchange = exchange_of(engine, easy);
  if (exchange != NULL && what != CURL_POLL_REMOVE) { /* libcurl has handles of its own too */
    leave_socket(exchange);
    exchange->descriptor = socket;
    sockets_set_user(&engine->sockets, socket, exchange);
  }
  return 0;
}

static void make_due(Engine *engine) {
  engine->is_due = true;
  request_turn(engine);
}

static void on_timer(uv_timer_t *timer) { make_due(CONTAINER_OF(timer, Engine, timer)); }

static int on_timer_change(CURLM *multi, long milliseconds, void *context) {
  (void)multi;
  Engine *engine = context;
  if (milliseconds == 0) make_due(engine);
  if (milliseconds <= 0 || loop_is_simulated(engine->loop)) return uv_timer_stop(&engine->timer);
  return uv_timer_start(&engine->timer, on_timer, (uint64_t)milliseconds, 0) == 0 ? 0 : -1;
}

/* The engine's life. libuv needs its memory for longer than Lua keeps a userdata. */

typedef struct EngineOwner {
  const ObjectType *type;
  Engine *engine;
} EngineOwner;

static void on_handle_closed(uv_handle_t *handle) {
  Engine *engine = handle->data;
  if (--engine->open_handles == 0) free(engine);
}

static void close_handle(Engine *engine, void *handle) {
  ((uv_handle_t *)handle)->data = engine;
  engine->open_handles++;
  uv_close(handle, on_handle_closed);
}

static int owner_collect(lua_State *L) {
  EngineOwner *owner = lua_touserdata(L, 1);
  Engine *engine = owner->engine;
  if (engine == NULL) return 0;
  owner->engine = NULL;
  while (!list_is_empty(&engine->exchanges))
    exchange_close(CONTAINER_OF(engine->exchanges.next, HttpExchange, link));
  (void)engine->curl->curl_multi_cleanup(engine->multi);
  sockets_free(&engine->sockets);
  close_handle(engine, &engine->timer);
  close_handle(engine, &engine->after_poll);
  close_handle(engine, &engine->busy);
  return 0;
}

static const luaL_Reg owner_metamethods[] = {{"__gc", owner_collect}, {NULL, NULL}};
static const ObjectType owner_type = {.name = "lull.http.Engine", .metamethods = owner_metamethods};

/* Requests do not share an HTTP/2 connection at the same time: libcurl could then hold one response
 * back only by buffering tens of megabytes, or by holding up the others. */
static bool configure(Engine *engine) {
  __typeof__(curl_multi_setopt) *set = engine->curl->curl_multi_setopt;
  return set(engine->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING) == CURLM_OK &&
         set(engine->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change) == CURLM_OK &&
         set(engine->multi, CURLMOPT_SOCKETDATA, engine) == CURLM_OK &&
         set(engine->multi, CURLMOPT_TIMERFUNCTION, on_timer_change) == CURLM_OK &&
         set(engine->multi, CURLMOPT_TIMERDATA, engine) == CURLM_OK;
}

/* None of libuv's calls here can fail. */
static void join_loop(Engine *engine, Loop *loop) {
  uv_loop_t *uv = loop_uv(loop);
  engine->loop = loop;
  engine->sockets = (Sockets){.uv = uv, .on_ready = on_sockets_ready};
  list_init(&engine->sockets.ready);
  list_init(&engine->sockets.retired);
  list_init(&engine->exchanges);
  list_init(&engine->queued);
  list_init(&engine->touched);
  (void)uv_timer_init(uv, &engine->timer);
  (void)uv_idle_init(uv, &engine->busy);
  (void)uv_check_init(uv, &engine->after_poll);
  (void)uv_check_start(&engine->after_poll, work);
  uv_unref((uv_handle_t *)&engine->after_poll);
}

/* libcurl does not say why it cannot start. It needs only memory and descriptors. */
static Engine *engine_open(const Curl *curl, Loop *loop, int *error) {
  errno = 0;
  Engine *engine = calloc(1, sizeof *engine);
  if (engine != NULL && curl->curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
    engine->curl = curl;
    engine->multi = curl->curl_multi_init();
  }
  if (engine != NULL && engine->multi != NULL && configure(engine)) {
    join_loop(engine, loop);
    return engine;
  }
  *error = errno == EMFILE || errno == ENFILE ? -errno : UV_ENOMEM;
  if (engine != NULL && engine->multi != NULL) (void)curl->curl_multi_cleanup(engine->multi);
  free(engine);
  return NULL;
}

Engine *engine_of(lua_State *L, Loop *loop, int *error) {
  static const char key = 0;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &key) == LUA_TNIL) {
    lua_pop(L, 1);
    const Curl *curl = curl_load(L);
    loop_open_io(L, loop);
    EngineOwner *owner = object_new(L, &owner_type, sizeof *owner, 0);
    owner->engine = engine_open(curl, loop, error);
    if (owner->engine == NULL) return NULL;
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  }
  Engine *engine = ((EngineOwner *)lua_touserdata(L, -1))->engine;
  lua_pop(L, 1);
  if (engine == NULL) raise_misuse(L, "lull.http: the Lua state is closing");
  return engine;
}

#endif
