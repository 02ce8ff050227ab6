#include "runtime/platform/memory.h"

#include <sys/mman.h>

void memory_prefault(void *start, size_t size) {
#ifdef MADV_POPULATE_WRITE
  (void)madvise(start, size, MADV_POPULATE_WRITE); /* Linux refuses it before 5.14 */
#else
  (void)start, (void)size;
#endif
}
