#include "bindings/core/object.h"

#ifdef LULL_HAVE_CURL
#include <stdlib.h>

#include "bindings/io/http/client/jar.h"
#include "runtime/base/traceback.h"

/* As in browsers. libcurl adds a cookie in a time that grows with those of its domain. */
#define MOST_COOKIES 3000
#define MOST_OF_DOMAIN 180

/* libcurl counts cookies only by listing them, so that is done after this many have come. */
#define ARRIVALS_PER_TRIM 300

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
  *jar = (Jar){curl->curl_share_init(), curl->curl_share_cleanup, .holders = 1};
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

void jar_note_header(Jar *jar, Span line) {
  if (jar != NULL && span_is(span_take(&line, ':'), "set-cookie")) jar->arrivals++;
}

typedef struct Cookie {
  const char *line; /* as libcurl lists it */
  Span domain;
  size_t place; /* in that list, which has a domain's older cookies first */
  size_t newer; /* how many of its domain come after it */
} Cookie;

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int compare_domains(const Cookie *a, const Cookie *b) {
  int order = compare(a->domain.size, b->domain.size);
  return order != 0 ? order : memcmp(a->domain.data, b->domain.data, a->domain.size);
}

static int by_place(const void *a, const void *b) {
  return compare(((const Cookie *)a)->place, ((const Cookie *)b)->place);
}

static int by_domain(const void *a, const void *b) {
  int order = compare_domains(a, b);
  return order != 0 ? order : by_place(a, b);
}

static int by_worth(const void *a, const void *b) {
  int order = compare(((const Cookie *)a)->newer, ((const Cookie *)b)->newer);
  return order != 0 ? order : by_place(b, a);
}

/* Puts the cookies to keep first, in their old order, and gives their count. The domains that have
 * most lose their oldest, so that one cannot push out the few of another. */
static size_t choose(Cookie *cookies, size_t count) {
  qsort(cookies, count, sizeof *cookies, by_domain);
  for (size_t i = count - 1; i > 0; i--)
    if (compare_domains(&cookies[i - 1], &cookies[i]) == 0)
      cookies[i - 1].newer = cookies[i].newer + 1;
  qsort(cookies, count, sizeof *cookies, by_worth);
  size_t kept = count < MOST_COOKIES ? count : MOST_COOKIES;
  while (cookies[kept - 1].newer >= MOST_OF_DOMAIN) kept--;
  qsort(cookies, kept, sizeof *cookies, by_place);
  return kept;
}

/* libcurl has no call that removes one cookie, so the jar is emptied and filled again. */
static CURLcode keep_chosen(const Curl *curl, CURL *easy, const struct curl_slist *list) {
  size_t count = 0;
  for (const struct curl_slist *each = list; each != NULL; each = each->next) count++;
  if (count <= MOST_OF_DOMAIN) return CURLE_OK;
  Cookie *cookies = calloc(count, sizeof *cookies);
  if (cookies == NULL) return CURLE_OUT_OF_MEMORY;
  for (size_t i = 0; list != NULL; i++, list = list->next)
    cookies[i] = (Cookie){list->data, {list->data, strcspn(list->data, "\t")}, .place = i};
  size_t kept = choose(cookies, count);
  CURLcode code = kept < count ? curl->curl_easy_setopt(easy, CURLOPT_COOKIELIST, "ALL") : CURLE_OK;
  for (size_t i = 0; kept < count && i < kept && code == CURLE_OK; i++)
    code = curl->curl_easy_setopt(easy, CURLOPT_COOKIELIST, cookies[i].line);
  free(cookies);
  return code;
}

CURLcode jar_trim(Jar *jar, const Curl *curl, CURL *easy) {
  if (jar->arrivals < ARRIVALS_PER_TRIM) return CURLE_OK;
  struct curl_slist *list = NULL;
  CURLcode code = curl->curl_easy_getinfo(easy, CURLINFO_COOKIELIST, &list);
  if (code == CURLE_OK) code = keep_chosen(curl, easy, list);
  curl->curl_slist_free_all(list);
  if (code == CURLE_OK) jar->arrivals = 0;
  return code;
}

#endif
