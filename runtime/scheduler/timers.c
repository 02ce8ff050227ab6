#include "runtime/scheduler/timers.h"

#include <stdlib.h>

/* Four children lie side by side in memory, and halve the depth of a binary heap. */
#define ARITY 4

/* So many entries at the top of the heap are used often enough to stay in the cache. */
#define CACHED_ENTRIES 1024

static bool is_earlier(const TimerEntry *left, const TimerEntry *right) {
  return left->deadline != right->deadline ? left->deadline < right->deadline
                                           : left->sequence < right->sequence;
}

static void place(Timers *timers, size_t index, TimerEntry entry) {
  timers->entries[index] = entry;
  timers->positions[entry.ticket] = (uint32_t)index;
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
  if (first < CACHED_ENTRIES) return;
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
  if (timers->capacity > UINT32_MAX / 2) return false;
  uint32_t capacity = timers->capacity > 0 ? timers->capacity * 2 : 64;
  TimerEntry *entries = realloc(timers->entries, capacity * sizeof *entries);
  if (entries == NULL) return false;
  timers->entries = entries;
  uint32_t *positions = realloc(timers->positions, (capacity + 1) * sizeof *positions);
  if (positions == NULL) return false;
  timers->positions = positions;
  timers->capacity = capacity;
  return true;
}

bool timers_start(Timers *timers, Timer *timer, Nanoseconds deadline) {
  if (timers->count == timers->capacity && !grow(timers)) return false;
  bool has_free_ticket = timers->count < timers->issued;
  timer->ticket = has_free_ticket ? timers->entries[timers->count].ticket : ++timers->issued;
  TimerEntry entry = {deadline, timers->sequence++, timer, timer->ticket};
  place(timers, sift_up(timers, timers->count++, &entry), entry);
  publish_earliest(timers);
  return true;
}

void timers_stop(Timers *timers, Timer *timer) {
  if (!timer_is_running(timer)) return;
  size_t hole = timers->positions[timer->ticket];
  TimerEntry last = timers->entries[--timers->count];
  timers->entries[timers->count].ticket = timer->ticket;
  timer->ticket = 0;
  if (hole < timers->count)
    place(timers, sift_down(timers, sift_up(timers, hole, &last), &last), last);
  publish_earliest(timers);
}

/* One of the root's children expires next. */
static void prefetch_successors(const Timers *timers) {
  for (size_t child = 1; child <= ARITY && child < timers->count; child++)
    __builtin_prefetch(timers->entries[child].timer);
}

void timers_expire(Timers *timers, Nanoseconds now) {
  while (timers->count > 0 && timers->entries[0].deadline <= now) {
    Timer *timer = timers->entries[0].timer;
    prefetch_successors(timers);
    timers_stop(timers, timer);
    timer->expire(timer);
  }
}

void timers_free(Timers *timers) {
  for (size_t index = 0; index < timers->count; index++) timers->entries[index].timer->ticket = 0;
  free(timers->entries);
  free(timers->positions);
  *timers = (Timers){.earliest = NEVER};
}
