#include "bindings/core/library.h"
#include "bindings/io/http/client/preload.h"

#ifdef LULL_HAVE_CURL
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "bindings/io/http/client/curl.h"

static const char *const names[] = {CURL_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library library = {"libcurl.so.4", "libcurl4", names};

/* Shared between a parent and its forks, or NULL. */
static atomic_bool *was_needed;

int curl_prepare(lua_State *L) {
  if (was_needed != NULL) *was_needed = true;
  return library_prepare(L, &library);
}

const Curl *curl_load(lua_State *L) { return library_load(L, &library); }

void curl_preload_for_forks(void) {
  static void *handle;
  if (was_needed == NULL) {
    void *shared =
        mmap(NULL, sizeof *was_needed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared != MAP_FAILED) was_needed = shared;
  }
  if (handle != NULL || was_needed == NULL || !*was_needed) return;
  handle = dlopen(library.file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  __typeof__(curl_global_init) *start = handle != NULL ? dlsym(handle, "curl_global_init") : NULL;
  if (start != NULL) (void)start(CURL_GLOBAL_DEFAULT);
}

#else

void curl_preload_for_forks(void) {}

#endif
