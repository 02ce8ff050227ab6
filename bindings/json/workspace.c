#include "bindings/json/workspace.h"

#include "bindings/core/library.h"

/* A parser for texts up to this size is kept. It reserves 15 times as much, and touches only what
 * the texts need. */
#define KEPT_CAPACITY ((size_t)64 * 1024)

static void free_parser(Workspace *workspace) {
  json_parser_free(workspace->parser);
  workspace->parser = NULL;
  workspace->parser_capacity = 0;
}

static int collect(lua_State *L) {
  Workspace *workspace = lua_touserdata(L, 1);
  free_parser(workspace);
  bytes_clear(&workspace->text);
  return 0;
}

static const luaL_Reg metamethods[] = {{"__gc", collect}, {NULL, NULL}};
static const ObjectType workspace_type = {.name = "lull.JsonWorkspace", .metamethods = metamethods};

/* The linker's names for simdjson::get_active_implementation and for std::to_chars, which is in the
 * C++ library that simdjson loads. */
static const char *const names[] = {"_ZN8simdjson25get_active_implementationEv",
                                    "_ZSt8to_charsPcS_dSt12chars_format", NULL};
static const Library library = {"libsimdjson.so." LULL_SIMDJSON_ABI,
                                "libsimdjson" LULL_SIMDJSON_ABI, names};

Workspace *workspace_take(lua_State *L) {
  Workspace *workspace = lua_touserdata(L, JSON_IDLE_WORKSPACE);
  if (workspace != NULL) {
    lua_pushvalue(L, JSON_IDLE_WORKSPACE);
    lua_pushnil(L);
    lua_replace(L, JSON_IDLE_WORKSPACE);
    return workspace;
  }
  workspace = object_new(L, &workspace_type, sizeof *workspace, 0);
  workspace->library = library_load(L, &library);
  return workspace;
}

void workspace_give_back(lua_State *L, int index) {
  Workspace *workspace = lua_touserdata(L, index);
  if (workspace->parser_capacity > KEPT_CAPACITY) free_parser(workspace);
  bytes_reuse(&workspace->text);
  lua_copy(L, index, JSON_IDLE_WORKSPACE);
}

ParseResult workspace_parse(Workspace *workspace, const char *text, size_t size, Tape *tape) {
  if (workspace->parser == NULL || size > workspace->parser_capacity) {
    size_t capacity = size > KEPT_CAPACITY ? size : KEPT_CAPACITY;
    free_parser(workspace);
    workspace->parser = json_parser_new(workspace->library->get_active_implementation(), capacity);
    if (workspace->parser == NULL) return PARSE_NO_MEMORY;
    workspace->parser_capacity = capacity;
  }
  return json_parser_parse(workspace->parser, text, size, tape);
}
