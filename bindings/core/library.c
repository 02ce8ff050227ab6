#include "bindings/core/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/base/traceback.h"

/* Fills `functions` and returns NULL, or returns the loader's complaint. */
static const char *bind_functions(const Library *library, void **functions) {
  void *handle = dlopen(library->file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == NULL) return dlerror();
  for (size_t index = 0; library->names[index] != NULL; index++)
    if ((functions[index] = dlsym(handle, library->names[index])) == NULL) return dlerror();
  return NULL;
}

/* The errno value of what the loader ran out of, or 0. It tells that only in words. */
static int shortage_in(const char *complaint) {
  static const int shortages[] = {ENFILE, EMFILE, ENOMEM};
  for (size_t i = 0; i < sizeof shortages / sizeof *shortages; i++)
    if (strstr(complaint, strerror(shortages[i])) != NULL) return shortages[i];
  bool is_memory = strstr(complaint, "failed to map segment") != NULL ||
                   strstr(complaint, "cannot map zero-fill") != NULL ||
                   strstr(complaint, "out of memory") != NULL;
  return is_memory ? ENOMEM : 0;
}

static const void *find_loaded(lua_State *L, const Library *library) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, library);
  const void *functions = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return functions;
}

int library_prepare(lua_State *L, const Library *library) {
  if (find_loaded(L, library) != NULL) return 0;
  size_t count = 0;
  while (library->names[count] != NULL) count++;
  const char *complaint = bind_functions(library, lua_newuserdatauv(L, count * sizeof(void *), 0));
  if (complaint == NULL) {
    lua_rawsetp(L, LUA_REGISTRYINDEX, library);
    return 0;
  }
  lua_pop(L, 1);
  int shortage = shortage_in(complaint);
  if (shortage != 0) return -shortage;
  raise_misuse(L, "cannot load %s: install the package %s (%s)", library->file, library->package,
               complaint);
}

const void *library_load(lua_State *L, const Library *library) {
  int error = library_prepare(L, library);
  if (error != 0) raise_misuse(L, "cannot load %s: %s", library->file, strerror(-error));
  return find_loaded(L, library);
}

void library_left_out(lua_State *L, const char *feature, const char *package) {
  raise_misuse(L, "%s was left out of this build of lull: install the package %s, and build again",
               feature, package);
}
