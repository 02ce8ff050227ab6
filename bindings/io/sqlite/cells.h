/* SQL values in plain memory, on their way between Lua and a connection's thread. */
#ifndef LULL_BINDINGS_IO_SQLITE_CELLS_H
#define LULL_BINDINGS_IO_SQLITE_CELLS_H

#include <stdint.h>

#include "runtime/bytes.h"

typedef enum CellType { CELL_NULL, CELL_INTEGER, CELL_FLOAT, CELL_BYTES } CellType;

typedef struct Cell {
  CellType type;
  union {
    int64_t integer;
    double number;
    size_t size;
  };
  const char *bytes;
} Cell;

/* A queue of cells. Zeroed, it is empty. */
typedef struct Cells {
  Bytes bytes;
  size_t taken; /* of those */
} Cells;

/* Copies the cell and its bytes. False if memory ran out; the queue can then only be freed. */
bool cells_append(Cells *cells, Cell cell);

/* The next cell, which must exist. Its bytes last until cells_free. */
Cell cells_take(Cells *cells);

static inline bool cells_are_left(const Cells *cells) { return cells->taken < cells->bytes.size; }

/* Leaves the queue empty. */
void cells_free(Cells *cells);

/* Whether the bytes of `cell` are UTF-8 without a NUL: what SQL's text functions take whole. */
bool cell_is_text(Cell cell);

#endif
