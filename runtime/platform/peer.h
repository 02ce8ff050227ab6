/* Who is at the other end of a Unix socket. */
#ifndef LULL_RUNTIME_PLATFORM_PEER_H
#define LULL_RUNTIME_PLATFORM_PEER_H

#include <stdbool.h>
#include <sys/types.h>

/* Finds the effective user of the peer, as it was when it connected or listened. */
bool peer_find_user(int descriptor, uid_t *user);

#endif
