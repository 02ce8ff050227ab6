#include "bindings/io/sqlite/cells.h"

#include <stdlib.h>
#include <string.h>

/* A cell is stored as its type, the eight bytes of its union, and then any bytes of its own. */
enum { HEAD_SIZE = 1 + sizeof(int64_t) };

static bool reserve(Cells *cells, size_t size) {
  if (size <= cells->capacity - cells->size) return true;
  if (size > SIZE_MAX / 4 || cells->size > SIZE_MAX / 4) return false;
  size_t capacity = cells->size + cells->size / 2 + size + 128;
  char *data = realloc(cells->data, capacity);
  if (data == NULL) return false;
  cells->data = data;
  cells->capacity = capacity;
  return true;
}

bool cells_append(Cells *cells, Cell cell) {
  size_t size = cell.type == CELL_BYTES ? cell.size : 0;
  if (!reserve(cells, HEAD_SIZE + size)) return false;
  char *head = cells->data + cells->size;
  head[0] = (char)cell.type;
  memcpy(head + 1, &cell.integer, sizeof cell.integer);
  if (size > 0) memcpy(head + HEAD_SIZE, cell.bytes, size);
  cells->size += HEAD_SIZE + size;
  return true;
}

Cell cells_take(Cells *cells) {
  const char *head = cells->data + cells->taken;
  Cell cell = {.type = (CellType)head[0], .bytes = head + HEAD_SIZE};
  memcpy(&cell.integer, head + 1, sizeof cell.integer);
  cells->taken += HEAD_SIZE + (cell.type == CELL_BYTES ? cell.size : 0);
  return cell;
}

void cells_free(Cells *cells) {
  free(cells->data);
  *cells = (Cells){0};
}

/* The length of the character of two or more bytes at `bytes`, or 0 if it is not well formed. */
static size_t long_character(const unsigned char *bytes, size_t available) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (bytes[0] < 0xC0 || bytes[0] > 0xF4) return 0;
  size_t length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
  if (length > available) return 0;
  uint32_t point = bytes[0] & (0x7FU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (bytes[i] & 0x3F);
  }
  bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point < least[length] || point > 0x10FFFF || is_surrogate ? 0 : length;
}

bool cell_is_text(Cell cell) {
  const unsigned char *bytes = (const unsigned char *)cell.bytes;
  for (size_t at = 0; at < cell.size;) {
    size_t length = bytes[at] < 0x80 ? bytes[at] != 0 : long_character(bytes + at, cell.size - at);
    if (length == 0) return false;
    at += length;
  }
  return true;
}
