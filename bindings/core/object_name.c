#include "bindings/core/object_name.h"

#include "bindings/core/arguments.h"
#include "runtime/base/traceback.h"

void object_set_name(lua_State *L, int options, int user_value, const char *noun,
                     ObjectName *name) {
  lua_Debug frame;
  if (!lua_istable(L, options) || !option_push(L, options, "name", LUA_TSTRING)) {
    if (!traceback_find_caller(L, 1, &frame) || frame.currentline <= 0) return;
    lua_pushstring(L, frame.short_src);
    name->line = frame.currentline;
  }
  name->noun = noun;
  name->text = lua_tostring(L, -1);
  lua_setiuservalue(L, -2, user_value);
}

void object_check_name_option(lua_State *L, int options) {
  if (lua_istable(L, options)) argument_options(L, options, (const char *const[]){"name", NULL});
}
