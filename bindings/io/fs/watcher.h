/* What fs.watch gives. */
#ifndef LULL_BINDINGS_IO_FS_WATCHER_H
#define LULL_BINDINGS_IO_FS_WATCHER_H

#include <lua.h>

#include "bindings/io/fs/work.h"

/* Takes the descriptor that file_watch opened, and pushes a watcher; or `nil, message, code`. */
int watcher_push(lua_State *L, FileWork *work);

#endif
