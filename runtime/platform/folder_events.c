#include "runtime/platform/folder_events.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
  CHANGED = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_MOVED_TO,
  REMOVED = IN_DELETE | IN_MOVED_FROM,
  GONE = IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT | IN_IGNORED
};

int folder_events_open(const char *folder) {
  int descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  if (descriptor < 0) return -errno;
  if (inotify_add_watch(descriptor, folder, CHANGED | REMOVED | GONE | IN_EXCL_UNLINK) >= 0)
    return descriptor;
  int error = -errno;
  close(descriptor);
  return error;
}

int folder_events_read(int descriptor, FolderEvents *events) {
  ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, events->bytes, sizeof events->bytes));
  if (size < 0) return -errno;
  events->size = (size_t)size;
  events->taken = 0;
  return 0;
}

static const struct inotify_event *first_header(const FolderEvents *events) {
  return (const void *)(events->bytes + events->taken);
}

bool folder_events_peek(const FolderEvents *events, FolderEvent *event) {
  if (events->taken == events->size) return false;
  const struct inotify_event *header = first_header(events);
  event->name = header->len > 0 ? header->name : "";
  event->kind = (header->mask & IN_Q_OVERFLOW) != 0 ? FOLDER_EVENTS_LOST
                : (header->mask & GONE) != 0        ? FOLDER_GONE
                : (header->mask & REMOVED) != 0     ? FOLDER_ENTRY_REMOVED
                                                    : FOLDER_ENTRY_CHANGED;
  return true;
}

void folder_events_take(FolderEvents *events) {
  FolderEvent first, next;
  if (!folder_events_peek(events, &first)) return;
  do events->taken += sizeof(struct inotify_event) + first_header(events)->len;
  while (folder_events_peek(events, &next) && next.kind == first.kind &&
         strcmp(next.name, first.name) == 0);
}
