#include "bindings/workers/executor.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "bindings/core/object.h"
#include "bindings/core/overrides.h"
#include "bindings/lull.h"
#include "bindings/workers/codec/codec.h"
#include "bindings/workers/job_context.h"
#include "runtime/base/traceback.h"
#include "runtime/scheduler/failure.h"

#define UNTIDY_KILOBYTES 4096
#define MOST_SEARCHED_FRAMES 1000

static const char executor_key = 0, frames_key = 0, error_key = 0;

static bool is_in_call_of(lua_State *L, int function) {
  lua_Debug frame;
  for (int level = 1; level <= MOST_SEARCHED_FRAMES && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "f", &frame);
    if (lua_rawequal(L, -1, function)) return true;
    lua_pop(L, 1);
  }
  return false;
}

/* The `__index` of the globals, with `require`, lull and the executor as upvalues. A module that is
 * being loaded may look for a global that it is about to define, and so has already defined in the
 * caller. */
static int read_absent_global(lua_State *L) {
  const Executor *executor = lua_touserdata(L, lua_upvalueindex(3));
  if (lua_type(L, 2) != LUA_TSTRING) return 0;
  size_t size = 0;
  const char *name = lua_tolstring(L, 2, &size);
  if (!job_context_has_global(&executor->global_names, name, size)) return 0;
  if (is_in_call_of(L, lua_upvalueindex(1))) return 0;
  if (strcmp(name, "lull") != 0)
    raise_misuse(L, "global '%s' is not copied to a worker: make it a local or an argument", name);
  lua_pushvalue(L, lua_upvalueindex(2));
  return 1;
}

static bool may_block(FILE *file) {
  struct stat status;
  return fstat(fileno(file), &status) == 0 && !S_ISREG(status.st_mode);
}

/* `io.popen` and the program's exit flush every file of every thread, and would wait for the lock
 * of one on which a job is blocked. A file that the job only reads needs no lock: nobody else can
 * use it, and it has nothing to flush. Each opener gives its file last. */
static int open_without_lock(lua_State *L) {
  int count = overrides_call_original(L);
  const luaL_Stream *stream = luaL_testudata(L, -1, LUA_FILEHANDLE);
  if (stream == NULL || stream->closef == NULL || stream->f == stdin) return count;
  if (!__fwritable(stream->f) && may_block(stream->f))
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
  lua_pushvalue(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &executor_key);
  luaL_openlibs(L);
  executor->loop = loop_create_for_worker(L);
  luaL_requiref(L, "lull", luaopen_lull, false);
  unlock_files_from(L, "open");
  unlock_files_from(L, "popen");
  unlock_files_from(L, "lines");
  unlock_files_from(L, "input");
  lua_pushglobaltable(L);
  lua_createtable(L, 0, 1);
  lua_getglobal(L, "require");
  lua_pushvalue(L, 2);
  lua_pushlightuserdata(L, executor);
  lua_pushcclosure(L, read_absent_global, 3);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return 0;
}

bool executor_open(Executor *executor, int codec_flags) {
  executor->codec_flags = codec_flags;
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
  bytes_clear(&executor->global_names);
  *executor = (Executor){0};
}

/* The error is kept too, since stopping the job during its cleanup would replace it. */
static int record_error(lua_State *L) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &executor_key);
  Executor *executor = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (executor->is_stopping) return 1;
  traceback_push_frames(L, L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &frames_key);
  lua_pushvalue(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &error_key);
  executor->has_raised = true;
  return 1;
}

typedef struct Call {
  Executor *executor;
  Bytes *message;
} Call;

static int call_job(lua_State *L) {
  const Call *call = lua_touserdata(L, 1);
  lua_pop(L, 1);
  CodecInput input = codec_input(call->message);
  input.next =
      job_context_adopt(L, input.next, call->executor->loop, &call->executor->global_names);
  int count = codec_decode(L, &input);
  bytes_reuse(call->message);
  lua_call(L, count - 1, LUA_MULTRET);
  return lua_gettop(L);
}

/* Makes a reply of the values above `base`, and pops them. Returns as codec_encode does. */
static int reply(lua_State *L, const Call *call, JobEnding ending, int base) {
  luaL_checkstack(L, LUA_MINSTACK, "too many results to copy");
  bytes_reuse(call->message);
  if (!bytes_append(call->message, &(char){(char)ending}, 1)) raise_out_of_memory(L);
  int result = codec_encode(L, lua_gettop(L) - base, call->executor->codec_flags, call->message);
  if (result == CODEC_FAILED) lua_error(L);
  return result;
}

static void reply_with_results(lua_State *L, const Call *call, int base) {
  int refused = reply(L, call, JOB_RETURNED, base);
  if (refused == CODEC_OK) return;
  lua_pushfstring(L, "bad result #%d (%s)", refused, lua_tostring(L, -1));
  reply(L, call, JOB_BAD_RESULT, base + 1);
}

static void reply_with_error(lua_State *L, const Call *call, int status) {
  int error = lua_gettop(L);
  if (status == LUA_ERRMEM) lua_gc(L, LUA_GCCOLLECT);
  lua_pushvalue(L, error);
  if (status == LUA_ERRRUN)
    lua_rawgetp(L, LUA_REGISTRYINDEX, &frames_key);
  else
    lua_pushliteral(L, "");
  if (reply(L, call, JOB_RAISED, error) == CODEC_OK) return;
  const char *reason = lua_tostring(L, -1);
  lua_pushfstring(L, "bad error value (%s): %s", reason, failure_push_message(L, error));
  reply(L, call, JOB_BAD_ERROR, lua_gettop(L) - 1);
}

static void reply_when_stopped(lua_State *L, const Call *call) {
  bytes_clear(call->message);
  if (!call->executor->has_raised) return;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &error_key);
  reply_with_error(L, call, LUA_ERRRUN);
}

static int serve(lua_State *L) {
  Call *call = lua_touserdata(L, 1);
  call->executor->has_raised = false;
  lua_pushcfunction(L, record_error);
  int handler = lua_gettop(L);
  lua_pushcfunction(L, call_job);
  lua_pushlightuserdata(L, call);
  int status = lua_pcall(L, 1, LUA_MULTRET, handler);
  if (call->executor->is_stopping)
    reply_when_stopped(L, call);
  else if (status == LUA_OK)
    reply_with_results(L, call, handler);
  else
    reply_with_error(L, call, status);
  if (!call->executor->has_raised) return 0;
  lua_pushnil(L);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &error_key);
  return 0;
}

void executor_run(Executor *executor, Bytes *message) {
  lua_pushcfunction(executor->L, serve);
  lua_pushlightuserdata(executor->L, &(Call){executor, message});
  if (lua_pcall(executor->L, 1, 0, 0) == LUA_OK) return;
  lua_pop(executor->L, 1);
  bytes_clear(message);
}

void executor_tidy(Executor *executor) {
  lua_State *L = executor->L;
  if (L == NULL || lua_gc(L, LUA_GCCOUNT) / 2 < executor->live_kilobytes + UNTIDY_KILOBYTES) return;
  lua_gc(L, LUA_GCCOLLECT);
  executor->live_kilobytes = lua_gc(L, LUA_GCCOUNT);
}
