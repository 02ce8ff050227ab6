#include "bindings/core/executor.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "bindings/core/codec.h"
#include "bindings/core/object.h"
#include "bindings/core/overrides.h"
#include "bindings/modules.h"
#include "runtime/failure.h"
#include "runtime/traceback.h"

/* The surroundings. GLOBAL_NAMES has a NUL before and after each name. */
enum {
  CLOCK_ORIGIN = 1,
  LUA_SEARCH_PATH,
  C_SEARCH_PATH,
  GLOBAL_NAMES,
  SURROUNDINGS = GLOBAL_NAMES
};

#define UNTIDY_KILOBYTES 4096
#define MOST_SEARCHED_FRAMES 1000

static const char global_names_key = 0;
static const char frames_key = 0;

/* Pushes a field of a loaded module, or nil. */
static int push_module_field(lua_State *L, const char *module, const char *key) {
  int top = lua_gettop(L);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  if (lua_getfield(L, -1, module) == LUA_TTABLE)
    lua_getfield(L, -1, key);
  else
    lua_pushnil(L);
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
  return lua_type(L, -1);
}

static void push_search_path(lua_State *L, const char *key) {
  if (push_module_field(L, LUA_LOADLIBNAME, key) == LUA_TSTRING) return;
  lua_pop(L, 1);
  lua_pushliteral(L, "");
}

/* A luaL_Buffer wants the top of the stack, and so does lua_next: the key rests below the buffer.
 */
static void push_global_names(lua_State *L) {
  lua_pushglobaltable(L);
  lua_pushnil(L);
  int key = lua_gettop(L);
  luaL_Buffer names;
  luaL_buffinit(L, &names);
  luaL_addchar(&names, '\0');
  for (lua_pushnil(L); lua_next(L, key - 1); lua_pushvalue(L, key)) {
    lua_copy(L, -2, key);
    lua_pop(L, 2);
    if (lua_type(L, key) != LUA_TSTRING) continue;
    size_t size = 0;
    const char *name = lua_tolstring(L, key, &size);
    luaL_addlstring(&names, name, size + 1);
  }
  luaL_pushresult(&names);
  lua_replace(L, key - 1);
  lua_pop(L, 1);
}

int executor_push_surroundings(lua_State *L, const Loop *loop) {
  const Clock *clock = &loop->clock;
  lua_pushinteger(L, clock->is_virtual ? clock_real() - clock->virtual_now : clock->origin);
  push_search_path(L, "path");
  push_search_path(L, "cpath");
  push_global_names(L);
  return SURROUNDINGS;
}

/* Takes on the surroundings, which are all that is on the stack, and pops them. */
static void adopt_surroundings(lua_State *L, Loop *loop) {
  loop->clock.origin = lua_tointeger(L, CLOCK_ORIGIN);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &global_names_key);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  luaL_getsubtable(L, -1, LUA_LOADLIBNAME);
  lua_pushvalue(L, LUA_SEARCH_PATH);
  lua_setfield(L, -2, "path");
  lua_pushvalue(L, C_SEARCH_PATH);
  lua_setfield(L, -2, "cpath");
  lua_settop(L, 0);
}

static bool caller_has_global(lua_State *L, int name) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &global_names_key);
  size_t names_size = 0;
  const char *names = lua_tolstring(L, -1, &names_size);
  lua_pushlstring(L, "", 1);
  lua_pushvalue(L, name);
  lua_concat(L, 2);
  size_t size = 0;
  const char *wanted = lua_tolstring(L, -1, &size);
  return names != NULL && memmem(names, names_size, wanted, size + 1) != NULL;
}

static bool is_in_call_of(lua_State *L, int function) {
  lua_Debug frame;
  for (int level = 1; level <= MOST_SEARCHED_FRAMES && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "f", &frame);
    if (lua_rawequal(L, -1, function)) return true;
    lua_pop(L, 1);
  }
  return false;
}

/* The `__index` of the globals, with `require` and lull as upvalues. A module that is being loaded
 * may look for a global that it is about to define, and so has already defined in the caller. */
static int read_absent_global(lua_State *L) {
  if (lua_type(L, 2) != LUA_TSTRING || !caller_has_global(L, 2)) return 0;
  if (is_in_call_of(L, lua_upvalueindex(1))) return 0;
  const char *name = lua_tostring(L, 2);
  if (strcmp(name, "lull") != 0)
    raise_misuse(L, "global '%s' is not copied to a worker: make it a local or an argument", name);
  lua_pushvalue(L, lua_upvalueindex(2));
  return 1;
}

static bool may_block(FILE *file) {
  struct stat status;
  return fstat(fileno(file), &status) == 0 && !S_ISREG(status.st_mode);
}

/* `io.popen` flushes every file of every thread, and would wait for the lock of one on which a job
 * is blocked. A file that the job only reads needs no lock: nobody else can use it, and it has
 * nothing to flush. */
static int open_without_lock(lua_State *L) {
  int count = overrides_call_original(L);
  const luaL_Stream *stream = luaL_testudata(L, -count, LUA_FILEHANDLE);
  if (stream != NULL && !__fwritable(stream->f) && may_block(stream->f))
    __fsetlocking(stream->f, FSETLOCKING_BYCALLER);
  return count;
}

static void unlock_files_from(lua_State *L, const char *opener) {
  lua_getglobal(L, LUA_IOLIBNAME);
  lua_getfield(L, -1, opener);
  function_push(L, opener, open_without_lock, 1);
  lua_setfield(L, -2, opener);
  lua_pop(L, 1);
}

static int prepare_state(lua_State *L) {
  Executor *executor = lua_touserdata(L, 1);
  luaL_openlibs(L);
  executor->loop = loop_create(L);
  executor->loop->is_worker = true;
  executor->loop->host = L;
  luaL_requiref(L, "lull", luaopen_lull, false);
  unlock_files_from(L, "open");
  unlock_files_from(L, "popen");
  lua_pushglobaltable(L);
  lua_createtable(L, 0, 1);
  lua_getglobal(L, "require");
  lua_pushvalue(L, 2);
  lua_pushcclosure(L, read_absent_global, 2);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return 0;
}

bool executor_open(Executor *executor) {
  executor->L = luaL_newstate();
  if (executor->L == NULL) return false;
  lua_pushcfunction(executor->L, prepare_state);
  lua_pushlightuserdata(executor->L, executor);
  if (lua_pcall(executor->L, 1, 0, 0) == LUA_OK) return true;
  executor_close(executor);
  return false;
}

void executor_close(Executor *executor) {
  if (executor->L != NULL) lua_close(executor->L);
  *executor = (Executor){0};
}

static int record_frames(lua_State *L) {
  traceback_push_frames(L, L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &frames_key);
  return 1;
}

typedef struct Call {
  Executor *executor;
  Message *message;
} Call;

static int call_job(lua_State *L) {
  const Call *call = lua_touserdata(L, 1);
  lua_pop(L, 1);
  CodecInput input = codec_input(call->message);
  codec_decode(L, &input);
  adopt_surroundings(L, call->executor->loop);
  int count = codec_decode(L, &input);
  message_clear(call->message);
  lua_call(L, count - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* Makes a reply of the values above `base`, and pops them. Returns as codec_encode does, but with
 * the position among those values. */
static int reply(lua_State *L, Message *message, Verdict verdict, int base) {
  luaL_checkstack(L, LUA_MINSTACK, "too many results to copy");
  lua_pushinteger(L, verdict);
  lua_insert(L, base + 1);
  message_clear(message);
  int result = codec_encode(L, lua_gettop(L) - base, message);
  if (result == CODEC_FAILED) lua_error(L);
  return result == CODEC_OK ? CODEC_OK : result - 1;
}

static void reply_with_results(lua_State *L, Message *message, int base) {
  int refused = reply(L, message, VERDICT_RETURNED, base);
  if (refused == CODEC_OK) return;
  lua_pushfstring(L, "bad result #%d (%s)", refused, lua_tostring(L, -1));
  reply(L, message, VERDICT_REFUSED, base + 1);
}

static void reply_with_error(lua_State *L, Message *message, int status) {
  int error = lua_gettop(L);
  if (status == LUA_ERRMEM) lua_gc(L, LUA_GCCOLLECT);
  lua_pushvalue(L, error);
  if (status == LUA_ERRRUN)
    lua_rawgetp(L, LUA_REGISTRYINDEX, &frames_key);
  else
    lua_pushliteral(L, "");
  if (reply(L, message, VERDICT_RAISED, error) == CODEC_OK) return;
  const char *reason = lua_tostring(L, -1);
  lua_pushfstring(L, "bad error value (%s): %s", reason, failure_push_message(L, error));
  reply(L, message, VERDICT_REFUSED, lua_gettop(L) - 1);
}

static int serve(lua_State *L) {
  Call *call = lua_touserdata(L, 1);
  lua_pushcfunction(L, record_frames);
  int handler = lua_gettop(L);
  lua_pushcfunction(L, call_job);
  lua_pushlightuserdata(L, call);
  int status = lua_pcall(L, 1, LUA_MULTRET, handler);
  if (status == LUA_OK)
    reply_with_results(L, call->message, handler);
  else
    reply_with_error(L, call->message, status);
  return 0;
}

void executor_run(Executor *executor, Message *message) {
  lua_pushcfunction(executor->L, serve);
  lua_pushlightuserdata(executor->L, &(Call){executor, message});
  if (lua_pcall(executor->L, 1, 0, 0) == LUA_OK) return;
  lua_pop(executor->L, 1);
  message_free(message);
}

void executor_tidy(Executor *executor) {
  lua_State *L = executor->L;
  if (L == NULL || lua_gc(L, LUA_GCCOUNT) / 2 < executor->live_kilobytes + UNTIDY_KILOBYTES) return;
  lua_gc(L, LUA_GCCOLLECT);
  executor->live_kilobytes = lua_gc(L, LUA_GCCOUNT);
}
