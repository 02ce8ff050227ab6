#include "runtime/dump.h"

#include <lauxlib.h>
#include <string.h>

#include "runtime/census.h"
#include "runtime/failure.h"
#include "runtime/group.h"
#include "runtime/report.h"
#include "runtime/text.h"
#include "runtime/wait.h"

enum { MAX_FAILURES = 10, NAME_COLUMNS = 100, MESSAGE_COLUMNS = 300 };

typedef struct Dump {
  Loop *loop;
  Scope *top;
  Nanoseconds now;
  lua_State *L;
  luaL_Buffer buffer;
} Dump;

static void add(Dump *dump, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(dump->L, format, arguments);
  va_end(arguments);
  luaL_addvalue(&dump->buffer);
}

/* Pops `count` values, and adds the string that was on top as part of one line. */
static void add_popped(Dump *dump, int count, int columns) {
  char line[4 * MESSAGE_COLUMNS];
  size_t size;
  const char *text = lua_tolstring(dump->L, -1, &size);
  text_fit(line, sizeof line, columns, text, size);
  lua_pop(dump->L, count);
  luaL_addstring(&dump->buffer, line);
}

static void add_name(Dump *dump, const Task *task) {
  if (task->slot == 0) {
    add(dump, "task");
  } else {
    task_push(dump->L, task);
    task_push_name(dump->L, lua_gettop(dump->L));
    add_popped(dump, 2, NAME_COLUMNS);
  }
  add(dump, " #%I", (lua_Integer)task->number);
}

static void add_sample(Dump *dump, const Sample *sample) {
  for (int i = 0; i < sample->count; i++) {
    if (i > 0) add(dump, ", ");
    add_name(dump, sample->tasks[i]);
    if (task_has_ended(sample->tasks[i])) add(dump, " (which has ended)");
  }
  if (sample->has_more) add(dump, " and others");
}

static void add_spawn_site(Dump *dump, const Task *task) {
  task_push(dump->L, task);
  if (task_push_spawn_site(dump->L, lua_gettop(dump->L)) == NULL) {
    lua_pop(dump->L, 2);
    return;
  }
  lua_pushfstring(dump->L, ", spawned at %s", lua_tostring(dump->L, -1));
  add_popped(dump, 3, MESSAGE_COLUMNS);
}

/* A task may have no line of the user's to stand at, as in `lull.spawn(queue.get, queue)`. */
static void add_site(Dump *dump, const Task *task) {
  lua_Debug frame;
  if (!census_find_site(task, &frame)) {
    add_spawn_site(dump, task);
    return;
  }
  lua_pushfstring(dump->L, " at %s:%d", frame.short_src, frame.currentline);
  add_popped(dump, 1, MESSAGE_COLUMNS);
}

static void add_wait(Dump *dump, const Row *row, const Task *task) {
  add(dump, "waiting for %s", task->wait.kind->name);
  add_site(dump, task);
  DurationText least = text_of_duration(dump->now - row->last_since);
  DurationText most = text_of_duration(dump->now - row->first_since);
  add(dump, ", for %s", least.text);
  if (strcmp(least.text, most.text) != 0) add(dump, " to %s", most.text);
  Nanoseconds deadline = timers_deadline_of(&dump->loop->timers, &task->wait.timer);
  if (row->count == 1 && deadline != NEVER)
    add(dump, ", with %s to go", text_of_duration(deadline - dump->now).text);
  if (row->holders.count == 0) return;
  add(dump, ", held by ");
  add_sample(dump, &row->holders);
}

static void add_who(Dump *dump, const Row *row, const Task *task) {
  if (row->count > 1) add(dump, "%I tasks (", (lua_Integer)row->count);
  add_sample(dump, &row->tasks);
  if (row->count > 1) add(dump, ")");
  if (task->daemon) add(dump, " [daemon]");
  if (census_is_shielded(task)) add(dump, " [cancelled, but shielded]");
  if (row->is_flattened) add(dump, " [at any depth]");
}

/* It recurses no deeper than the census is. */
static void add_rows(Dump *dump, const Row *parent, int depth) { // NOLINT(misc-no-recursion)
  for (const Row *row = parent->first_child; row != NULL; row = row->next) {
    const Task *task = row->tasks.tasks[0];
    add(dump, "\n");
    for (int i = 0; i < depth; i++) add(dump, "  ");
    add_who(dump, row, task);
    add(dump, ": ");
    if (task->state == TASK_WAITING) {
      add_wait(dump, row, task);
    } else {
      add(dump, task->state == TASK_NEW     ? "not started"
                : task->state == TASK_READY ? "ready"
                                            : "running");
      add_site(dump, task);
    }
    add_rows(dump, row, depth + 1);
  }
}

/* Pushes a list of the first few failed tasks that nobody has awaited, and counts them all. */
static lua_Integer push_unawaited(lua_State *L, Scope *root) {
  lua_Integer count = 0;
  lua_createtable(L, MAX_FAILURES, 0);
  for (Scope *scope = root; scope != NULL; scope = scope_walk(scope, root, true)) {
    if (scope->kind != SCOPE_RUN) continue;
    List *unawaited = &group_of_scope(scope)->unawaited;
    for (Link *link = unawaited->next; link != unawaited; link = link->next) {
      if (++count > MAX_FAILURES) continue;
      task_push(L, CONTAINER_OF(link, Task, sibling));
      lua_rawseti(L, -2, count);
    }
  }
  return count;
}

/* The user's `__tostring` runs here and may await any of them, so `list` keeps them alive. */
static void add_failure(Dump *dump, int list, lua_Integer position) {
  lua_State *L = dump->L;
  lua_rawgeti(L, list, position);
  int index = lua_gettop(L);
  const char *name = task_push_name(L, index);
  lua_getiuservalue(L, index, TASK_CONTENT);
  failure_push_error(L, index + 2);
  const char *message = failure_push_message(L, index + 3);
  const Task *task = lua_touserdata(L, index);
  lua_pushfstring(L, "%s #%I: %s", name, (lua_Integer)task->number, message);
  add_popped(dump, lua_gettop(L) - index + 1, MESSAGE_COLUMNS);
}

static void add_failures(Dump *dump, int list, lua_Integer count) {
  if (count > 0) add(dump, "\nfailed, and not awaited:");
  for (lua_Integer position = 1; position <= count && position <= MAX_FAILURES; position++) {
    add(dump, "\n  ");
    add_failure(dump, list, position);
  }
  if (count > MAX_FAILURES) add(dump, "\n  and %I more", count - MAX_FAILURES);
}

static int push_tree(lua_State *L) {
  Dump *dump = lua_touserdata(L, 1);
  dump->L = L;
  dump->now = clock_now(&dump->loop->clock);
  lua_Integer failures = push_unawaited(L, &dump->loop->root->block.scope);
  int list = lua_gettop(L);
  const Row *root = census_push(L, dump->top);
  luaL_buffinit(L, &dump->buffer);
  add_rows(dump, root, 1);
  add_failures(dump, list, failures);
  luaL_pushresult(&dump->buffer);
  return 1;
}

/* Pushes the lines of the tree, each after a new line; or, returning false, an error. Needs two
 * free stack slots. */
static bool try_push_tree(lua_State *L, Loop *loop, Scope *top) {
  Dump dump = {.loop = loop, .top = top};
  bool was_collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (was_collecting) lua_gc(L, LUA_GCSTOP);
  lua_pushcfunction(L, push_tree);
  lua_pushlightuserdata(L, &dump);
  int status = lua_pcall(L, 1, 1, 0);
  if (was_collecting) lua_gc(L, LUA_GCRESTART);
  return status == LUA_OK;
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

void dump_push(lua_State *L, Loop *loop) {
  lua_pushfstring(L, "%I task%s", (lua_Integer)loop->tasks, plural(loop->tasks));
  if (loop->root == NULL) return;
  if (!try_push_tree(L, loop, &loop->root->block.scope)) lua_error(L);
  lua_concat(L, 2);
}

/* The text stays on the scratch stack, for the caller to pop. */
static const char *push_for_report(Loop *loop, Scope *top) {
  if (try_push_tree(loop->scratch, loop, top)) return lua_tostring(loop->scratch, -1);
  return "\n  (not enough memory to list the tasks)";
}

void dump_print(Loop *loop) {
  size_t count = loop->tasks;
  report("%zu task%s%s", count, plural(count), push_for_report(loop, &loop->root->block.scope));
  lua_pop(loop->scratch, 1);
}

void dump_deadlock(Loop *loop, Scope *top, const char *reason) {
  report("deadlock: %s%s", reason, push_for_report(loop, top));
  lua_pop(loop->scratch, 1);
}
