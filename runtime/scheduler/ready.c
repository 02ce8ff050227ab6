#include "runtime/scheduler/ready.h"

#include "runtime/scheduler/loop.h"

static Task *take_first(Task **list) {
  Task *task = *list;
  *list = task->next_ready;
  return task;
}

/* Takes `count` tasks from `source`, and returns them in any order with equal chance. It is a merge
 * sort that draws lots, and so needs no memory. */
static Task *shuffle(Loop *loop, Task **source, size_t count) {
  if (count == 1) return take_first(source);
  size_t left_count = count / 2;
  Task *left = shuffle(loop, source, left_count);
  Task *right = shuffle(loop, source, count - left_count);
  Task *first = NULL;
  for (Task **end = &first; count > 0; count--) {
    bool from_left = loop_random(loop) % count < left_count;
    left_count -= from_left;
    loop->last_ready = *end = take_first(from_left ? &left : &right);
    end = &loop->last_ready->next_ready;
  }
  return first;
}

void ready_shuffle(Loop *loop) {
  size_t count = 1;
  for (Task *task = loop->first_ready; task != loop->last_ready; task = task->next_ready) count++;
  Task *source = loop->first_ready;
  ready_set_first(loop, shuffle(loop, &source, count));
  loop->last_ready->next_ready = NULL;
}
