#include "bindings/io/http/target.h"

#include <lauxlib.h>

static int hex_digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  char letter = ascii_lower(c);
  return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* The byte that the escape at `position` stands for, or -1 if none begins there. */
static int escape_at(Span text, size_t position) {
  if (text.data[position] != '%' || text.size - position < 3) return -1;
  int high = hex_digit(text.data[position + 1]), low = hex_digit(text.data[position + 2]);
  return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static bool is_printable(Span text) {
  for (size_t i = 0; i < text.size; i++)
    if ((unsigned char)text.data[i] <= ' ' || text.data[i] == 127) return false;
  return true;
}

static bool is_path(Span path) {
  for (size_t i = 0; i < path.size; i++)
    if (path.data[i] == '%' && escape_at(path, i) <= 0) return false;
  return path.size > 0 && path.data[0] == '/';
}

/* The path of "http://host/path", or nothing if it is no such URL. */
static Span path_of_url(Span url) {
  Span scheme = span_take(&url, '/');
  if (!span_is(scheme, "http:") && !span_is(scheme, "https:")) return SPAN("");
  if (span_take(&url, '/').size > 0 || span_take(&url, '/').size == 0) return SPAN("");
  return url.size > 0 ? (Span){url.data - 1, url.size + 1} : SPAN("/");
}

bool target_split(Span text, Target *target) {
  if (text.size == 0 || !is_printable(text)) return false;
  target->query = span_take(&text, '#');
  target->path = span_take(&target->query, '?');
  if (span_is(target->path, "*")) return true;
  if (target->path.size > 0 && target->path.data[0] != '/')
    target->path = path_of_url(target->path);
  return is_path(target->path);
}

/* `plus` is what a "+" stands for. */
static void push_decoded(lua_State *L, Span text, char plus) {
  luaL_Buffer buffer;
  char *decoded = luaL_buffinitsize(L, &buffer, text.size);
  size_t size = 0;
  for (size_t i = 0; i < text.size; i++) {
    int byte = escape_at(text, i);
    if (byte >= 0)
      i += 2;
    else
      byte = (unsigned char)(text.data[i] == '+' ? plus : text.data[i]);
    decoded[size++] = (char)byte;
  }
  luaL_pushresultsize(&buffer, size);
}

void target_push_path(lua_State *L, const Target *target) { push_decoded(L, target->path, '+'); }

void target_push_query(lua_State *L, const Target *target) {
  lua_newtable(L);
  for (Span rest = target->query; rest.size > 0;) {
    Span pair = span_take(&rest, '&');
    if (pair.size == 0) continue;
    push_decoded(L, span_take(&pair, '='), ' ');
    push_decoded(L, pair, ' ');
    lua_rawset(L, -3);
  }
}
