#include "bindings/io/sqlite/sql_text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const char *skip_past(const char *sql, const char *ending) {
  const char *found = strstr(sql, ending);
  return found != NULL ? found + strlen(ending) : sql + strlen(sql);
}

const char *sql_skip_space(const char *sql) {
  for (;;) {
    sql += strspn(sql, " \t\r\n\f;");
    if (strncmp(sql, "--", 2) == 0)
      sql = skip_past(sql + 2, "\n");
    else if (strncmp(sql, "/*", 2) == 0)
      sql = skip_past(sql + 2, "*/");
    else if (strncmp(sql, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
      sql += strlen(BYTE_ORDER_MARK);
    else
      return sql;
  }
}

static bool is_in_word(unsigned char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$' || c >= 0x80;
}

/* Moves past one word, parameter, quoted text or other character. Not at the end of the text. */
static const char *skip_token(const char *sql) {
  char first = *sql++;
  if (first == '[') return skip_past(sql, "]");
  if (strchr("'\"`", first) != NULL) return skip_past(sql, (char[]){first, '\0'});
  if (first == ':' || first == '@' || is_in_word((unsigned char)first))
    while (is_in_word((unsigned char)*sql)) sql++;
  return sql;
}

bool sql_begins_with(const char *sql, const char *keyword) {
  size_t size = strlen(keyword);
  sql = sql_skip_space(sql);
  return strncasecmp(sql, keyword, size) == 0 && !is_in_word((unsigned char)sql[size]);
}

bool sql_is_pragma(const char *sql, const char *name) {
  if (!sql_begins_with(sql, "PRAGMA")) return false;
  sql = sql_skip_space(skip_token(sql_skip_space(sql)));
  if (*sql == '\0') return false;
  const char *after_schema = sql_skip_space(skip_token(sql));
  if (*after_schema == '.') sql = sql_skip_space(after_schema + 1);
  return sql_begins_with(sql + strspn(sql, "'\"`["), name);
}

const char *sql_find_name(const char *sql, size_t *size) {
  for (const char *end; *(sql = sql_skip_space(sql)) != '\0'; sql = end) {
    end = skip_token(sql);
    *size = (size_t)(end - sql);
    if (*size > 1 && strchr(":@$", *sql) != NULL) return sql;
  }
  return NULL;
}

int sql_parameter_number(const char *name) {
  if (name == NULL || name[1 + strspn(name + 1, "0123456789")] != '\0') return -1;
  long number = strtol(name + 1, NULL, 10);
  return number < INT_MAX ? (int)number : INT_MAX - 1;
}
