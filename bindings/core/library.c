#include "bindings/core/library.h"

#include <dlfcn.h>

#include "runtime/base/traceback.h"

/* Fills `functions` and returns NULL, or returns the loader's complaint. */
static const char *bind_functions(const Library *library, void **functions) {
  void *handle = dlopen(library->file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == NULL) return dlerror();
  for (size_t index = 0; library->names[index] != NULL; index++)
    if ((functions[index] = dlsym(handle, library->names[index])) == NULL) return dlerror();
  return NULL;
}

const void *library_load(lua_State *L, const Library *library) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, library) == LUA_TNIL) {
    lua_pop(L, 1);
    size_t count = 0;
    while (library->names[count] != NULL) count++;
    const char *complaint =
        bind_functions(library, lua_newuserdatauv(L, count * sizeof(void *), 0));
    if (complaint != NULL)
      raise_misuse(L, "cannot load %s: install the package %s (%s)", library->file,
                   library->package, complaint);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, library);
  }
  const void *functions = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return functions;
}

void library_left_out(lua_State *L, const char *feature, const char *package) {
  raise_misuse(L, "%s was left out of this build of lull: install the package %s, and build again",
               feature, package);
}
