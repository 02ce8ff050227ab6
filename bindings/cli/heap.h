/* An allocator for one Lua state. Lua tells the size of each block that it frees, so small blocks
 * need no header and no rounding beyond 16 bytes. Such blocks are most of what a task costs.
 * glibc's malloc is slower at them, and mimalloc's size classes make a task 6% larger. */
#ifndef LULL_BINDINGS_CLI_HEAP_H
#define LULL_BINDINGS_CLI_HEAP_H

#include <stddef.h>

typedef struct Heap Heap;

/* NULL if memory ran out. */
Heap *heap_new(void);

/* Every block must have been freed. Harmless on NULL. */
void heap_free(Heap *heap);

/* A lua_Alloc, whose user data is the heap. */
void *heap_allocate(void *heap, void *block, size_t old_size, size_t size);

#endif
