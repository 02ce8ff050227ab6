#include "runtime/scheduler/reserve.h"

#include <sys/mman.h>

#define RESERVE_BYTES ((size_t)8 << 20)

void reserve_take(Loop *loop) {
  if (loop->reserve != NULL) return;
  void *reserve =
      mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserve != MAP_FAILED) loop->reserve = reserve;
}

void reserve_give_up(Loop *loop) {
  if (loop->reserve != NULL) (void)munmap(loop->reserve, RESERVE_BYTES); /* it cannot fail */
  loop->reserve = NULL;
}
