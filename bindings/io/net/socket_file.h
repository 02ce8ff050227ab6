/* The file that names a Unix socket of the system. */
#ifndef LULL_BINDINGS_IO_NET_SOCKET_FILE_H
#define LULL_BINDINGS_IO_NET_SOCKET_FILE_H

#include "bindings/io/net/address.h"

typedef struct SocketFile SocketFile;

/* Binds `descriptor` to a path, in place of a socket that a dead server left there. Returns 0 or a
 * libuv error. */
int socket_file_bind(int descriptor, const Address *address, SocketFile **result);

/* Removes the file if it is still the same, and frees the record. Takes NULL too. */
void socket_file_remove(SocketFile *file);

#endif
