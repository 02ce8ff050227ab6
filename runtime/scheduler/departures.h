/* A departure is a choice that is not 0: one way in which a run differs from the plain run. A list
 * of them has a text, which users are given to replay it, and which must therefore stay valid.
 *
 * The text is "none", or departures joined by commas. Each is a letter for its kind, its key as ten
 * hexadecimal digits, "-" and its value: "h00c0ffee42-12". */
#ifndef LULL_RUNTIME_SCHEDULER_DEPARTURES_H
#define LULL_RUNTIME_SCHEDULER_DEPARTURES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum ChoiceKind {
  CHOICE_LATENCY,      /* nanoseconds on a link that the program has not set: seldom large */
  CHOICE_LINK_LATENCY, /* nanoseconds above the least of the range that it has set: any alike */
  CHOICE_SPLIT,        /* how many of the bytes that have arrived a read leaves for the next */
  CHOICE_LOSS,         /* 1 if a packet meets the other fate than without a seed */
  CHOICE_LATENESS,     /* nanoseconds by which a timer is late */
  CHOICE_HOLD,         /* how many batches a ready task sits out, while others are ready */
  CHOICE_LATER,        /* its place among the tasks that go to the end of their batch */
  CHOICE_FIRST,        /* 1 if it goes to the front of its batch */
  CHOICE_KINDS
} ChoiceKind;

/* No task sits out more batches in a row than this. */
#define LONGEST_HOLD 16384

#define KEY_BITS 40

/* The key says which choice of its kind it is: the nth of some task. It does not depend on the
 * other tasks, so a departure keeps its meaning when others are left out. */
typedef struct Departure {
  ChoiceKind kind;
  uint64_t key, value;
} Departure;

#define LOG_CAPACITY (1 << 18)
#define STORY_LINES 20
#define STORY_WIDTH 320

/* The departures of a run, as they are taken; and, if it was given a list, the first few in words.
 */
typedef struct ChoiceLog {
  size_t count;
  char story[STORY_LINES][STORY_WIDTH];
  Departure departures[LOG_CAPACITY];
} ChoiceLog;

/* In place of a list: whatever the seed draws. */
#define ALL_CHOICES "all"

/* Whether the text is a list, or ALL_CHOICES. */
bool departures_are_valid(const char *text);

/* Both return memory for the caller to free, or NULL if there is none. The text must be a list. */
Departure *departures_parse(const char *text, size_t *count);
char *departures_format(const Departure *list, size_t count);

/* The value of a choice, in a list as departures_parse has sorted it; or 0. */
uint64_t departures_find(const Departure *list, size_t count, ChoiceKind kind, uint64_t key);

#endif
