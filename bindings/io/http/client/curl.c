#include "bindings/core/library.h"

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/curl.h"

static const char *const names[] = {CURL_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library library = {"libcurl.so.4", "libcurl4", names};

int curl_prepare(lua_State *L) { return library_prepare(L, &library); }

const Curl *curl_load(lua_State *L) { return library_load(L, &library); }

#endif
