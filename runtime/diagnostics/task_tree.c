#include "runtime/diagnostics/task_tree.h"

#include <lauxlib.h>
#include <string.h>

#include "runtime/base/traceback.h"
#include "runtime/scheduler/wait.h"

/* A set of alike tasks. */
typedef struct Class {
  size_t count;
} Class;

/* What alike tasks have in common. It is compared as bytes. */
typedef struct ClassKey {
  const Class *parent;
  const WaitKind *kind;
  const char *source;
  int line, spawn_line;
  unsigned char state;
  bool is_daemon, is_shielded, is_flattened;
} ClassKey;

typedef struct Member {
  Task *task;
  struct Member *parent, *shown_under;
  int depth;
  Class *class;
  Row *row;
} Member;

bool task_tree_find_site(const Task *task, lua_Debug *frame) {
  if (task->state == TASK_NEW) return false;
  return traceback_find_caller(task->active, 0, frame) ||
         traceback_find_caller(task->thread, 0, frame);
}

void task_tree_copy_label(Label *label, const Task *task) {
  const char *text = task->label != NULL ? task->label : "?";
  size_t length = strnlen(text, sizeof label->text - 1);
  memcpy(label->text, text, length);
  label->text[length] = '\0';
  label->line = task->label != NULL ? task->label_line : 0;
}

/* The record that the table on top of the stack keeps under these bytes; zeroed if it is new. */
static void *intern(lua_State *L, const void *key, size_t key_size, size_t size) {
  lua_pushlstring(L, key, key_size);
  if (lua_rawget(L, -2) == LUA_TNIL) {
    lua_pop(L, 1);
    memset(lua_newuserdatauv(L, size, 0), 0, size);
    lua_pushlstring(L, key, key_size);
    lua_pushvalue(L, -2);
    lua_rawset(L, -4);
  }
  void *record = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return record;
}

static void classify(lua_State *L, Member *member) {
  const Task *task = member->task;
  ClassKey key;
  memset(&key, 0, sizeof key);
  lua_Debug frame;
  if (task_tree_find_site(task, &frame)) {
    key.source = frame.source;
    key.line = frame.currentline;
  }
  key.parent = member->shown_under->class;
  key.kind = task->state == TASK_WAITING ? task->wait.own.kind : NULL;
  key.spawn_line = task->spawn_line;
  key.state = task->state;
  key.is_daemon = task->daemon;
  key.is_shielded = task_tree_is_shielded(task);
  key.is_flattened = member->depth > TASK_TREE_MAX_DEPTH;
  member->class = intern(L, &key, sizeof key, sizeof(Class));
  member->class->count++;
}

/* Fills in the member after `previous`. Parents come first in the walk, so this task's is among the
 * ancestors of the last; no member is climbed past twice. */
static Member *add_member(Member *previous, Task *task) {
  Member *member = previous + 1, *parent = previous;
  while (parent->task != NULL && parent->task != task->own_scope.parent->task)
    parent = parent->parent;
  *member = (Member){.task = task, .parent = parent, .depth = parent->depth + 1};
  member->shown_under = parent->depth > TASK_TREE_MAX_DEPTH ? parent->shown_under : parent;
  return member;
}

static void sample_add(Sample *sample, Task *task) {
  if (task == NULL) return;
  for (int i = 0; i < sample->count; i++) {
    if (sample->tasks[i] == task) return;
  }
  if (sample->count == SAMPLE_SIZE) sample->has_more = true;
  if (!sample->has_more) sample->tasks[sample->count++] = task;
}

static void row_attach(Row *row, Row *parent) {
  row->parent = parent;
  *(parent->last_child != NULL ? &parent->last_child->next : &parent->first_child) = row;
  parent->last_child = row;
}

static void row_add(Row *row, Task *task) {
  row->count++;
  sample_add(&row->tasks, task);
  if (task->state != TASK_WAITING) return;
  Nanoseconds since = task->wait.since;
  if (row->count == 1 || since < row->first_since) row->first_since = since;
  if (since > row->last_since) row->last_since = since;
  if (task->wait.own.kind->holder != NULL)
    sample_add(&row->holders, task->wait.own.kind->holder(&task->wait.own));
}

static void place(lua_State *L, Member *member) {
  Row *parent = member->shown_under->row;
  bool shares = member->class->count > TASK_TREE_MAX_ALIKE;
  const void *key[] = {parent, shares ? (void *)member->class : (void *)member};
  Row *row = member->row = intern(L, key, sizeof key, sizeof(Row));
  if (row->count == 0) row_attach(row, parent);
  row->is_flattened = member->depth > TASK_TREE_MAX_DEPTH;
  row_add(row, member->task);
}

/* Whether the walk meets this scope's task here for the first time. */
static bool introduces_task(const Scope *scope, const Scope *top) {
  return scope->task != NULL && (scope->kind == SCOPE_TASK || scope == top);
}

Row *task_tree_push(lua_State *L, Scope *top, TaskFilter *includes) {
  size_t count = 0;
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true))
    count += introduces_task(scope, top);
  luaL_checkstack(L, 6, NULL);
  Member *members = lua_newuserdatauv(L, (count + 1) * sizeof(Member), 0), *last = members;
  lua_newtable(L);
  *members = (Member){.row = intern(L, "", 0, sizeof(Row))};
  for (Scope *scope = top; scope != NULL; scope = scope_walk(scope, top, true)) {
    if (!introduces_task(scope, top) || !includes(scope->task)) continue;
    last = add_member(last, scope->task);
    classify(L, last);
  }
  for (Member *member = members + 1; member <= last; member++) place(L, member);
  Row *root = members->row;
  lua_remove(L, -2);
  return root;
}
