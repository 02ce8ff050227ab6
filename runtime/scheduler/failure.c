#include "runtime/scheduler/failure.h"

#include <lauxlib.h>
#include <math.h>
#include <string.h>

#include "runtime/base/error_object.h"
#include "runtime/base/snapshot.h"
#include "runtime/base/traceback.h"
#include "runtime/base/weak_table.h"
#include "runtime/scheduler/task.h"

/* A failure takes no more notes once they are this long. */
#define MOST_NOTE_BYTES 1000

/* A record is a userdata with these user values. All but the first may be nil. */
enum {
  RECORD_ERROR = 1,
  RECORD_FRAMES,   /* text */
  RECORD_SNAPSHOT, /* of the coroutine that it has just ended; these frames follow the others */
  RECORD_NOTES,    /* text */
  RECORD_TASK,
  RECORD_LOCALS, /* the task-local values where it was raised */
  RECORD_VALUES = RECORD_LOCALS
};

typedef struct Record {
  const char *tag;
  bool printed;
  bool is_plain;        /* it has passed through nothing but Lua's own coroutines */
  bool has_whole_stack; /* so its snapshot is no part of its traceback */
} Record;

/* What a message handler is for. */
typedef enum Purpose { FOR_CATCHING, FOR_PRINTING, FOR_GENERATOR, FOR_COROUTINE } Purpose;

static const char record_tag = 0;
static const char generator_exit_key = 0, explanations_key = 0;

static Record *test_record(lua_State *L, int index) {
  Record *record = lua_touserdata(L, index);
  bool fits = record != NULL && lua_rawlen(L, index) == sizeof *record;
  return fits && record->tag == &record_tag ? record : NULL;
}

/* Replaces the error on top by a new record of it. */
static void wrap_error(lua_State *L) {
  Record *record = lua_newuserdatauv(L, sizeof *record, RECORD_VALUES);
  *record = (Record){.tag = &record_tag};
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, RECORD_ERROR);
  const Loop *loop = loop_find(L);
  if (loop == NULL || loop->current == NULL) return;
  task_push(L, loop->current);
  lua_setiuservalue(L, -2, RECORD_TASK);
  if (!loop->current->has_locals) return;
  task_push_locals(L, loop);
  lua_setiuservalue(L, -2, RECORD_LOCALS);
}

/* Adds the stack of `L`, from `level` on, to the frames on top, and pops them into the record. */
static void set_frames(lua_State *L, int level) {
  traceback_push_frames(L, L, level);
  lua_concat(L, 2);
  lua_setiuservalue(L, -2, RECORD_FRAMES);
}

void failure_push_remote(lua_State *L) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_insert(L, -2);
  wrap_error(L);
  lua_insert(L, -2);
  set_frames(L, 0);
}

void failure_continue(lua_State *L) {
  if (test_record(L, -2) != NULL)
    lua_setiuservalue(L, -2, RECORD_ERROR);
  else
    lua_remove(L, -2);
}

void failure_push_error(lua_State *L, int index) {
  if (test_record(L, index) != NULL)
    lua_getiuservalue(L, index, RECORD_ERROR);
  else
    lua_pushvalue(L, index);
}

static void push_part(lua_State *L, int index, int part) {
  if (test_record(L, index) != NULL)
    lua_getiuservalue(L, index, part);
  else
    lua_pushnil(L);
}

void failure_push_snapshot(lua_State *L, int index) { push_part(L, index, RECORD_SNAPSHOT); }

/* Pushes a part that is text, and an empty string if there is none. */
static void push_text_part(lua_State *L, int index, int part) {
  push_part(L, index, part);
  if (!lua_isnil(L, -1)) return;
  lua_pop(L, 1);
  lua_pushliteral(L, "");
}

void failure_push_traceback(lua_State *L, int index) {
  index = lua_absindex(L, index);
  failure_push_snapshot(L, index);
  if (lua_isnil(L, -1) || test_record(L, index)->has_whole_stack) {
    push_part(L, index, RECORD_FRAMES);
  } else {
    push_text_part(L, index, RECORD_FRAMES);
    snapshot_push_frames(L, -2);
    lua_concat(L, 2);
  }
  lua_remove(L, -2);
}

bool failure_is_plain(lua_State *L, int index) {
  const Record *record = test_record(L, index);
  return record == NULL || record->is_plain;
}

bool failure_was_printed(lua_State *L, int index) {
  const Record *record = test_record(L, index);
  return record != NULL && record->printed;
}

void failure_mark_printed(lua_State *L, int index) {
  Record *record = test_record(L, index);
  if (record != NULL) record->printed = true;
}

void failure_add_note(lua_State *L, int index, const char *note) {
  if (test_record(L, index) == NULL) return;
  index = lua_absindex(L, index);
  push_text_part(L, index, RECORD_NOTES);
  if (lua_rawlen(L, -1) < MOST_NOTE_BYTES) {
    lua_pushfstring(L, "\n  %s", note);
    lua_concat(L, 2);
  }
  lua_setiuservalue(L, index, RECORD_NOTES);
}

void failure_explain(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &explanations_key) == LUA_TNIL) {
    lua_pop(L, 1);
    weak_table_push(L, "k");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &explanations_key);
  }
  lua_pushvalue(L, -3);
  lua_rotate(L, -3, -1);
  lua_rawset(L, -3);
  lua_pop(L, 1);
}

const char *failure_push_notes(lua_State *L, int index) {
  index = lua_absindex(L, index);
  int top = lua_gettop(L);
  const char *explanation = "";
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &explanations_key) != LUA_TNIL) {
    failure_push_error(L, index);
    if (lua_rawget(L, -2) == LUA_TSTRING) explanation = lua_tostring(L, -1);
  }
  push_text_part(L, index, RECORD_NOTES);
  lua_pushfstring(L, "%s%s", explanation, lua_tostring(L, -1));
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
  return lua_tostring(L, -1);
}

void failure_push_task(lua_State *L, int index) { push_part(L, index, RECORD_TASK); }

void failure_push_locals(lua_State *L, int index) { push_part(L, index, RECORD_LOCALS); }

/* The record stays on the stack of the raising function, where a message handler finds it. */
void failure_raise(lua_State *L) {
  failure_push_error(L, -1);
  lua_error(L);
  __builtin_unreachable();
}

bool failure_push_raised(lua_State *L, lua_State *thread, int level) {
  lua_Debug frame;
  if (!lua_getstack(thread, level, &frame) || !lua_checkstack(thread, 1)) return false;
  if (!lua_getinfo(thread, "S", &frame) || *frame.what != 'C') return false;
  int found = 0;
  for (int slot = 1; lua_getlocal(thread, &frame, slot) != NULL; slot++) {
    if (test_record(thread, -1) != NULL) found = slot;
    lua_pop(thread, 1);
  }
  if (found == 0) return false;
  lua_getlocal(thread, &frame, found);
  lua_xmove(thread, L, 1);
  return true;
}

void failure_push_generator_exit(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &generator_exit_key) != LUA_TNIL) return;
  lua_pop(L, 1);
  error_object_push(L, "cancelled", "cancelled because the generator was closed");
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &generator_exit_key);
}

bool failure_is_generator_exit(lua_State *L, int index) {
  if (!lua_istable(L, index)) return false;
  index = lua_absindex(L, index);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &generator_exit_key);
  bool same = lua_rawequal(L, index, -1);
  lua_pop(L, 1);
  return same;
}

bool failure_is_cancellation(lua_State *L, const Loop *loop, int index) {
  if (loop == NULL || !error_object_is(L, index)) return false;
  return (loop->current != NULL && scope_of_cancellation(L, loop->current->scope, index) != NULL) ||
         failure_is_generator_exit(L, index);
}

static bool is_nan(lua_State *L, int index) {
  return lua_type(L, index) == LUA_TNUMBER && isnan(lua_tonumber(L, index));
}

static bool holds_error(lua_State *L, int record, int error) {
  if (test_record(L, record) == NULL) return false;
  error = lua_absindex(L, error);
  lua_getiuservalue(L, record, RECORD_ERROR);
  bool same = lua_rawequal(L, -1, error) || (is_nan(L, -1) && is_nan(L, error));
  lua_pop(L, 1);
  return same;
}

/* In a message handler: pushes the record that is being raised again, if there is one. */
static bool push_known_record(lua_State *L, int error) {
  if (!failure_push_raised(L, L, 1)) return false;
  if (holds_error(L, -1, error)) return true;
  lua_pop(L, 1);
  return false;
}

/* If the record on top has come out of a coroutine, adds the stack that resumed it. */
static void add_resumer(lua_State *L) {
  failure_push_snapshot(L, -1);
  bool has_snapshot = !lua_isnil(L, -1);
  lua_pop(L, 1);
  if (!has_snapshot) return;
  failure_push_traceback(L, -1);
  set_frames(L, 1);
  lua_pushnil(L);
  lua_setiuservalue(L, -2, RECORD_SNAPSHOT);
  ((Record *)lua_touserdata(L, -1))->is_plain = false;
}

/* Replaces the record on top by a copy whose frames are all text. A task may hold the original, so
 * that must not see coroutine.wrap change the error. */
static void copy_record(lua_State *L) {
  Record *copy = lua_newuserdatauv(L, sizeof *copy, RECORD_VALUES);
  *copy = *(Record *)lua_touserdata(L, -2);
  bool has_frames = lua_getiuservalue(L, -2, RECORD_FRAMES) != LUA_TNIL;
  copy->has_whole_stack = lua_getiuservalue(L, -3, RECORD_SNAPSHOT) == LUA_TNIL && has_frames;
  lua_pop(L, 2);
  for (int part = 1; part <= RECORD_VALUES; part++) {
    if (part == RECORD_FRAMES)
      failure_push_traceback(L, -2);
    else
      lua_getiuservalue(L, -2, part);
    lua_setiuservalue(L, -2, part);
  }
  lua_remove(L, -2);
}

static void push_record(lua_State *L, int error, Purpose purpose) {
  bool is_known = push_known_record(L, error);
  if (!is_known) {
    lua_pushvalue(L, error);
    wrap_error(L);
  }
  if (purpose >= FOR_GENERATOR) {
    if (is_known) copy_record(L);
    Record *record = lua_touserdata(L, -1);
    record->is_plain = purpose == FOR_COROUTINE && (!is_known || record->is_plain);
    snapshot_take(L, L, 1);
    lua_setiuservalue(L, -2, RECORD_SNAPSHOT);
  } else if (purpose == FOR_PRINTING && is_known) {
    add_resumer(L);
  } else if (purpose == FOR_PRINTING) {
    lua_pushliteral(L, "");
    set_frames(L, 1);
  }
}

/* Whether the one record gives way to the other without a report, as in Lua. That is for plain
 * coroutines: where the new message quotes the old, or in a script that uses no task or
 * scope but the one it runs in. */
static bool is_replaced_quietly(lua_State *L, const Loop *loop, int older, int newer) {
  if (!failure_is_plain(L, older) || !failure_is_plain(L, newer)) return false;
  if (loop->current == NULL || (loop->spawned == 1 && loop->current->scope->kind == SCOPE_TASK))
    return true;
  failure_push_error(L, newer);
  failure_push_error(L, older);
  bool is_quoted = lua_type(L, -2) == LUA_TSTRING && lua_type(L, -1) == LUA_TSTRING &&
                   strstr(lua_tostring(L, -2), lua_tostring(L, -1)) != NULL;
  lua_pop(L, 2);
  return is_quoted;
}

/* The work of a message handler, whose stack holds the error and then the record that the handler
 * made earlier, or nil. An earlier one means that a `<close>` handler has raised while that error
 * was unwinding. Leaves the error to go on with; and a new record, if it returns true. */
static bool handle(lua_State *L, const Loop *loop, Purpose purpose) {
  bool is_unwinding = !lua_isnil(L, 2);
  if (failure_is_cancellation(L, loop, 1)) {
    if (is_unwinding) failure_push_error(L, 2);
    if (is_unwinding) lua_replace(L, 1);
  } else if (!holds_error(L, 2, 1)) {
    push_record(L, 1, purpose);
    if (is_unwinding && !is_replaced_quietly(L, loop, 2, 3))
      failure_print(L, 2, "an error in a <close> handler has replaced it");
    lua_replace(L, 2);
    return true;
  }
  lua_pop(L, 1);
  return false;
}

int failure_scope_handler(lua_State *L) {
  const Loop *loop = loop_find(L);
  if (loop->current == NULL) return 1;
  int *slot = &loop->current->scope->failure;
  if (*slot != 0)
    lua_rawgeti(L, LUA_REGISTRYINDEX, *slot);
  else
    lua_pushnil(L);
  if (!handle(L, loop, FOR_PRINTING)) return 1;
  if (*slot != 0)
    lua_rawseti(L, LUA_REGISTRYINDEX, *slot);
  else
    *slot = luaL_ref(L, LUA_REGISTRYINDEX);
  return 1;
}

static int own_handler(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  if (handle(L, loop_find(L), (Purpose)lua_tointeger(L, lua_upvalueindex(2))))
    lua_replace(L, lua_upvalueindex(1));
  return 1;
}

static void push_handler(lua_State *L, Purpose purpose) {
  lua_pushnil(L);
  lua_pushinteger(L, purpose);
  lua_pushcclosure(L, own_handler, 2);
}

void failure_push_handler(lua_State *L, bool with_stack) {
  push_handler(L, with_stack ? FOR_PRINTING : FOR_CATCHING);
}

void failure_push_coroutine_handler(lua_State *L, bool is_generator) {
  push_handler(L, is_generator ? FOR_GENERATOR : FOR_COROUTINE);
}

bool failure_is_handler(lua_CFunction function) {
  return function == failure_scope_handler || function == own_handler;
}

/* Chooses between the error and, above it, the handler's record. They differ after an error that
 * calls no handler: memory has run out, or the handler itself has overflowed the stack. */
static void keep_one(lua_State *L) {
  if (holds_error(L, -1, -2)) {
    lua_replace(L, -2);
    return;
  }
  if (test_record(L, -1) != NULL) failure_print(L, -1, "a later error has replaced it");
  lua_pop(L, 1);
}

void failure_resolve_scope(lua_State *L, Scope *scope) {
  if (scope->failure == 0) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, scope->failure);
  luaL_unref(L, LUA_REGISTRYINDEX, scope->failure);
  scope->failure = 0;
  keep_one(L);
}

void failure_resolve(lua_State *L, int handler) {
  lua_getupvalue(L, handler, 1);
  keep_one(L);
}
