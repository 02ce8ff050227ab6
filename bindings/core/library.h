/* Shared libraries that are loaded on first use, so that programs which never need them start fast.
 *
 *   #define SQLITE_FUNCTIONS(X) X(sqlite3_open_v2) X(sqlite3_close)
 *   typedef struct Sqlite { SQLITE_FUNCTIONS(LIBRARY_POINTER) } Sqlite;
 *   static const char *const names[] = {SQLITE_FUNCTIONS(LIBRARY_NAME) NULL};
 *   static const Library library = {"libsqlite3.so.0", "libsqlite3-0", names};
 *   const Sqlite *sqlite = library_load(L, &library);
 */
#ifndef LULL_BINDINGS_CORE_LIBRARY_H
#define LULL_BINDINGS_CORE_LIBRARY_H

#include <lua.h>

#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_NAME(name) #name,

typedef struct Library {
  const char *file;
  const char *package; /* the Debian package that has it */
  const char *const *names;
} Library;

/* Returns the library's functions in the order of their names, or raises an error that says what to
 * install. The table lasts as long as the Lua state, so a thread that may outlive the state takes
 * a copy. The library is never unloaded. */
const void *library_load(lua_State *L, const Library *library);

/* For a call that reports failures as values, before library_load, which then cannot fail. Returns
 * 0, or a negated errno value if descriptors or memory ran out; a later call tries again. Raises if
 * the library is missing. */
int library_prepare(lua_State *L, const Library *library);

/* Raises the error for a `feature` that this build left out for want of `package`. */
_Noreturn void library_left_out(lua_State *L, const char *feature, const char *package);

#endif
