/* What POSIX does not tell about a socket. */
#ifndef LULL_RUNTIME_PLATFORM_SOCKETS_H
#define LULL_RUNTIME_PLATFORM_SOCKETS_H

#include <stddef.h>

/* The bytes given to a TCP socket that its peer has not acknowledged, also after a reset. The end
 * of the output counts as one. */
size_t socket_count_unacknowledged(int descriptor);

#endif
