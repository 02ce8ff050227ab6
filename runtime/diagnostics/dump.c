#include "runtime/diagnostics/dump.h"

#include <lauxlib.h>
#include <string.h>

#include "runtime/base/report.h"
#include "runtime/base/text.h"
#include "runtime/diagnostics/cycle.h"
#include "runtime/diagnostics/task_tree.h"
#include "runtime/diagnostics/wait_graph.h"
#include "runtime/scheduler/deadlock.h"
#include "runtime/scheduler/failure.h"
#include "runtime/scheduler/group.h"
#include "runtime/scheduler/instrument.h"
#include "runtime/scheduler/reports.h"

enum {
  MAX_FAILURES = 10,
  MAX_CYCLE = 6,
  MAX_CLAUSES = 4,
  NAME_COLUMNS = 100,
  MESSAGE_COLUMNS = 300
};

typedef struct Dump {
  Loop *loop;
  Scope *top;
  Nanoseconds now;
  TaskFilter *includes;
  bool is_hang; /* it is the report of a deadlock, or of stuck tasks */
  bool has_ended_holder;
  const Task *stuck; /* of a report of stuck tasks: the one whose wait explains the most */
  const char *help;  /* of some wait */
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

/* A task that has ended is known only to what it still holds. */
static void push_name(lua_State *L, const Task *task) {
  if (task_has_ended(task)) {
    Label label;
    task_tree_copy_label(&label, task);
    lua_pushfstring(L, label.line > 0 ? "%s:%d" : "%s", label.text, label.line);
  } else {
    task_push(L, task);
    task_push_name(L, -1);
    lua_remove(L, -2);
  }
}

static void add_name(Dump *dump, const Task *task) {
  push_name(dump->L, task);
  add_popped(dump, 1, NAME_COLUMNS);
  add(dump, " #%I", (lua_Integer)task->number);
}

static bool have_one_name(lua_State *L, const Task *one, const Task *other) {
  push_name(L, one);
  push_name(L, other);
  bool equal = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return equal;
}

static void add_sample(Dump *dump, const Sample *sample) {
  for (int i = 0; i < sample->count; i++) {
    const Task *task = sample->tasks[i];
    if (i > 0) add(dump, ", ");
    if (i > 0 && have_one_name(dump->L, sample->tasks[i - 1], task))
      add(dump, "#%I", (lua_Integer)task->number);
    else
      add_name(dump, task);
    if (!task_has_ended(task)) continue;
    add(dump, " (which has ended)");
    dump->has_ended_holder = true;
  }
  if (sample->has_more) add(dump, " and others");
}

static void add_spawn_site(Dump *dump, const Task *task) {
  task_push(dump->L, task);
  if (task_push_spawn_site(dump->L, lua_gettop(dump->L)) == NULL) {
    lua_pop(dump->L, 2);
    return;
  }
  lua_pushfstring(dump->L, " (spawned at %s)", lua_tostring(dump->L, -1));
  add_popped(dump, 3, MESSAGE_COLUMNS);
}

/* A task may have no line of the user's to stand at, as in `lull.spawn(queue.get, queue)`. */
static void add_site(Dump *dump, const Task *task) {
  lua_Debug frame;
  if (!task_tree_find_site(task, &frame)) {
    add_spawn_site(dump, task);
    return;
  }
  lua_pushfstring(dump->L, " at %s:%d", frame.short_src, frame.currentline);
  add_popped(dump, 1, MESSAGE_COLUMNS);
}

/* The earliest of the task's own timeouts that can end its wait, or NEVER. */
static Nanoseconds next_timeout(const Task *task) {
  Nanoseconds earliest = NEVER;
  for (Scope *scope = task->scope; scope->kind != SCOPE_TASK && scope->kind != SCOPE_SHIELD;
       scope = scope->parent) {
    if (scope->kind != SCOPE_TIMEOUT) continue;
    const Timer *timer = &CONTAINER_OF(scope, Block, scope)->timer;
    Nanoseconds deadline = timers_deadline_of(&task->loop->timers, timer);
    if (deadline < earliest) earliest = deadline;
  }
  return earliest;
}

static void add_deadline(Dump *dump, const Task *task) {
  Nanoseconds own = timers_deadline_of(&dump->loop->timers, &task->wait.timer);
  Nanoseconds timeout = next_timeout(task), deadline = own < timeout ? own : timeout;
  if (deadline == NEVER) return;
  if (deadline < dump->now)
    add(dump, ", %s overdue", text_of_duration(dump->now - deadline).text);
  else
    add(dump, own < timeout ? ", with %s to go" : ", with a timeout in %s",
        text_of_duration(deadline - dump->now).text);
}

/* A task that is awaited is its own holder. */
static bool waits_for_task(const Task *task) {
  const WaitKind *kind = task->wait.own.kind;
  return kind->holder != NULL && kind->holder(&task->wait.own) == task->wait.own.subject;
}

static ObjectName name_of(const Clause *clause) {
  const ObjectName *name = wait_facts_of(clause).name;
  return name != NULL ? *name : (ObjectName){0};
}

static void add_object_name(Dump *dump, ObjectName name) {
  lua_pushfstring(dump->L, name.line > 0 ? " (made at %s:%d)" : " '%s'", name.text, name.line);
  add_popped(dump, 1, NAME_COLUMNS);
}

/* Lists the first few clauses of a select, which are linked last first. */
static void add_clauses(Dump *dump, const Clause *clause) {
  const Clause *first[MAX_CLAUSES];
  size_t count = 0;
  for (; clause != NULL; clause = clause->next) first[count++ % MAX_CLAUSES] = clause;
  for (size_t nth = 0; nth < count && nth < MAX_CLAUSES; nth++) {
    clause = first[(count - 1 - nth) % MAX_CLAUSES];
    add(dump, "%s%s", nth == 0 ? " [" : ", ", clause->kind->name);
    ObjectName name = name_of(clause);
    if (name.text != NULL && (name.line == 0 || dump->is_hang)) add_object_name(dump, name);
  }
  if (count > 0) add(dump, count > MAX_CLAUSES ? ", ...]" : "]");
}

static void add_wait(Dump *dump, const Row *row, const Task *task) {
  add(dump, "waiting for %s", task->wait.own.kind->name);
  ObjectName name = name_of(&task->wait.own);
  if (name.text != NULL && name.line == 0) add_object_name(dump, name);
  if (task->wait.own.kind->shows_clauses || dump->is_hang) add_clauses(dump, task->wait.own.next);
  if (task->wait.own.kind->help != NULL) dump->help = task->wait.own.kind->help;
  add_site(dump, task);
  DurationText least = text_of_duration(dump->now - row->last_since);
  DurationText most = text_of_duration(dump->now - row->first_since);
  add(dump, ", for %s", least.text);
  if (strcmp(least.text, most.text) != 0) add(dump, " to %s", most.text);
  if (row->count == 1) add_deadline(dump, task);
  if (row->holders.count > 0) add(dump, waits_for_task(task) ? ", namely " : ", held by ");
  add_sample(dump, &row->holders);
  if (name.line == 0 || !dump->is_hang) return;
  lua_pushfstring(dump->L, "; the %s was made at %s:%d", name.noun, name.text, name.line);
  add_popped(dump, 1, MESSAGE_COLUMNS);
}

static void add_who(Dump *dump, const Row *row, const Task *task) {
  if (row->count > 1) add(dump, "%I tasks (", (lua_Integer)row->count);
  add_sample(dump, &row->tasks);
  if (row->count > 1) add(dump, ")");
  if (task->daemon) add(dump, " [daemon]");
  if (task_tree_is_shielded(task)) add(dump, " [cancelled, but shielded]");
  if (row->is_flattened) add(dump, " [at any depth]");
}

/* It recurses no deeper than the task tree is. */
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

static void add_cycle(Dump *dump, Cycle cycle) {
  if (cycle.count == 0) return;
  size_t shown = cycle.count <= MAX_CYCLE ? cycle.count : MAX_CYCLE - 1;
  add(dump, "\ncycle: ");
  for (size_t i = 0; i < shown; i++) {
    add_name(dump, cycle.tasks[i]);
    add(dump, i == 0 ? " waits for " : ", which waits for ");
  }
  if (shown < cycle.count)
    add(dump, "a chain of %I more, which waits for ", (lua_Integer)(cycle.count - shown));
  add_name(dump, cycle.tasks[0]);
}

static void add_cause(Dump *dump, bool is_explained) {
  const Clause *own = &dump->stuck->wait.own, *clause = own->next != NULL ? own->next : own;
  WaitFacts facts = wait_facts_of(clause);
  const Task *holder = clause->kind->holder != NULL ? clause->kind->holder(clause) : NULL;
  if (facts.obstacle != NULL) {
    add(dump, "\ncause: %s", facts.obstacle);
  } else if (is_explained) {
    return;
  } else if (holder != NULL) {
    add(dump, "\ncause: ");
    add_name(dump, holder);
    add(dump, " is stuck, and ");
    add_name(dump, dump->stuck);
    add(dump, " waits for it");
  } else if (facts.key != NULL) {
    add(dump, "\ncause: no task that can still run has a reference to what ");
    add_name(dump, dump->stuck);
    add(dump, " waits for");
  } else {
    add(dump, "\ncause: a task that was reported before is stuck");
  }
  if (facts.culprit == NULL) return;
  add(dump, "; the last to fail was ");
  add_name(dump, facts.culprit);
}

/* Pushes a list of the first few failed tasks that nobody has awaited, and counts them all. Those
 * that were reported and then collected are added to `forgotten`. */
static lua_Integer push_unawaited(lua_State *L, Scope *root, lua_Integer *forgotten) {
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
    *forgotten += (lua_Integer)group_of_scope(scope)->forgotten;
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

static void add_failures(Dump *dump, int list, lua_Integer count, lua_Integer forgotten) {
  if (count + forgotten > 0)
    add(dump, "\nfailed, and not awaited%s:", dump->is_hang ? " (which may be the cause)" : "");
  for (lua_Integer position = 1; position <= count && position <= MAX_FAILURES; position++) {
    add(dump, "\n  ");
    add_failure(dump, list, position);
  }
  lua_Integer more = forgotten + (count > MAX_FAILURES ? count - MAX_FAILURES : 0);
  if (more > 0) add(dump, "\n  and %I more", more);
}

static int push_tree(lua_State *L) {
  Dump *dump = lua_touserdata(L, 1);
  dump->L = L;
  dump->now = clock_now(&dump->loop->clock);
  lua_Integer forgotten = 0;
  lua_Integer failures = push_unawaited(L, &dump->loop->root->block.scope, &forgotten);
  int list = lua_gettop(L);
  const Row *root = task_tree_push(L, dump->top, dump->includes);
  Cycle cycle = cycle_push(L, dump->loop, dump->top, dump->includes);
  luaL_buffinit(L, &dump->buffer);
  add_rows(dump, root, 1);
  add_cycle(dump, cycle);
  if (dump->stuck != NULL) add_cause(dump, cycle.count > 0 || dump->has_ended_holder);
  add_failures(dump, list, failures, forgotten);
  if (dump->has_ended_holder)
    add(dump, "\nhelp: a task's end releases no lock; take it with `local _ <close> = "
              "lock:acquire()`");
  if (dump->is_hang && dump->help != NULL) add(dump, "\nhelp: %s", dump->help);
  luaL_pushresult(&dump->buffer);
  return 1;
}

/* Pushes the lines of the tree, each after a new line; or, returning false, an error. Needs two
 * free stack slots. */
static bool try_push_tree(lua_State *L, Dump dump) {
  bool was_collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
  if (was_collecting) lua_gc(L, LUA_GCSTOP);
  lua_pushcfunction(L, push_tree);
  lua_pushlightuserdata(L, &dump);
  int status = lua_pcall(L, 1, 1, 0);
  if (was_collecting) lua_gc(L, LUA_GCRESTART);
  return status == LUA_OK;
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static bool is_any(const Task *task) { return task != NULL; }

static Dump of_all_tasks(Loop *loop) {
  return (Dump){.loop = loop, .includes = is_any, .top = &loop->root->block.scope};
}

void dump_push(lua_State *L, Loop *loop) {
  lua_pushfstring(L, "%I task%s", (lua_Integer)loop->tasks, plural(loop->tasks));
  if (loop->root == NULL) return;
  if (!try_push_tree(L, of_all_tasks(loop))) lua_error(L);
  lua_concat(L, 2);
}

/* The text stays on the scratch stack, for the caller to pop. */
static const char *push_for_report(Dump dump) {
  if (try_push_tree(dump.loop->scratch, dump)) return lua_tostring(dump.loop->scratch, -1);
  return "\n  (not enough memory to list the tasks)";
}

void dump_print(Loop *loop) {
  size_t count = loop->tasks;
  report("%zu task%s%s", count, plural(count), push_for_report(of_all_tasks(loop)));
  lua_pop(loop->scratch, 1);
}

static void on_deadlock(Instrument *instrument, Task *none) {
  (void)none;
  Loop *loop = instrument->loop;
  const char *reason = deadlock_is_among_daemons(loop)
                           ? "only daemons have run in 1,000,000 jumps of virtual time"
                           : "every task is waiting, and nothing can wake any of them";
  Dump dump = {.loop = loop, .top = deadlock_scope(loop), .includes = is_any, .is_hang = true};
  const char *tree = push_for_report(dump);
  reports_send(NULL, loop, &(Report){.kind = REPORT_DEADLOCK}, "deadlock: %s%s", reason, tree);
  lua_pop(loop->scratch, 1);
}

static bool is_newly_stuck(const Task *task) {
  return task->state == TASK_WAITING && task->wait.own.finding == FINDING_STUCK;
}

/* A task that waits for other tasks is stuck only because they are. */
static int rank_as_cause(const Task *task) {
  WaitFacts facts = wait_facts_of(&task->wait.own);
  if (wait_group_of(task) != NULL || facts.nth_task != NULL || waits_for_task(task)) return 0;
  if (facts.obstacle != NULL) return 3;
  return task->wait.own.kind->holder == NULL ? 2 : 1;
}

void dump_report_stuck(Loop *loop) {
  Dump dump = {
      .loop = loop, .top = &loop->root->block.scope, .includes = is_newly_stuck, .is_hang = true};
  size_t count = 0;
  int best = -1;
  for (Scope *scope = dump.top; scope != NULL; scope = scope_walk(scope, dump.top, true)) {
    if (scope->kind != SCOPE_TASK || !is_newly_stuck(scope->task)) continue;
    int rank = rank_as_cause(scope->task);
    if (rank > best) best = rank, dump.stuck = scope->task;
    count++;
  }
  if (dump.stuck == NULL) return;
  Report details = {REPORT_STUCK, dump.stuck, .duration = loop_now(loop) - dump.stuck->wait.since};
  lua_Debug frame;
  if (task_tree_find_site(dump.stuck, &frame)) {
    details.file = frame.short_src;
    details.line = frame.currentline;
  }
  const char *tree = push_for_report(dump);
  reports_send(NULL, loop, &details, "stuck: %zu task%s cannot go on, while the program does%s",
               count, plural(count), tree);
  lua_pop(loop->scratch, 1);
}

void dump_report_cleanup(Loop *loop, Nanoseconds duration) {
  const char *tree = push_for_report(of_all_tasks(loop));
  reports_send(NULL, loop, &(Report){REPORT_STUCK, .duration = duration},
               "stuck: the program is to exit, and has waited %s for these tasks to clean up%s\n"
               "help: a second SIGINT or SIGTERM ends it at once",
               text_of_duration(duration).text, tree);
  lua_pop(loop->scratch, 1);
}

void dump_attach(lua_State *L, Loop *loop) {
  static const InstrumentKind kind = {sizeof(Instrument), {[EVENT_DEADLOCK] = on_deadlock}};
  instrument_attach(L, loop, &kind);
}
