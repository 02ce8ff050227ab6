#include "bindings/io/net/socket_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct SocketFile {
  struct sockaddr_un address;
  dev_t device;
  ino_t inode; /* 0 if it is not known */
};

/* Whether the path is a socket that nothing is bound to, as a killed server leaves it. A datagram
 * socket does the asking, so that a live server sees no connection. Gives 1, 0 or an error. */
static int is_abandoned(const Address *address) {
  struct stat status;
  if (lstat(address->local.sun_path, &status) < 0 || !S_ISSOCK(status.st_mode)) return 0;
  int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (probe < 0) return -errno;
  bool is_refused = connect(probe, &address->any, address->size) < 0 && errno == ECONNREFUSED;
  close(probe);
  return is_refused;
}

int socket_file_bind(int descriptor, const Address *address, SocketFile **result) {
  int abandoned = is_abandoned(address);
  if (abandoned < 0) return abandoned;
  if (abandoned) unlink(address->local.sun_path);
  SocketFile *file = malloc(sizeof *file);
  if (file == NULL) return -ENOMEM;
  if (bind(descriptor, &address->any, address->size) < 0) {
    int error = -errno;
    free(file);
    return error;
  }
  struct stat status;
  if (lstat(address->local.sun_path, &status) < 0) status = (struct stat){0};
  *file = (SocketFile){address->local, status.st_dev, status.st_ino};
  *result = file;
  return 0;
}

/* By now the path may be another program's socket, or be relative to another folder. */
void socket_file_remove(SocketFile *file) {
  struct stat status;
  if (file != NULL && lstat(file->address.sun_path, &status) == 0 &&
      status.st_dev == file->device && status.st_ino == file->inode)
    unlink(file->address.sun_path);
  free(file);
}
