#include "runtime/timers.h"

#include <stdlib.h>

/* Four children lie in two cache lines, and halve the depth of a binary heap. */
#define ARITY 4

static bool is_earlier(const TimerEntry *left, const TimerEntry *right) {
  return left->deadline != right->deadline ? left->deadline < right->deadline
                                           : left->sequence < right->sequence;
}

static void place(Timers *timers, size_t index, TimerEntry entry) {
  timers->entries[index] = entry;
  entry.timer->position = index + 1;
}

/* Each moves the hole at `index` towards where `entry` belongs, and returns the hole. */
static size_t sift_up(Timers *timers, size_t index, const TimerEntry *entry) {
  while (index > 0) {
    size_t parent = (index - 1) / ARITY;
    if (!is_earlier(entry, &timers->entries[parent])) break;
    place(timers, index, timers->entries[parent]);
    index = parent;
  }
  return index;
}

/* In a large heap, each level is a miss in the cache. This starts on the next one early. */
static void prefetch_children(const Timers *timers, size_t first_parent) {
  size_t first = first_parent * ARITY + 1;
  for (size_t child = first; child < first + ARITY * ARITY && child < timers->count; child += 2)
    __builtin_prefetch(&timers->entries[child]);
}

static size_t sift_down(Timers *timers, size_t index, const TimerEntry *entry) {
  for (size_t first; (first = index * ARITY + 1) < timers->count;) {
    prefetch_children(timers, first);
    size_t earliest = first;
    for (size_t child = first + 1; child < first + ARITY && child < timers->count; child++)
      if (is_earlier(&timers->entries[child], &timers->entries[earliest])) earliest = child;
    if (!is_earlier(&timers->entries[earliest], entry)) break;
    place(timers, index, timers->entries[earliest]);
    index = earliest;
  }
  return index;
}

static void publish_earliest(Timers *timers) {
  atomic_store_explicit(&timers->earliest, timers_next_deadline(timers), memory_order_relaxed);
}

static bool grow(Timers *timers) {
  size_t capacity = timers->capacity > 0 ? timers->capacity * 2 : 64;
  TimerEntry *entries = realloc(timers->entries, capacity * sizeof *entries);
  if (entries == NULL) return false;
  timers->entries = entries;
  timers->capacity = capacity;
  return true;
}

bool timers_start(Timers *timers, Timer *timer, Nanoseconds deadline) {
  if (timers->count == timers->capacity && !grow(timers)) return false;
  TimerEntry entry = {deadline, timers->sequence++, timer};
  place(timers, sift_up(timers, timers->count++, &entry), entry);
  publish_earliest(timers);
  return true;
}

void timers_stop(Timers *timers, Timer *timer) {
  if (timer->position == 0) return;
  size_t hole = timer->position - 1;
  timer->position = 0;
  TimerEntry last = timers->entries[--timers->count];
  if (hole < timers->count)
    place(timers, sift_down(timers, sift_up(timers, hole, &last), &last), last);
  publish_earliest(timers);
}

void timers_expire(Timers *timers, Nanoseconds now) {
  while (timers->count > 0 && timers->entries[0].deadline <= now) {
    Timer *timer = timers->entries[0].timer;
    timers_stop(timers, timer);
    timer->expire(timer);
  }
}

void timers_free(Timers *timers) {
  for (size_t index = 0; index < timers->count; index++) timers->entries[index].timer->position = 0;
  free(timers->entries);
  *timers = (Timers){.earliest = NEVER};
}
