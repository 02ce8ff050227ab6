#include "bindings/json/path.h"

#include <string.h>

#include "runtime/base/text.h"

/* Of a longer path, this many steps are shown at each end. */
#define SHOWN_STEPS 8
#define KEY_COLUMNS 60

#define LETTERS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void push_step(lua_State *L, const JsonLevel *level) {
  if (level->key == 0) {
    lua_pushfstring(L, "[%I]", level->index);
    return;
  }
  size_t size = 0;
  const char *key = lua_tolstring(L, level->key, &size);
  char shown[4 * KEY_COLUMNS];
  text_fit(shown, sizeof shown, KEY_COLUMNS, key, size);
  if (strspn(key, LETTERS) > 0 && strspn(key, LETTERS "0123456789") == size)
    lua_pushfstring(L, "%s%s", level->outer != NULL ? "." : "", shown);
  else
    lua_pushfstring(L, "[\"%s\"]", shown);
}

/* The path grows at its front, since the levels lead outwards. */
const char *json_push_path(lua_State *L, const JsonLevel *level) {
  lua_pushliteral(L, "");
  if (level == NULL) return "";
  for (int steps = 0; level != NULL; level = level->outer, steps++) {
    if (steps < SHOWN_STEPS || level->depth <= SHOWN_STEPS)
      push_step(L, level);
    else
      lua_pushstring(L, steps == SHOWN_STEPS ? " ... " : "");
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  lua_pushliteral(L, " at ");
  lua_insert(L, -2);
  lua_concat(L, 2);
  return lua_tostring(L, -1);
}
