#include "bindings/io/http/fields.h"

#include <lauxlib.h>
#include <stdlib.h>

#include "runtime/scheduler/loop.h"

Span span_take(Span *rest, char separator) {
  Span taken = *rest;
  const char *end = rest->size > 0 ? memchr(rest->data, separator, rest->size) : NULL;
  if (end == NULL) {
    rest->size = 0;
    return taken;
  }
  taken.size = (size_t)(end - taken.data);
  *rest = (Span){end + 1, rest->size - taken.size - 1};
  return taken;
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

Span span_trim(Span span) {
  while (span.size > 0 && is_space(span.data[span.size - 1])) span.size--;
  while (span.size > 0 && is_space(*span.data)) span = (Span){span.data + 1, span.size - 1};
  return span;
}

static bool is_token_character(char c) {
  char letter = ascii_lower(c);
  return (letter >= 'a' && letter <= 'z') || (c >= '0' && c <= '9') || c == '-' ||
         (c != '\0' && strchr("!#$%&'*+.^_`|~", c) != NULL);
}

bool span_is_token(Span span) {
  for (size_t i = 0; i < span.size; i++)
    if (!is_token_character(span.data[i])) return false;
  return span.size > 0;
}

bool span_lists(Span list, const char *word) {
  while (list.size > 0)
    if (span_is(span_trim(span_take(&list, ',')), word)) return true;
  return false;
}

bool fields_next(Span *lines, Field *field) {
  while (lines->size > 0) {
    Span line = span_take(lines, '\n');
    size_t size = line.size;
    field->name = span_take(&line, ':');
    field->value = span_trim(line);
    if (field->name.size < size) return true;
  }
  return false;
}

/* From the wire to Lua */

static void push_lower_case(lua_State *L, Span name) {
  luaL_Buffer buffer;
  char *lower = luaL_buffinitsize(L, &buffer, name.size);
  for (size_t i = 0; i < name.size; i++) lower[i] = ascii_lower(name.data[i]);
  luaL_pushresultsize(&buffer, name.size);
}

/* Makes a list of the value on top, which is nil, a string or a list already, and adds `value`. */
static void add_to_list(lua_State *L, Span value) {
  if (!lua_istable(L, -1)) {
    lua_createtable(L, 2, 0);
    lua_insert(L, -2);
    lua_rawseti(L, -2, 1);
  }
  lua_pushlstring(L, value.data, value.size);
  lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void push_joined(lua_State *L, int list, const char *separator) {
  luaL_Buffer buffer;
  luaL_buffinit(L, &buffer);
  lua_Integer count = (lua_Integer)lua_rawlen(L, list);
  for (lua_Integer i = 1; i <= count; i++) {
    if (i > 1) luaL_addstring(&buffer, separator);
    lua_rawgeti(L, list, i);
    luaL_addvalue(&buffer);
  }
  luaL_pushresult(&buffer);
}

/* Repeats are joined at the end, since joining each as it came would take quadratic time. */
static void join_lists(lua_State *L, int table) {
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    const char *name = lua_tostring(L, -2);
    if (!lua_istable(L, -1) || strcmp(name, "set-cookie") == 0) continue;
    lua_pushvalue(L, -2);
    push_joined(L, lua_gettop(L) - 1, strcmp(name, "cookie") == 0 ? "; " : ", ");
    lua_rawset(L, table);
  }
}

void fields_push(lua_State *L, Span lines) {
  lua_createtable(L, 0, lines.size < 128 ? 4 : 16);
  int table = lua_gettop(L);
  bool has_lists = false;
  for (Field field; fields_next(&lines, &field);) {
    push_lower_case(L, field.name);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, table) == LUA_TNIL && !span_is(field.name, "set-cookie")) {
      lua_pop(L, 1);
      lua_pushlstring(L, field.value.data, field.value.size);
    } else {
      add_to_list(L, field.value);
      has_lists = true;
    }
    lua_rawset(L, table);
  }
  if (has_lists) join_lists(L, table);
}

/* From Lua to the wire */

static const char *control_character_in(Span text) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char c = (unsigned char)text.data[i];
    if (c == '\r' || c == '\n') return "a CR or LF";
    if ((c < ' ' && c != '\t') || c == 127) return "a control character";
  }
  return NULL;
}

/* Visits the field whose value is on top. */
static const char *visit_value(lua_State *L, Span name, FieldVisitor *visit, void *context) {
  Field field = {.name = name};
  field.value.data = lua_tolstring(L, -1, &field.value.size);
  if (field.value.data == NULL)
    return lua_pushfstring(L, "header '%s': string expected, got %s", name.data,
                           luaL_typename(L, -1));
  const char *fault = control_character_in(field.value);
  if (fault != NULL) return lua_pushfstring(L, "header '%s' has %s in its value", name.data, fault);
  visit(L, &field, context);
  return NULL;
}

/* Whether the table on top has no key but 1 to its length. */
static bool is_list(lua_State *L) {
  lua_Unsigned count = 0;
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) count++;
  return count == lua_rawlen(L, -1);
}

/* Visits the fields whose name, and value or list of values, are on top. */
static const char *visit_entry(lua_State *L, FieldVisitor *visit, void *context) {
  if (lua_type(L, -2) != LUA_TSTRING)
    return lua_pushfstring(L, "header name: string expected, got %s", luaL_typename(L, -2));
  Span name;
  name.data = lua_tolstring(L, -2, &name.size);
  if (!span_is_token(name)) {
    const char *fault = control_character_in(name);
    return fault != NULL ? lua_pushfstring(L, "a header has %s in its name", fault)
                         : lua_pushfstring(L, "'%s' is not a valid header name", name.data);
  }
  if (!lua_toboolean(L, -1)) return NULL; /* `false` leaves the header out */
  if (!lua_istable(L, -1)) return visit_value(L, name, visit, context);
  if (!is_list(L)) return lua_pushfstring(L, "header '%s': its table is not a list", name.data);
  for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(L, -1); i++) {
    lua_rawgeti(L, -1, i);
    const char *fault = visit_value(L, name, visit, context);
    if (fault != NULL) return fault;
    lua_pop(L, 1);
  }
  return NULL;
}

static int compare_names(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool has_plain_name(lua_State *L) {
  return lua_type(L, -2) == LUA_TSTRING && strlen(lua_tostring(L, -2)) == lua_rawlen(L, -2);
}

/* A table's own order differs from one process to the next. Bad names are refused as they come. */
static const char *visit_in_order(lua_State *L, int index, FieldVisitor *visit, void *context) {
  size_t room = 0, count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) room++;
  const char **names = lua_newuserdatauv(L, room * sizeof *names, 1);
  lua_createtable(L, (int)room, 0); /* keeps the names alive, whatever a finalizer does */
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    if (!has_plain_name(L)) return visit_entry(L, visit, context);
    if (count == room) continue;
    names[count++] = lua_tostring(L, -2);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -4, (lua_Integer)count);
  }
  lua_setiuservalue(L, -2, 1);
  qsort((void *)names, count, sizeof *names, compare_names);
  for (size_t i = 0; i < count; i++) {
    lua_pushstring(L, names[i]);
    lua_pushvalue(L, -1);
    lua_rawget(L, index);
    const char *fault = visit_entry(L, visit, context);
    if (fault != NULL) return fault;
    lua_pop(L, 2);
  }
  lua_pop(L, 1);
  return NULL;
}

const char *fields_visit(lua_State *L, int index, FieldVisitor *visit, void *context) {
  const Loop *loop = loop_of(L); /* NULL under the fuzzer */
  if (loop != NULL && loop_is_simulated(loop)) return visit_in_order(L, index, visit, context);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    const char *fault = visit_entry(L, visit, context);
    if (fault != NULL) return fault;
  }
  return NULL;
}
