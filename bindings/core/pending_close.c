/* Lua's debug interface does not say which variables are `<close>`, so this reads the bytecode,
 * whose format is the same in every release of 5.4. */
#include "bindings/core/pending_close.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/traceback.h"

#define MOST_LEVELS 200

/* A stripped dump begins with its header, the count of upvalues and an empty source name. */
#define DUMP_PREFIX (15 + sizeof(lua_Integer) + sizeof(lua_Number) + 2)

/* The low bits of an instruction are its operation, and then its first register. */
enum { OPERATION_BITS = 7, REGISTER_BITS = 8 };

/* These mark a register as `<close>`: their own, and that of a generic `for`'s fourth value. */
enum { OP_TBC = 55, OP_TFORPREP = 75, FOR_CLOSING_VALUE = 3 };

static int write_piece(lua_State *L, const void *piece, size_t size, void *file) {
  (void)L;
  return fwrite(piece, 1, size, file) != size;
}

static size_t read_size(const unsigned char **at) {
  size_t size = 0;
  do size = size << 7 | (**at & 0x7F);
  while ((*(*at)++ & 0x80) == 0);
  return size;
}

static bool marks_register(const unsigned char *at, uint32_t wanted) {
  read_size(&at), read_size(&at); /* the first and last line */
  at += 3;                        /* the parameters, whether there are more, and the frame's size */
  for (size_t left = read_size(&at); left > 0; left--, at += sizeof(uint32_t)) {
    uint32_t instruction;
    memcpy(&instruction, at, sizeof instruction);
    uint32_t operation = instruction & ((1U << OPERATION_BITS) - 1);
    uint32_t first = instruction >> OPERATION_BITS & ((1U << REGISTER_BITS) - 1);
    if (operation == OP_TBC && first == wanted) return true;
    if (operation == OP_TFORPREP && first + FOR_CLOSING_VALUE == wanted) return true;
  }
  return false;
}

/* Whether the frame's function ever uses the register of that local for a `<close>` variable. */
static bool is_marked(lua_State *thread, lua_Debug *frame, int local) {
  char *dump = NULL;
  size_t size = 0;
  FILE *file = open_memstream(&dump, &size);
  if (file == NULL) return false;
  lua_getinfo(thread, "f", frame);
  bool is_whole = lua_dump(thread, write_piece, file, true) == 0;
  lua_pop(thread, 1);
  is_whole = fclose(file) == 0 && is_whole && size > DUMP_PREFIX;
  bool found = is_whole && marks_register((unsigned char *)dump + DUMP_PREFIX, (uint32_t)local - 1);
  free(dump);
  return found;
}

static bool has_metamethod(lua_State *L, const char *name) {
  if (luaL_getmetafield(L, -1, name) == LUA_TNIL) return false;
  lua_pop(L, 1);
  return true;
}

/* Pops a value. The finalizer of a lull.defer only warns. */
static bool needs_closing(lua_State *L) {
  bool needs = has_metamethod(L, "__close");
  if (needs && has_metamethod(L, "__gc")) {
    int top = lua_gettop(L);
    needs = luaL_getmetafield(L, -1, "__name") == LUA_TSTRING &&
            strcmp(lua_tostring(L, -1), "lull.Deferred") == 0;
    lua_settop(L, top);
  }
  lua_pop(L, 1);
  return needs;
}

const char *pending_close_find(lua_State *L, lua_State *thread, lua_Debug *frame) {
  if (!lua_checkstack(thread, 1)) return NULL;
  for (int level = 0; level < MOST_LEVELS && lua_getstack(thread, level, frame); level++) {
    if (!traceback_is_users_level(thread, level, frame)) continue;
    const char *name;
    for (int local = 1; (name = lua_getlocal(thread, frame, local)) != NULL; local++) {
      lua_xmove(thread, L, 1);
      if (needs_closing(L) && strcmp(name, "(temporary)") != 0 && is_marked(thread, frame, local))
        return name;
    }
  }
  return NULL;
}
