#ifdef LULL_HAVE_SQLITE
#include "bindings/io/sqlite/parameters.h"

#include <math.h>

#include "bindings/core/arguments.h"
#include "bindings/core/object.h"
#include "bindings/io/sqlite/sql_text.h"
#include "runtime/base/traceback.h"

/* Past this many bytes of values, strings are not copied: the thread reads them in Lua's memory. */
#define MOST_COPIED ((size_t)256 * 1024)

enum { DATABASE = 1, SQL, FIRST_VALUE };

/* A string with the type that it is to have. The string is its user value. */
typedef struct TypedString {
  const ObjectType *type;
  SqlValue value;
} TypedString;

static const ObjectType typed_string_type = {.name = "lull.SqlString"};

static int new_typed_string(lua_State *L, SqlType type) {
  SqlValue value = {.type = type};
  value.bytes = argument_bytes(L, 1, &value.size);
  TypedString *typed = object_new(L, &typed_string_type, sizeof *typed, 1);
  typed->value = value;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

int parameter_new_text(lua_State *L) { return new_typed_string(L, SQL_TEXT); }

int parameter_new_blob(lua_State *L) { return new_typed_string(L, SQL_BLOB); }

/* `name` is that of the parameter if the value comes from a table, and else NULL. */
static SqlValue check_value(lua_State *L, int index, const char *name) {
  SqlValue value = {.type = SQL_NULL};
  const TypedString *typed = object_test(L, index, &typed_string_type);
  if (typed != NULL) {
    value = typed->value;
  } else if (lua_isboolean(L, index)) {
    value = (SqlValue){.type = SQL_INTEGER, .integer = lua_toboolean(L, index)};
  } else if (lua_isinteger(L, index)) {
    value = (SqlValue){.type = SQL_INTEGER, .integer = lua_tointeger(L, index)};
  } else if (lua_type(L, index) == LUA_TNUMBER) {
    value = (SqlValue){.type = SQL_FLOAT, .number = lua_tonumber(L, index)};
    if (isnan(value.number) && name == NULL) argument_error(L, index, "SQLite cannot store NaN");
    if (isnan(value.number)) argument_error(L, FIRST_VALUE, "%s: SQLite cannot store NaN", name);
  } else if (lua_type(L, index) == LUA_TSTRING) {
    value.type = SQL_BYTES;
    value.bytes = lua_tolstring(L, index, &value.size);
  } else if (!lua_isnil(L, index)) {
    const char *expected = "nil, boolean, number or string";
    if (name == NULL) argument_type_error(L, index, expected);
    argument_error(L, FIRST_VALUE, "%s: %s expected, got %s", name, expected,
                   luaL_typename(L, index));
  }
  return value;
}

/* Keeps the value at `index` alive for the request. The database is kept too, so that it is there
 * to wait for its thread when the Lua state closes. */
static void lend(lua_State *L, Request *request, int index) {
  if (request->loan == 0) {
    lua_newtable(L);
    lua_pushvalue(L, DATABASE);
    lua_rawseti(L, -2, 1);
    request_begin_loan(request, luaL_ref(L, LUA_REGISTRYINDEX));
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, request->loan);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
  lua_pop(L, 1);
}

static void add_value(lua_State *L, Request *request, int index, const char *name) {
  SqlValue value = check_value(L, index, name);
  value.is_lent = value.type >= SQL_BYTES && request->values.bytes.size + value.size > MOST_COPIED;
  if (value.is_lent) lend(L, request, index);
  if (!sql_values_append(&request->values, value)) raise_out_of_memory(L);
  request->value_count++;
}

/* Adds the name on top of the stack, with its NUL, and then the table's value for it. */
static void add_named_value(lua_State *L, Request *request) {
  const char *name = lua_tostring(L, -1);
  SqlValue key = {.type = SQL_BYTES, .bytes = name, .size = strlen(name) + 1};
  if (!sql_values_append(&request->values, key)) raise_out_of_memory(L);
  lua_getfield(L, FIRST_VALUE, name + 1);
  add_value(L, request, lua_gettop(L), name);
}

static void add_named_values(lua_State *L, Request *request) {
  request->has_names = true;
  lua_newtable(L);
  int seen = lua_gettop(L);
  size_t size = 0;
  for (const char *at = request->text; (at = sql_find_name(at, &size)) != NULL; at += size) {
    const char *name = lua_pushlstring(L, at, size);
    if (sql_parameter_number(name) < 0 && lua_getfield(L, seen, name) == LUA_TNIL) {
      lua_pushboolean(L, true);
      lua_setfield(L, seen, name);
      lua_pop(L, 1);
      add_named_value(L, request);
    }
    lua_settop(L, seen);
  }
  lua_pop(L, 1);
}

void parameters_collect(lua_State *L, Request *request, int last) {
  if (last == FIRST_VALUE && lua_istable(L, last)) {
    add_named_values(L, request);
    return;
  }
  for (int index = FIRST_VALUE; index <= last; index++) add_value(L, request, index, NULL);
}
#endif
