/* Intrusive, circular, doubly linked lists. A list and its members must not move in memory. */
#ifndef LULL_RUNTIME_BASE_LIST_H
#define LULL_RUNTIME_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* The `type` that has `*pointer` as its `member`. */
#define CONTAINER_OF(pointer, type, member)                                                        \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

typedef struct Link {
  struct Link *previous, *next;
} Link;

/* A list is the one link of its ring that belongs to no member. */
typedef Link List;

static inline void list_init(List *list) { list->previous = list->next = list; }

static inline bool list_is_empty(const List *list) { return list->next == list; }

static inline void list_append(List *list, Link *link) {
  link->previous = list->previous;
  link->next = list;
  list->previous->next = link;
  list->previous = link;
}

/* Harmless on a link that was removed before, or that went through list_init. */
static inline void list_remove(Link *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  list_init(link);
}

#endif
