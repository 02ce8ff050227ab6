#include "bindings/core/object.h"

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/curl.h"

#include <stdlib.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"
#include "runtime/work/watch.h"

/* How many connections are kept for reuse, beyond one for each exchange that is under way. */
#define SPARE_CONNECTIONS 64

struct Engine {
  const Curl *curl;
  CURLM *multi;
  uv_timer_t timer; /* libcurl keeps real time, whichever clock the loop has */
  bool in_timer;
  long exchange_count;
  List exchanges, pollers;
};

/* A socket that libcurl wants polled. */
typedef struct Poller {
  Watch *watch;
  Engine *engine;
  Link link;
  int events;
} Poller;

const Curl *curl_load(lua_State *L) {
  static const char *const names[] = {CURL_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libcurl.so.4", "libcurl4", names};
  return library_load(L, &library);
}

/* Exchanges */

bool exchange_start(Exchange *exchange, Engine *engine) {
  const Curl *curl = engine->curl;
  if (curl->curl_easy_setopt(exchange->easy, CURLOPT_PRIVATE, exchange) != CURLE_OK ||
      curl->curl_multi_add_handle(engine->multi, exchange->easy) != CURLM_OK)
    return false;
  exchange->engine = engine;
  list_append(&engine->exchanges, &exchange->link);
  long connections = ++engine->exchange_count + SPARE_CONNECTIONS;
  (void)curl->curl_multi_setopt(engine->multi, CURLMOPT_MAXCONNECTS, connections);
  return true;
}

void exchange_stop(Exchange *exchange) {
  Engine *engine = exchange->engine;
  if (engine == NULL) return;
  exchange->engine = NULL;
  list_remove(&exchange->link);
  engine->exchange_count--;
  (void)engine->curl->curl_multi_remove_handle(engine->multi, exchange->easy);
}

static void exchange_end(Exchange *exchange, CURLcode result) {
  exchange->result = result;
  exchange_stop(exchange);
  wait_wake_all(&exchange->waiters, 0);
}

static void end_every_exchange(Engine *engine, CURLcode result) {
  while (!list_is_empty(&engine->exchanges))
    exchange_end(CONTAINER_OF(engine->exchanges.next, Exchange, link), result);
}

/* Lets libcurl work, and ends the exchanges that it has finished. */
static void advance(Engine *engine, curl_socket_t socket, int events) {
  const Curl *curl = engine->curl;
  int count;
  CURLMcode code = curl->curl_multi_socket_action(engine->multi, socket, events, &count);
  for (CURLMsg *message; (message = curl->curl_multi_info_read(engine->multi, &count)) != NULL;) {
    char *exchange;
    if (message->msg == CURLMSG_DONE &&
        curl->curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange) == CURLE_OK)
      exchange_end((Exchange *)(void *)exchange, message->data.result);
  }
  /* With our callbacks only a want of memory fails this call, and it may have lost any socket. */
  if (code != CURLM_OK) end_every_exchange(engine, CURLE_OUT_OF_MEMORY);
}

/* Sockets */

static bool poller_await(const Poller *poller) {
  return watch_await(poller->watch, poller->events) == UV_EAGAIN;
}

/* libcurl wants to hear of the socket until it says otherwise, so the watch is renewed first. */
static void on_ready(void *owner, int events) {
  const Poller *poller = owner;
  (void)poller_await(poller); /* it has succeeded before, with the same events */
  events &= poller->events;
  if (events == 0) return;
  advance(poller->engine, poller->watch->descriptor,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
              (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

/* The socket is libcurl's to close. */
static void poller_close(Poller *poller) {
  list_remove(&poller->link);
  watch_release(poller->watch);
  free(poller);
}

static Poller *poller_open(Engine *engine, curl_socket_t socket) {
  Poller *poller = calloc(1, sizeof *poller);
  if (poller == NULL ||
      watch_open(engine->timer.loop, socket, on_ready, poller, &poller->watch) != 0) {
    free(poller);
    return NULL;
  }
  poller->engine = engine;
  list_append(&engine->pollers, &poller->link);
  if (engine->curl->curl_multi_assign(engine->multi, socket, poller) == CURLM_OK) return poller;
  poller_close(poller);
  return NULL;
}

static int on_socket_change(CURL *easy, curl_socket_t socket, int what, void *engine, void *known) {
  (void)easy;
  Poller *poller = known;
  if (what == CURL_POLL_REMOVE) {
    if (poller != NULL) poller_close(poller);
    return 0;
  }
  if (poller == NULL) poller = poller_open(engine, socket);
  if (poller == NULL) return -1;
  poller->events =
      (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
  return poller_await(poller) ? 0 : -1;
}

/* The timer */

static void on_timer(uv_timer_t *timer) {
  Engine *engine = CONTAINER_OF(timer, Engine, timer);
  engine->in_timer = true;
  advance(engine, CURL_SOCKET_TIMEOUT, 0);
  engine->in_timer = false;
}

static int on_timer_change(CURLM *multi, long milliseconds, void *context) {
  (void)multi;
  Engine *engine = context;
  if (milliseconds < 0) return uv_timer_stop(&engine->timer);
  /* libuv would run a timer that restarts itself at 0 ms again before it polled anything. */
  if (milliseconds == 0 && engine->in_timer) milliseconds = 1;
  return uv_timer_start(&engine->timer, on_timer, (uint64_t)milliseconds, 0) == 0 ? 0 : -1;
}

/* The engine's life. libuv needs its memory for longer than Lua keeps a userdata. */

typedef struct EngineOwner {
  const ObjectType *type;
  Engine *engine;
} EngineOwner;

static void on_engine_closed(uv_handle_t *timer) { free(CONTAINER_OF(timer, Engine, timer)); }

static int owner_collect(lua_State *L) {
  EngineOwner *owner = lua_touserdata(L, 1);
  Engine *engine = owner->engine;
  if (engine == NULL) return 0;
  owner->engine = NULL;
  end_every_exchange(engine, CURLE_ABORTED_BY_CALLBACK);
  (void)engine->curl->curl_multi_cleanup(engine->multi);
  while (!list_is_empty(&engine->pollers))
    poller_close(CONTAINER_OF(engine->pollers.next, Poller, link));
  uv_close((uv_handle_t *)&engine->timer, on_engine_closed);
  return 0;
}

static const luaL_Reg owner_metamethods[] = {{"__gc", owner_collect}, {NULL, NULL}};
static const ObjectType owner_type = {.name = "lull.http.Engine", .metamethods = owner_metamethods};

static bool connect_callbacks(Engine *engine) {
  __typeof__(curl_multi_setopt) *set = engine->curl->curl_multi_setopt;
  return set(engine->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change) == CURLM_OK &&
         set(engine->multi, CURLMOPT_SOCKETDATA, engine) == CURLM_OK &&
         set(engine->multi, CURLMOPT_TIMERFUNCTION, on_timer_change) == CURLM_OK &&
         set(engine->multi, CURLMOPT_TIMERDATA, engine) == CURLM_OK;
}

static Engine *engine_open(const Curl *curl, uv_loop_t *uv) {
  Engine *engine = calloc(1, sizeof *engine);
  if (engine == NULL) return NULL;
  engine->curl = curl;
  list_init(&engine->exchanges);
  list_init(&engine->pollers);
  if (curl->curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
    engine->multi = curl->curl_multi_init();
  if (engine->multi != NULL && connect_callbacks(engine) && uv_timer_init(uv, &engine->timer) == 0)
    return engine;
  if (engine->multi != NULL) (void)curl->curl_multi_cleanup(engine->multi);
  free(engine);
  return NULL;
}

Engine *engine_of(lua_State *L, Loop *loop) {
  static const char key = 0;
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &key) == LUA_TNIL) {
    lua_pop(L, 1);
    const Curl *curl = curl_load(L);
    uv_loop_t *uv = loop_open_io(L, loop);
    EngineOwner *owner = object_new(L, &owner_type, sizeof *owner, 0);
    owner->engine = engine_open(curl, uv);
    if (owner->engine == NULL) raise_misuse(L, "lull.http: libcurl cannot be initialised");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
  }
  Engine *engine = ((EngineOwner *)lua_touserdata(L, -1))->engine;
  lua_pop(L, 1);
  if (engine == NULL) raise_misuse(L, "lull.http: the Lua state is closing");
  return engine;
}

#endif
