#include "runtime/diagnostics/profile_stacks.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/base/traceback.h"
#include "runtime/diagnostics/output.h"
#include "runtime/diagnostics/task_tree.h"

/* Tasks may have any number of names, so the stacks need a bound. */
#define MOST_BYTES ((size_t)32 << 20)

enum {
  MOST_LEVELS = 100, /* of one coroutine; finding a frame takes time in proportion to its level */
  FRAME_SIZE = 160,
  LINE_SIZE = (2 * MOST_LEVELS + 6) * FRAME_SIZE
};

typedef struct Line {
  size_t length;
  char text[LINE_SIZE];
} Line;

/* The tree holds pointers to `text`. */
typedef struct Stack {
  Nanoseconds time;
  char text[];
} Stack;

/* A name must not end its frame or its line, so a semicolon in it becomes a comma. */
static void add_frame(Line *line, const char *name) {
  if (line->length > 0) line->text[line->length++] = ';';
  char *frame = line->text + line->length;
  if (*name == '\0') name = "?";
  text_fit(frame, FRAME_SIZE - 1, INT_MAX, name, strlen(name));
  for (char *mark = frame; (mark = strchr(mark, ';')) != NULL;) *mark = ',';
  line->length += strlen(frame);
}

/* As in a traceback, a frame of C or of lull's own is shown only if the user's code called it. No
 * frame ends in a number, which a reader could take for the count. */
static void add_level(Line *line, lua_State *thread, int level) {
  lua_Debug frame;
  bool is_users = traceback_is_users_level(thread, level, &frame);
  if (!is_users && !traceback_is_users_level(thread, level + 1, &(lua_Debug){0})) return;
  lua_getinfo(thread, "n", &frame);
  const char *function = frame.name != NULL ? frame.name : "function";
  char name[FRAME_SIZE] = "";
  if (!is_users)
    text_append(name, sizeof name, "%.64s [%s]", function, *frame.what == 'C' ? "C" : "lull");
  else if (*frame.what == 'm')
    text_append(name, sizeof name, "main chunk (%s)", frame.short_src);
  else
    text_append(name, sizeof name, "%.64s (%s:%d)", function, frame.short_src, frame.linedefined);
  add_frame(line, name);
}

static void add_coroutine(Line *line, lua_State *thread, int innermost) {
  int end = innermost;
  while (end < MOST_LEVELS && lua_getstack(thread, end, &(lua_Debug){0})) end++;
  if (lua_getstack(thread, end, &(lua_Debug){0})) add_frame(line, "(outer calls)");
  while (end-- > innermost) add_level(line, thread, end);
}

static void fold(Line *line, const Task *task, lua_State *thread, int level) {
  Label label;
  task_tree_copy_label(&label, task);
  if (label.line > 0) text_append(label.text, sizeof label.text, ":%d", label.line);
  line->length = 0;
  add_frame(line, label.text);
  size_t name_length = line->length;
  if (thread != NULL && thread != task->thread) add_coroutine(line, task->thread, 0);
  if (thread != NULL) add_coroutine(line, thread, level);
  if (line->length == name_length) add_frame(line, "(lull)");
}

static int compare(const void *one, const void *other) { return strcmp(one, other); }

static Stack *stack_of(const void *node) { return CONTAINER_OF(*(char *const *)node, Stack, text); }

/* NULL if there is no room for another. */
static Stack *find_or_add(ProfileStacks *stacks, const Line *line) {
  const void *node = tfind(line->text, &stacks->tree, compare);
  if (node != NULL) return stack_of(node);
  size_t size = sizeof(Stack) + line->length + 1;
  Stack *stack = stacks->size + size <= MOST_BYTES ? calloc(1, size) : NULL;
  if (stack == NULL) return NULL;
  memcpy(stack->text, line->text, line->length);
  if (tsearch(stack->text, &stacks->tree, compare) == NULL) {
    free(stack);
    return NULL;
  }
  stacks->size += size;
  return stack;
}

void profile_stacks_add(ProfileStacks *stacks, const Task *task, lua_State *thread, int level,
                        Nanoseconds time) {
  Line line;
  fold(&line, task, thread, level);
  Stack *stack = find_or_add(stacks, &line);
  *(stack != NULL ? &stack->time : &stacks->left_out) += time;
}

typedef struct Writer {
  int file;
  int error; /* the first errno value, after which nothing more is written */
} Writer;

static void write_line(Writer *writer, const char *stack, Nanoseconds time) {
  long long count = (time + MILLISECOND / 2) / MILLISECOND;
  if (count == 0 || writer->error != 0) return;
  char line[LINE_SIZE + 32];
  int length = snprintf(line, sizeof line, "%s %lld\n", stack, count);
  if (!output_write(writer->file, line, (size_t)length)) writer->error = errno;
}

static void write_node(const void *node, VISIT visit, void *writer) {
  const Stack *stack = stack_of(node);
  if (visit == postorder || visit == leaf) write_line(writer, stack->text, stack->time);
}

bool profile_stacks_write(const ProfileStacks *stacks, int file) {
  Writer writer = {.file = file};
  twalk_r(stacks->tree, write_node, &writer);
  write_line(&writer, "(lull);(between tasks)", stacks->between);
  write_line(&writer, "(lull);(stacks that were left out)", stacks->left_out);
  errno = writer.error;
  return writer.error == 0;
}

static void free_stack(void *text) { free(CONTAINER_OF(text, Stack, text)); }

void profile_stacks_free(ProfileStacks *stacks) {
  tdestroy(stacks->tree, free_stack);
  *stacks = (ProfileStacks){0};
}
