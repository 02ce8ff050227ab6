#include "bindings/io/sqlite/cells.h"

#include "runtime/text.h"

/* A cell is stored as its type, the eight bytes of its union, and then any bytes of its own. */
enum { HEAD_SIZE = 1 + sizeof(int64_t) };

bool cells_append(Cells *cells, Cell cell) {
  size_t size = cell.type == CELL_BYTES ? cell.size : 0;
  char head[HEAD_SIZE] = {(char)cell.type};
  memcpy(head + 1, &cell.integer, sizeof cell.integer);
  return bytes_append(&cells->bytes, head, HEAD_SIZE) &&
         bytes_append(&cells->bytes, cell.bytes, size);
}

Cell cells_take(Cells *cells) {
  const char *head = cells->bytes.data + cells->taken;
  Cell cell = {.type = (CellType)head[0], .bytes = head + HEAD_SIZE};
  memcpy(&cell.integer, head + 1, sizeof cell.integer);
  cells->taken += HEAD_SIZE + (cell.type == CELL_BYTES ? cell.size : 0);
  return cell;
}

void cells_free(Cells *cells) {
  bytes_clear(&cells->bytes);
  cells->taken = 0;
}

bool cell_is_text(Cell cell) {
  return memchr(cell.bytes, '\0', cell.size) == NULL && text_is_utf8(cell.bytes, cell.size);
}
