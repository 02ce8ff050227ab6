#include "bindings/core/object.h"

#ifdef LULL_HAVE_CURL
#include <stdlib.h>

#include "bindings/io/http/client/jar.h"
#include "runtime/base/traceback.h"

typedef struct JarObject {
  const ObjectType *type;
  Jar *jar;
} JarObject;

static const ObjectType jar_type;

void jar_release(Jar *jar) {
  if (jar == NULL || --jar->holders > 0) return;
  if (jar->share != NULL) (void)jar->clean_up(jar->share);
  free(jar);
}

static int jar_collect(lua_State *L) {
  JarObject *object = object_check(L, 1, &jar_type);
  jar_release(object->jar);
  object->jar = NULL;
  return 0;
}

static const luaL_Reg metamethods[] = {{"__gc", jar_collect}, {NULL, NULL}};
static const ObjectType jar_type = {.name = "lull.http.Jar", .metamethods = metamethods};

int jar_new(lua_State *L) {
  const Curl *curl = curl_load(L);
  JarObject *object = object_new(L, &jar_type, sizeof *object, 0);
  Jar *jar = object->jar = malloc(sizeof *jar);
  if (jar == NULL) raise_out_of_memory(L);
  *jar = (Jar){curl->curl_share_init(), curl->curl_share_cleanup, 1};
  if (jar->share == NULL ||
      curl->curl_share_setopt(jar->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE) != CURLSHE_OK)
    raise_out_of_memory(L);
  return 1;
}

Jar *jar_hold(lua_State *L, int index) {
  Jar *jar = ((JarObject *)object_check(L, index, &jar_type))->jar;
  if (jar == NULL) raise_misuse(L, "lull.http: the jar has been collected");
  jar->holders++;
  return jar;
}

#endif
