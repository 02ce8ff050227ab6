/* Looking up names. */
#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/net/address.h"
#include "bindings/io/net/net.h"
#include "bindings/io/work_request.h"

/* DNS has no longer name, and libuv 1.44 would cut one short and look up what is left. */
#define LONGEST_NAME 254

typedef struct Lookup {
  WorkRequest work;
  uv_getaddrinfo_t request;
  struct addrinfo *found;
  int status;
} Lookup;

static void release(WorkRequest *work) { uv_freeaddrinfo(((Lookup *)work)->found); }

static void on_found(uv_getaddrinfo_t *request, int status, struct addrinfo *found) {
  Lookup *lookup = CONTAINER_OF(request, Lookup, request);
  lookup->status = status;
  lookup->found = found;
  work_request_end(&lookup->work);
}

/* Pops a host and adds it to the list below, unless the set below that has it. */
static void add_once(lua_State *L) {
  lua_pushvalue(L, -1);
  if (lua_rawget(L, -4) == LUA_TNIL) {
    lua_pushvalue(L, -2);
    lua_rawseti(L, -4, (lua_Integer)lua_rawlen(L, -4) + 1);
  }
  lua_pop(L, 1);
  lua_pushboolean(L, true);
  lua_rawset(L, -4);
}

static int finish_lookup(lua_State *L, Task *task) {
  const Lookup *lookup = wait_subject(task);
  if (lookup->status < 0) return io_error_push(L, lookup->status, "%s", lua_tostring(L, 1));
  lua_newtable(L);
  lua_newtable(L);
  for (const struct addrinfo *each = lookup->found; each != NULL; each = each->ai_next) {
    if (each->ai_family != AF_INET && each->ai_family != AF_INET6) continue;
    Address address = {.size = each->ai_addrlen};
    memcpy(&address.ip6, each->ai_addr, each->ai_addrlen);
    address_push_host(L, &address);
    add_once(L);
  }
  return 1;
}

static int look_up(lua_State *L, Task *task, const char *host) {
  static const WaitKind kind = {.name = "a name lookup",
                                .source = SOURCE_WORK,
                                .finish = finish_lookup,
                                .undo = work_request_cancel};
  Lookup *lookup = work_request_new(L, sizeof *lookup, release);
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  int status = uv_getaddrinfo(loop_uv(task->loop), &lookup->request, on_found, host, NULL, &hints);
  if (status < 0) return io_error_push(L, status, "%s", host);
  return work_request_wait(L, task, &lookup->work, (uv_req_t *)&lookup->request, &kind);
}

int net_resolve(lua_State *L) {
  const char *host = argument_text(L, 1);
  Task *task = wait_enter(L);
  if (*host == '\0') return io_error_push_as(L, "EAI_NONAME", "the host name is empty");
  if (strlen(host) > LONGEST_NAME) return io_error_push(L, UV_ENAMETOOLONG, "%s", host);
  Address address;
  if (!address_parse(&address, host, 0)) return look_up(L, task, host);
  lua_createtable(L, 1, 0);
  lua_pushvalue(L, 1);
  lua_rawseti(L, -2, 1);
  return 1;
}
