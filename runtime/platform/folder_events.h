/* The system's notices of changes in a folder. Errors are negated errno values. */
#ifndef LULL_RUNTIME_PLATFORM_FOLDER_EVENTS_H
#define LULL_RUNTIME_PLATFORM_FOLDER_EVENTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum FolderEventKind {
  FOLDER_ENTRY_CHANGED,
  FOLDER_ENTRY_REMOVED,
  FOLDER_EVENTS_LOST, /* the system's queue was full */
  FOLDER_GONE         /* removed, moved or unmounted */
} FolderEventKind;

typedef struct FolderEvent {
  FolderEventKind kind;
  const char *name; /* of the entry, or empty; valid until the next folder_events_read */
} FolderEvent;

/* Events that were read and not yet taken. Zeroed, there are none. */
typedef struct FolderEvents {
  size_t size, taken;
  _Alignas(int) char bytes[4096];
} FolderEvents;

/* Returns a non-blocking descriptor that is readable when there are events. Closing it can take
 * many milliseconds. */
int folder_events_open(const char *folder);

/* Replaces `events` with the next that the system has. -EAGAIN if there are none. */
int folder_events_read(int descriptor, FolderEvents *events);

/* False if none is left. */
bool folder_events_peek(const FolderEvents *events, FolderEvent *event);

/* Takes the first event, and those right behind it that say the same. */
void folder_events_take(FolderEvents *events);

#endif
