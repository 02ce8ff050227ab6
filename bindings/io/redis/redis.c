/* What lull.redis needs of C: hiredis's reader of replies, random names, and a background task. */
#include "bindings/core/library.h"
#include "bindings/core/openers.h"

#ifdef LULL_HAVE_HIREDIS
#include <hiredis/hiredis.h>
#include <limits.h>
#include <uv.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/core/tasks.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/loop.h"

/* No reply to the queue's commands has arrays nested nearly this deep. */
#define MOST_DEPTH 8

#define QUOTE(words) #words
#define TEXT_OF(macro) QUOTE(macro)

#define HIREDIS_FUNCTIONS(X)                                                                       \
  X(redisReaderCreate)                                                                             \
  X(redisReaderFree) X(redisReaderFeed) X(redisReaderGetReply) X(freeReplyObject)

typedef struct Hiredis {
  HIREDIS_FUNCTIONS(LIBRARY_POINTER)
} Hiredis;

static const Hiredis *load_hiredis(lua_State *L) {
  static const char *const names[] = {HIREDIS_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libhiredis.so." TEXT_OF(HIREDIS_SONAME),
                                  "libhiredis" TEXT_OF(HIREDIS_SONAME), names};
  return library_load(L, &library);
}

typedef struct Reader {
  const ObjectType *type;
  Hiredis hiredis;
  redisReader *parser; /* NULL once collected */
  void *reply;         /* kept here while it is converted, which may raise */
} Reader;

static const ObjectType reader_type;

static void free_reply(Reader *reader) {
  if (reader->reply != NULL) reader->hiredis.freeReplyObject(reader->reply);
  reader->reply = NULL;
}

static int collect_reader(lua_State *L) {
  Reader *reader = object_check(L, 1, &reader_type);
  free_reply(reader);
  if (reader->parser != NULL) reader->hiredis.redisReaderFree(reader->parser);
  reader->parser = NULL;
  return 0;
}

/* Redis's nil becomes false, and an error becomes {error = text}. */
static void push_reply(lua_State *L, const redisReply *reply, int depth) {
  luaL_checkstack(L, 2, NULL);
  if (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS) {
    lua_pushlstring(L, reply->str, reply->len);
  } else if (reply->type == REDIS_REPLY_INTEGER) {
    lua_pushinteger(L, reply->integer);
  } else if (reply->type == REDIS_REPLY_ERROR) {
    lua_createtable(L, 0, 1);
    lua_pushlstring(L, reply->str, reply->len);
    lua_setfield(L, -2, "error");
  } else if (reply->type == REDIS_REPLY_ARRAY && depth < MOST_DEPTH && reply->elements < INT_MAX) {
    lua_createtable(L, (int)reply->elements, 0);
    for (size_t index = 0; index < reply->elements; index++) {
      push_reply(L, reply->element[index], depth + 1);
      lua_rawseti(L, -2, (lua_Integer)index + 1);
    }
  } else {
    lua_pushboolean(L, false);
  }
}

/* reader:read(bytes) adds the bytes, and gives the next whole reply. It gives nil if that needs
 * more bytes, and `nil, message` if they are not Redis's protocol. */
static int read_reply(lua_State *L) {
  Reader *reader = object_check(L, 1, &reader_type);
  size_t size = 0;
  const char *bytes = argument_bytes(L, 2, &size);
  if (reader->parser == NULL) raise_misuse(L, "the reader has been collected");
  free_reply(reader);
  if (reader->hiredis.redisReaderFeed(reader->parser, bytes, size) != REDIS_OK ||
      reader->hiredis.redisReaderGetReply(reader->parser, &reader->reply) != REDIS_OK) {
    lua_pushnil(L);
    lua_pushstring(L, reader->parser->errstr);
    return 2;
  }
  if (reader->reply == NULL) return 0;
  push_reply(L, reader->reply, 0);
  free_reply(reader);
  return 1;
}

static const luaL_Reg reader_methods[] = {{"read", read_reply}, {NULL, NULL}};
static const luaL_Reg reader_metamethods[] = {{"__gc", collect_reader}, {NULL, NULL}};
static const ObjectType reader_type = {
    .name = "lull.RedisReader", .methods = reader_methods, .metamethods = reader_metamethods};

static int new_reader(lua_State *L) {
  Reader *reader = object_new(L, &reader_type, sizeof *reader, 0);
  reader->hiredis = *load_hiredis(L);
  reader->parser = reader->hiredis.redisReaderCreate();
  if (reader->parser == NULL) raise_misuse(L, "not enough memory");
  return 1;
}

/* random_integer() is from the system, so runs that share a seed still get different ones. */
static int random_integer(lua_State *L) {
  lua_Integer number = 0;
  int status = uv_random(NULL, NULL, &number, sizeof number, 0, NULL);
  if (status < 0) raise_misuse(L, "cannot get random bytes: %s", uv_strerror(status));
  lua_pushinteger(L, number);
  return 1;
}

/* spawn_background(options, fn, ...) is lull.spawn for a task that serves others, wherever they
 * are. So it belongs to the outermost run, and starts even if that is cancelled. */
static int spawn_background(lua_State *L) {
  Loop *loop = loop_of(L);
  if (loop_current(loop) == NULL) raise_misuse(L, "a Redis queue can be used only inside a task");
  tasks_spawn(L, loop_root(loop), 1)->always_starts = true;
  return 1;
}

/* The library is loaded here, so that its absence is named before any connection is made. */
int open_redis(lua_State *L) {
  static const luaL_Reg functions[] = {{"reader", new_reader},
                                       {"random_integer", random_integer},
                                       {"spawn_background", spawn_background},
                                       {NULL, NULL}};
  load_hiredis(L);
  lua_newtable(L);
  functions_register(L, functions);
  return 1;
}

#else

int open_redis(lua_State *L) { library_left_out(L, "lull.redis", "libhiredis-dev"); }

#endif
