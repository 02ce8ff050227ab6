#include <stdlib.h>
#include <string.h>

#include "bindings/core/arguments.h"
#include "bindings/io/io_error.h"
#include "bindings/io/net/address.h"
#include "bindings/io/net/resolve.h"
#include "runtime/work/blocking.h"

typedef struct Lookup {
  BlockingJob job;
  char host[LONGEST_NAME + 1];
  struct addrinfo *found;
  int status;
} Lookup;

/* libuv encodes an international name, and translates the errors. Given no callback, it does the
 * work here, and uses the loop only to count the request. */
static void find_addresses(Operation *operation) {
  Lookup *lookup = (Lookup *)operation;
  uv_loop_t counter = {0};
  uv_getaddrinfo_t request = {0};
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  lookup->status = uv_getaddrinfo(&counter, &request, NULL, lookup->host, NULL, &hints);
  lookup->found = request.addrinfo;
}

static void release(Operation *operation) { uv_freeaddrinfo(((Lookup *)operation)->found); }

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

static int finish_lookup(lua_State *L, Operation *operation) {
  const Lookup *lookup = (Lookup *)operation;
  int status = lookup->job.job.error != 0 ? -lookup->job.job.error : lookup->status;
  if (status < 0) return io_error_push(L, status, "%s", lookup->host);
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
  static const OperationKind kind = {.wait = OPERATION_WAIT("a name lookup"),
                                     .finish = finish_lookup,
                                     .cancel = job_cancel,
                                     .release = release};
  Lookup *lookup = operation_for_task(L, task, &kind, sizeof *lookup);
  memcpy(lookup->host, host, strlen(host) + 1);
  blocking_submit(task->loop, BLOCKING_LOOKUPS, &lookup->job, find_addresses);
  return operation_wait(L, task, &lookup->job.operation);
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
