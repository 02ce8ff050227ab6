#include "runtime/scheduler/chooser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"

#define NAME_COLUMNS 64

/* Tasks. */

History *chooser_history(Chooser *chooser, const Task *task) {
  size_t place = task != NULL ? address_map_get(&chooser->places, (uintptr_t)task) : 0;
  return place != 0 ? &chooser->histories[place - 1] : &chooser->outside;
}

static History *make_history(Chooser *chooser, const Task *task) {
  size_t *place = address_map_put(&chooser->places, (uintptr_t)task);
  if (place == NULL) return NULL;
  if (*place == 0 && chooser->history_count == chooser->history_capacity) {
    size_t capacity = 2 * chooser->history_capacity + 16;
    History *larger = reallocarray(chooser->histories, capacity, sizeof *larger);
    if (larger == NULL) return NULL;
    chooser->histories = larger;
    chooser->history_capacity = capacity;
  }
  if (*place == 0) *place = ++chooser->history_count;
  return &chooser->histories[*place - 1];
}

static void on_spawned(Instrument *instrument, Task *task) {
  Chooser *chooser = (Chooser *)instrument;
  if (chooser->strategy == STRATEGY_SHUFFLE && chooser->log == NULL) return;
  History *parent = chooser_history(chooser, loop_current(instrument->loop));
  uint64_t state = ~parent->identity + ++parent->children;
  History *history = make_history(chooser, task);
  if (history != NULL) *history = (History){.identity = random_next(&state)};
}

static void on_stop(Instrument *instrument, Task *none) {
  (void)none;
  Chooser *chooser = (Chooser *)instrument;
  address_map_clear(&chooser->places);
  free(chooser->histories);
  free(chooser->candidates);
  free(chooser->given);
}

static const InstrumentKind chooser_kind = {sizeof(Chooser),
                                            {[EVENT_SPAWNED] = on_spawned, [EVENT_STOP] = on_stop}};

Chooser *chooser_of(const Loop *loop) { return instrument_find(loop, &chooser_kind); }

Chooser *chooser_attach(lua_State *L, Loop *loop) {
  return instrument_attach(L, loop, &chooser_kind);
}

/* The log. */

size_t chooser_log(Chooser *chooser, ChoiceKind kind, uint64_t key, uint64_t value) {
  ChoiceLog *log = chooser->log;
  if (log == NULL || log->count == LOG_CAPACITY) return SIZE_MAX;
  log->departures[log->count] = (Departure){kind, key, value};
  return log->count++;
}

char *chooser_begin_line(const Chooser *chooser, size_t place) {
  if (chooser->strategy != STRATEGY_REPLAY || place >= STORY_LINES) return NULL;
  char *line = chooser->log->story[place];
  *line = '\0';
  return line;
}

static void append_name(char *line, const Task *task) {
  const char *label = task->label == NULL ? "?" : task->label;
  char name[NAME_COLUMNS + 1];
  text_fit(name, sizeof name, NAME_COLUMNS, label, strlen(label));
  if (task->is_named)
    text_append(line, STORY_WIDTH, "'%s'", name);
  else
    text_append(line, STORY_WIDTH, "'%s:%d'", name, task->label_line);
}

static bool have_same_name(const Task *one, const Task *other) {
  char names[2][STORY_WIDTH] = {"", ""};
  append_name(names[0], one);
  append_name(names[1], other);
  return strcmp(names[0], names[1]) == 0;
}

/* A task that has not started has no frame yet, but its function is on its stack. */
static void append_site(char *line, const Task *task) {
  lua_Debug frame;
  if (traceback_find_caller(task->active, 0, &frame)) {
    text_append(line, STORY_WIDTH, " at %s:%d", frame.short_src, frame.currentline);
  } else if (task->state == TASK_NEW && task->is_named) {
    for (int index = 1; index <= lua_gettop(task->thread); index++) {
      if (!lua_checkstack(task->thread, 1)) return;
      if (!traceback_find_definition(task->thread, index, &frame)) continue;
      text_append(line, STORY_WIDTH, " at %s:%d", frame.short_src, frame.linedefined);
      return;
    }
  }
}

void chooser_tell_order(Chooser *chooser, size_t place, const Task *other, const Task *task,
                        uint64_t held) {
  char *line = chooser_begin_line(chooser, place);
  if (line == NULL) return;
  bool needs_numbers = have_same_name(task, other);
  text_append(line, STORY_WIDTH, "task ");
  append_name(line, other);
  if (needs_numbers) text_append(line, STORY_WIDTH, " #%" PRIu32, other->number);
  text_append(line, STORY_WIDTH, " ran before ");
  append_name(line, task);
  if (needs_numbers) text_append(line, STORY_WIDTH, " #%" PRIu32, task->number);
  append_site(line, task);
  if (held > 0)
    text_append(line, STORY_WIDTH, ", which was held back for %" PRIu64 " turn%s", held,
                held == 1 ? "" : "s");
}
