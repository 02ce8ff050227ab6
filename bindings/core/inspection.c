/* lull.tasks and lull.dump. */
#include "bindings/core/object.h"
#include "bindings/modules.h"
#include "runtime/group.h"
#include "runtime/inspect/dump.h"
#include "runtime/task.h"

/* Filling a table runs no finalizer, so the tree stays as it is during the walk. */
static int inspection_tasks(lua_State *L) {
  Loop *loop = loop_of(L);
  lua_createtable(L, (int)loop->tasks, 0);
  Scope *root = loop->root != NULL ? &loop->root->block.scope : NULL;
  lua_Integer count = 0;
  for (Scope *scope = root; scope != NULL; scope = scope_walk(scope, root, true)) {
    if (scope->kind != SCOPE_TASK) continue;
    task_push(L, scope->task);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

static int inspection_dump(lua_State *L) {
  dump_push(L, loop_of(L));
  return 1;
}

void register_inspection(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"tasks", inspection_tasks}, {"dump", inspection_dump}, {NULL, NULL}};
  functions_register(L, functions);
}
