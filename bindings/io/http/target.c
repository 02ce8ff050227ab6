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

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_name_character(char c) {
  char letter = ascii_lower(c);
  return (letter >= 'a' && letter <= 'z') || is_digit(c) || c == '.' || c == '-' ||
         (c != '\0' && strchr("_~!$&'()*+,;=", c) != NULL);
}

bool target_is_host(Span text) {
  bool is_literal = text.size > 0 && text.data[0] == '[';
  size_t i = is_literal ? 1 : 0;
  while (i < text.size && (is_name_character(text.data[i]) || escape_at(text, i) > 0 ||
                           (is_literal && text.data[i] == ':')))
    i++;
  if (is_literal && (i == 1 || i == text.size || text.data[i++] != ']')) return false;
  if (i < text.size && text.data[i++] != ':') return false;
  while (i < text.size && is_digit(text.data[i])) i++;
  return i == text.size;
}

/* Moves the host out of a path that is "http://host/path". False if it is no such URL. */
static bool split_url(Target *target) {
  Span url = target->path, scheme = span_take(&url, '/');
  if (!span_is(scheme, "http:") && !span_is(scheme, "https:")) return false;
  if (span_take(&url, '/').size > 0) return false;
  target->host = span_take(&url, '/');
  target->path = url.size > 0 ? (Span){url.data - 1, url.size + 1} : SPAN("/");
  return target->host.size > 0 && target->host.data[0] != ':' && target_is_host(target->host);
}

bool target_split(Span text, Target *target) {
  if (text.size == 0 || !is_printable(text)) return false;
  *target = (Target){.query = span_take(&text, '#')};
  target->path = span_take(&target->query, '?');
  if (span_is(target->path, "*")) return true;
  if (target->path.size > 0 && target->path.data[0] != '/' && !split_url(target)) return false;
  return is_path(target->path);
}

void target_push_decoded(lua_State *L, Span text, char plus) {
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

void target_push_path(lua_State *L, const Target *target) {
  target_push_decoded(L, target->path, '+');
}

void target_push_query(lua_State *L, const Target *target) {
  lua_newtable(L);
  for (Span rest = target->query; rest.size > 0;) {
    Span pair = span_take(&rest, '&');
    if (pair.size == 0) continue;
    target_push_decoded(L, span_take(&pair, '='), ' ');
    target_push_decoded(L, pair, ' ');
    lua_rawset(L, -3);
  }
}
