/* Loads an echo server on loopback, and prints its round trips a second. Each connection has one
 * message on the way at a time.
 * Usage: echo_client PORT CONNECTIONS SECONDS */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define MOST_EVENTS 256
#define PATIENCE_MS 10000

static const char message[64] = "Is anybody there?";

static double now(void) {
  struct timespec time;
  if (clock_gettime(CLOCK_MONOTONIC, &time) != 0) err(EXIT_FAILURE, "clock_gettime");
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long positive(const char *word) {
  char *end = NULL;
  long number = strtol(word, &end, 10);
  if (*end != '\0' || number < 1) errx(EXIT_FAILURE, "'%s' is not a positive integer", word);
  return number;
}

static void ask(int connection) {
  if (write(connection, message, sizeof message) != sizeof message) err(EXIT_FAILURE, "write");
}

static void check_answer(int connection) {
  char answer[sizeof message];
  ssize_t size = recv(connection, answer, sizeof answer, MSG_WAITALL);
  if (size != sizeof answer || memcmp(answer, message, sizeof answer) != 0)
    errx(EXIT_FAILURE, "the server did not echo the message");
}

static void add_connection(int poller, long port) {
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int connection = socket(AF_INET, SOCK_STREAM, 0);
  struct epoll_event interest = {.events = EPOLLIN, .data.fd = connection};
  if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) != 0 ||
      epoll_ctl(poller, EPOLL_CTL_ADD, connection, &interest) != 0)
    err(EXIT_FAILURE, "cannot connect to port %ld", port);
  ask(connection);
}

/* Returns how many answers came. */
static int take_answers(int poller) {
  struct epoll_event events[MOST_EVENTS];
  int count = epoll_wait(poller, events, MOST_EVENTS, PATIENCE_MS);
  if (count <= 0) errx(EXIT_FAILURE, "the server does not answer");
  for (int index = 0; index < count; index++) {
    check_answer(events[index].data.fd);
    ask(events[index].data.fd);
  }
  return count;
}

int main(int count, char **words) {
  if (count != 4) errx(EXIT_FAILURE, "usage: echo_client PORT CONNECTIONS SECONDS");
  int poller = epoll_create1(0);
  if (poller < 0) err(EXIT_FAILURE, "epoll_create1");
  for (long left = positive(words[2]); left > 0; left--) add_connection(poller, positive(words[1]));
  double start = now(), end = start + (double)positive(words[3]), trips = 0;
  while (now() < end) trips += take_answers(poller);
  printf("%.0f\n", trips / (now() - start));
  return EXIT_SUCCESS;
}
