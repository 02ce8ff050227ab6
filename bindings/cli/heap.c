/* A region, mapped from the system, is cut into pages, and each page into blocks of one size. A
 * page that empties can take any size, and a region that empties goes back to the system. */
#include "bindings/cli/heap.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/base/list.h"
#include "runtime/platform/memory.h"

#define GRAIN ((size_t)16)
#define PAGE_BYTES ((size_t)64 << 10)
#define REGION_BYTES ((size_t)2 << 20)
#define PAGES_PER_REGION (REGION_BYTES / PAGE_BYTES)

/* Larger blocks are malloc's. So are all under a sanitizer, which sees no others. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MOST_SMALL ((size_t)0)
#else
#define MOST_SMALL ((size_t)1024)
#endif

/* A heap of up to this many pages is small: it is given memory only as it touches it, and may keep
 * as many free pages for the next burst. */
#define FEW_PAGES (4 * PAGES_PER_REGION)

/* Each cycle of the collector frees more than it leaves, and the next one needs it all again. So a
 * larger heap may keep this many free pages for each one in use. */
#define SPARES_PER_PAGE 2

/* For the rarer paths, so that the common ones need to save no registers. */
#define OUT_OF_LINE __attribute__((noinline))

typedef struct Page {
  Link link;   /* among the pages of its size that have room, or among the spare ones */
  void *freed; /* blocks, each holding the address of the next */
  char *fresh; /* the first block never given out */
  uint32_t size, used, capacity;
  /* These two are the region's, in its first page. */
  uint32_t pages_in_use;
  Link vacancy; /* among the regions with no page in use */
} Page;

struct Heap {
  List with_room[MOST_SMALL / GRAIN + 1];
  List spare, vacant;
  size_t spare_pages, used_pages;
  char *untouched, *untouched_end; /* the pages of the newest region that were never used */
};

static Page *aligned_down(const void *address, size_t alignment) {
  return (Page *)((uintptr_t)address & ~(alignment - 1));
}

static size_t size_class(size_t size) { return (size + GRAIN - 1) / GRAIN; }

static bool is_small(size_t size) { return size <= MOST_SMALL; }

/* Maps twice the size and trims it, since mmap aligns to ordinary pages only. It does not ask for
 * huge pages: a virtual machine that hands free memory back to its host is slow to supply them. */
static bool map_region(Heap *heap) {
  char *start =
      mmap(NULL, 2 * REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return false;
  char *region = (char *)aligned_down(start + REGION_BYTES, REGION_BYTES);
  size_t before = (size_t)(region - start);
  (void)munmap(start, before); /* if a trim fails, address space is all that is lost */
  if (before < REGION_BYTES) (void)munmap(region + REGION_BYTES, REGION_BYTES - before);
  list_init(&aligned_down(region, REGION_BYTES)->vacancy);
  heap->untouched = region;
  heap->untouched_end = region + REGION_BYTES;
  return true;
}

static Page *take_page(Heap *heap) {
  if (!list_is_empty(&heap->spare)) {
    Page *page = CONTAINER_OF(heap->spare.previous, Page, link);
    list_remove(&page->link);
    heap->spare_pages--;
    return page;
  }
  if (heap->untouched == heap->untouched_end && !map_region(heap)) return NULL;
  if (heap->used_pages >= FEW_PAGES) memory_prefault(heap->untouched, PAGE_BYTES);
  heap->untouched += PAGE_BYTES;
  return aligned_down(heap->untouched - PAGE_BYTES, PAGE_BYTES);
}

static inline void *take_block(Page *page) {
  void *block = page->freed;
  if (block != NULL) {
    page->freed = *(void **)block;
  } else {
    block = page->fresh;
    page->fresh += page->size;
  }
  if (++page->used == page->capacity) list_remove(&page->link);
  return block;
}

OUT_OF_LINE static void *allocate_in_new_page(Heap *heap, size_t class) {
  Page *page = take_page(heap);
  if (page == NULL) return NULL;
  Page *region = aligned_down(page, REGION_BYTES);
  if (region->pages_in_use++ == 0) list_remove(&region->vacancy);
  heap->used_pages++;
  size_t header = size_class(sizeof *page) * GRAIN;
  page->freed = NULL;
  page->fresh = (char *)page + header;
  page->size = (uint32_t)(class * GRAIN);
  page->capacity = (uint32_t)(PAGE_BYTES - header) / page->size;
  list_append(&heap->with_room[class], &page->link);
  return take_block(page);
}

static inline void *allocate(Heap *heap, size_t size) {
  if (!is_small(size)) return malloc(size);
  List *pages = &heap->with_room[size_class(size)];
  if (list_is_empty(pages)) return allocate_in_new_page(heap, size_class(size));
  return take_block(CONTAINER_OF(pages->next, Page, link));
}

static void unmap_vacant_region(Heap *heap) {
  char *region = (char *)aligned_down(heap->vacant.next, REGION_BYTES);
  list_remove(heap->vacant.next);
  bool is_newest = region + REGION_BYTES == heap->untouched_end;
  for (char *page = region; page < (is_newest ? heap->untouched : region + REGION_BYTES);
       page += PAGE_BYTES) {
    list_remove(&aligned_down(page, PAGE_BYTES)->link);
    heap->spare_pages--;
  }
  if (is_newest) heap->untouched = heap->untouched_end = NULL;
  (void)munmap(region, REGION_BYTES);
}

OUT_OF_LINE static void release_page(Heap *heap, Page *page) {
  list_remove(&page->link);
  list_append(&heap->spare, &page->link);
  heap->spare_pages++;
  Page *region = aligned_down(page, REGION_BYTES);
  if (--region->pages_in_use == 0) list_append(&heap->vacant, &region->vacancy);
  size_t most_spare = FEW_PAGES + SPARES_PER_PAGE * --heap->used_pages;
  while (heap->spare_pages > most_spare && !list_is_empty(&heap->vacant)) unmap_vacant_region(heap);
}

static inline void release(Heap *heap, void *block, size_t size) {
  if (!is_small(size)) {
    free(block);
    return;
  }
  Page *page = aligned_down(block, PAGE_BYTES);
  *(void **)block = page->freed;
  page->freed = block;
  if (page->used-- == page->capacity) list_append(&heap->with_room[size_class(size)], &page->link);
  if (page->used == 0) release_page(heap, page);
}

OUT_OF_LINE static void *resize(Heap *heap, void *block, size_t old_size, size_t size) {
  if (!is_small(old_size) && !is_small(size)) return realloc(block, size);
  if (size_class(old_size) == size_class(size)) return block;
  void *moved = allocate(heap, size);
  if (moved == NULL) return NULL;
  memcpy(moved, block, old_size < size ? old_size : size);
  release(heap, block, old_size);
  return moved;
}

void *heap_allocate(void *heap, void *block, size_t old_size, size_t size) {
  if (block == NULL) return size > 0 ? allocate(heap, size) : NULL;
  if (size > 0) return resize(heap, block, old_size, size);
  release(heap, block, old_size);
  return NULL;
}

Heap *heap_new(void) {
  Heap *heap = calloc(1, sizeof *heap);
  if (heap == NULL) return NULL;
  for (size_t class = 0; class <= MOST_SMALL / GRAIN; class ++) list_init(&heap->with_room[class]);
  list_init(&heap->spare);
  list_init(&heap->vacant);
  return heap;
}

void heap_free(Heap *heap) {
  while (heap != NULL && !list_is_empty(&heap->vacant)) unmap_vacant_region(heap);
  free(heap);
}
