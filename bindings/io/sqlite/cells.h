/* SQL values in plain memory, on their way between Lua and a connection's thread. */
#ifndef LULL_BINDINGS_IO_SQLITE_CELLS_H
#define LULL_BINDINGS_IO_SQLITE_CELLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
  char *data;
  size_t size, capacity;
  size_t taken; /* bytes */
} Cells;

/* Copies the cell and its bytes. False if memory ran out. */
bool cells_append(Cells *cells, Cell cell);

/* The next cell, which must exist. Its bytes last until cells_free. */
Cell cells_take(Cells *cells);

static inline bool cells_are_left(const Cells *cells) { return cells->taken < cells->size; }

/* Leaves the queue empty. */
void cells_free(Cells *cells);

/* Whether the bytes of `cell` are UTF-8 without a NUL: what SQL's text functions take whole. */
bool cell_is_text(Cell cell);

#endif
