#include "runtime/platform/sockets.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

size_t socket_count_unacknowledged(int descriptor) {
  int count = 0;
  return ioctl(descriptor, SIOCOUTQ, &count) == 0 && count > 0 ? (size_t)count : 0;
}
