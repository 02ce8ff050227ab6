#include "bindings/json/review.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "bindings/json/parser.h"
#include "runtime/base/text.h"

/* The NUL at `end` matches nothing in the grammar, so no scan needs another bound. Each `scan_`
 * function moves `at` past its part; or it leaves `at` on the fault, and returns false. */
typedef struct Scanner {
  const char *at, *end;
  JsonFault *fault;
  Bytes *widened;
  const char *copied; /* the text before this is in `widened` */
  locale_t c_locale;
} Scanner;

static bool fail(Scanner *scanner, const char *cause) {
  text_append(scanner->fault->cause, sizeof scanner->fault->cause, "%s", cause);
  return false;
}

/* Returns the end of the character at `at`, or NULL if that is not UTF-8. */
static const char *read_character(const Scanner *scanner, uint32_t *character) {
  const char *next = scanner->at;
  *character = text_read_character(&next, scanner->end);
  return *character == REPLACEMENT_CHARACTER && next == scanner->at + 1 ? NULL : next;
}

static bool expect(Scanner *scanner, const char *expected) {
  char *cause = scanner->fault->cause;
  const size_t size = sizeof scanner->fault->cause;
  uint32_t found = 0;
  if (scanner->at == scanner->end)
    text_append(cause, size, "expected %s, but the text ends", expected);
  else if (read_character(scanner, &found) == NULL)
    fail(scanner, "the text is not UTF-8");
  else if (found >= ' ' && found <= '~')
    text_append(cause, size, "expected %s, found '%c'", expected, (char)found);
  else
    text_append(cause, size, "expected %s, found U+%04X", expected, (unsigned)found);
  return false;
}

static bool skip(Scanner *scanner, const char *word) {
  size_t length = strlen(word);
  if (strncmp(scanner->at, word, length) != 0) return false;
  scanner->at += length;
  return true;
}

static void skip_space(Scanner *scanner) { scanner->at += strspn(scanner->at, " \t\r\n"); }

/* Numbers. */

static bool scan_digits(Scanner *scanner) {
  size_t count = strspn(scanner->at, "0123456789");
  scanner->at += count;
  return count > 0 || expect(scanner, "a digit");
}

static bool copy_so_far(Scanner *scanner) {
  const char *start = scanner->copied;
  scanner->copied = scanner->at;
  return bytes_append(scanner->widened, start, (size_t)(scanner->at - start));
}

static bool fits_integer(const char *digits) {
  errno = 0;
  (void)strtoll(digits, NULL, 10);
  return errno == 0;
}

static bool scan_number(Scanner *scanner) {
  const char *start = scanner->at;
  skip(scanner, "-");
  if (!skip(scanner, "0") && !scan_digits(scanner)) return false;
  const char *integer_end = scanner->at;
  if (skip(scanner, ".") && !scan_digits(scanner)) return false;
  if (skip(scanner, "e") || skip(scanner, "E")) {
    if (!skip(scanner, "+")) skip(scanner, "-");
    if (!scan_digits(scanner)) return false;
  }
  if (scanner->at == integer_end && fits_integer(start)) return true;
  if (isinf(strtod_l(start, NULL, scanner->c_locale))) {
    scanner->at = start;
    return fail(scanner, "the number is too large for a float");
  }
  if (scanner->at != integer_end) return true;
  return copy_so_far(scanner) && bytes_append(scanner->widened, ".0", 2);
}

/* Strings. */

/* The value of the "\uXXXX" at `escape`, or -1 if it is not that. */
static long code_unit_at(const char *escape) {
  char digits[5] = "";
  if (strncmp(escape, "\\u", 2) != 0 || strnlen(escape, 6) < 6) return -1;
  memcpy(digits, escape + 2, 4);
  return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static bool is_high_surrogate(long unit) { return unit >= 0xD800 && unit <= 0xDBFF; }
static bool is_low_surrogate(long unit) { return unit >= 0xDC00 && unit <= 0xDFFF; }

static bool scan_escape(Scanner *scanner) {
  if (scanner->at[1] != '\0' && strchr("\"\\/bfnrt", scanner->at[1]) != NULL) {
    scanner->at += 2;
    return true;
  }
  long unit = code_unit_at(scanner->at);
  if (unit < 0) return fail(scanner, "invalid escape in a string");
  bool is_pair = is_high_surrogate(unit) && is_low_surrogate(code_unit_at(scanner->at + 6));
  if (!is_pair && (is_high_surrogate(unit) || is_low_surrogate(unit)))
    return fail(scanner, "half of a surrogate pair in a string");
  scanner->at += is_pair ? 12 : 6;
  return true;
}

/* Begins after the opening quote. */
static bool scan_string(Scanner *scanner) {
  while (*scanner->at != '"') {
    uint32_t character = 0;
    const char *next = scanner->at < scanner->end ? read_character(scanner, &character) : NULL;
    if (next == NULL) return expect(scanner, "the string's closing quote");
    if (character == '\n' || character == '\r') return fail(scanner, "line break in a string");
    if (character < ' ') return fail(scanner, "unescaped control character in a string");
    if (character != '\\')
      scanner->at = next;
    else if (!scan_escape(scanner))
      return false;
  }
  scanner->at++;
  return true;
}

/* Values. */

static bool scan_value(Scanner *scanner, int depth);

static bool scan_key(Scanner *scanner) {
  skip_space(scanner);
  if (!skip(scanner, "\"")) return expect(scanner, "a key in double quotes");
  if (!scan_string(scanner)) return false;
  skip_space(scanner);
  return skip(scanner, ":") || expect(scanner, "':'");
}

static bool scan_container(Scanner *scanner, int depth) {
  if (depth > JSON_DEPTH_LIMIT) return fail(scanner, JSON_TOO_DEEP);
  bool is_object = *scanner->at++ == '{';
  const char *closer = is_object ? "}" : "]";
  skip_space(scanner);
  if (skip(scanner, closer)) return true;
  do {
    if ((is_object && !scan_key(scanner)) || !scan_value(scanner, depth)) return false;
    skip_space(scanner);
  } while (skip(scanner, ","));
  return skip(scanner, closer) || expect(scanner, is_object ? "',' or '}'" : "',' or ']'");
}

static bool scan_value(Scanner *scanner, int depth) {
  skip_space(scanner);
  char first = *scanner->at;
  if (first == '[' || first == '{') return scan_container(scanner, depth + 1);
  if (first == '-' || (first >= '0' && first <= '9')) return scan_number(scanner);
  if (skip(scanner, "\"")) return scan_string(scanner);
  return skip(scanner, "true") || skip(scanner, "false") || skip(scanner, "null") ||
         expect(scanner, "a value");
}

static bool scan_text(Scanner *scanner) {
  if (!scan_value(scanner, 0)) return false;
  skip_space(scanner);
  return scanner->at == scanner->end || expect(scanner, "the end of the text");
}

/* A line ends with LF, CR LF or CR. */
static void locate(JsonFault *fault, const char *text, const char *place) {
  fault->line = fault->column = 1;
  for (; text < place; text++) {
    if (*text == '\n' || (*text == '\r' && text[1] != '\n')) {
      fault->line++;
      fault->column = 1;
    } else if ((*text & 0xC0) != 0x80) {
      fault->column++;
    }
  }
}

bool json_review(const char *text, size_t size, JsonFault *fault, Bytes *widened) {
  Scanner scanner = {text, text + size, fault, widened, text, newlocale(LC_ALL_MASK, "C", NULL)};
  if (scanner.c_locale == NULL) return false;
  fault->cause[0] = '\0';
  bool is_valid = scan_text(&scanner) && copy_so_far(&scanner);
  freelocale(scanner.c_locale);
  locate(fault, text, scanner.at);
  return is_valid || fault->cause[0] != '\0';
}
