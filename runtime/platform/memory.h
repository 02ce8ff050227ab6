/* Advice to the system about memory. */
#ifndef LULL_RUNTIME_PLATFORM_MEMORY_H
#define LULL_RUNTIME_PLATFORM_MEMORY_H

#include <stddef.h>

/* Has the system supply mapped pages that are about to be written. One call for all of them is
 * quicker than a fault for each, which is what happens where the system cannot do this. */
void memory_prefault(void *start, size_t size);

#endif
