/* Loads a server on loopback. Each connection has one message on the way at a time. Prints how many
 * answers came, and the 99th percentile of their latency in microseconds.
 * Usage: load_client echo|websocket|http PORT CONNECTIONS SECONDS [RATE] < MESSAGE
 *
 * With RATE, a message is due every 1/RATE seconds, however slowly the server answers. Its latency
 * counts from then, so it includes any wait for a free connection. */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define MOST_CONNECTIONS 256
#define MOST_BYTES 4096
#define MOST_LATENCY_US 1000000
#define PATIENCE_MS 10000

typedef struct Connection {
  int socket;
  double due; /* of the message that is on the way */
  size_t size;
  char answer[MOST_BYTES + 1];
} Connection;

typedef struct Text {
  size_t size;
  char data[MOST_BYTES];
} Text;

static Text message;
static Text echo; /* the answer to expect, unless that is HTTP */
static Connection connections[MOST_CONNECTIONS], *idle[MOST_CONNECTIONS];
static size_t idle_count;
static long answers, answers_by_latency[MOST_LATENCY_US + 1];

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

static void send_all(const Connection *connection, const char *data, size_t size) {
  if (write(connection->socket, data, size) != (ssize_t)size) err(EXIT_FAILURE, "write");
}

static void receive_more(Connection *connection) {
  ssize_t size = read(connection->socket, connection->answer + connection->size,
                      MOST_BYTES - connection->size);
  if (size <= 0) errx(EXIT_FAILURE, "a connection has ended, or its answer is too long");
  connection->size += (size_t)size;
  connection->answer[connection->size] = '\0';
}

/* WebSocket */

/* Makes the message and its echo frames of text. */
static void frame_message(void) {
  static const char mask[] = "mask";
  Text text = message;
  if (text.size > 125) errx(EXIT_FAILURE, "the message is too long for a short frame");
  message.data[0] = echo.data[0] = (char)0x81;
  message.data[1] = (char)(0x80 | text.size);
  echo.data[1] = (char)text.size;
  for (size_t index = 0; index < 4; index++) message.data[2 + index] = mask[index];
  for (size_t index = 0; index < text.size; index++) {
    message.data[6 + index] = (char)(text.data[index] ^ mask[index % 4]);
    echo.data[2 + index] = text.data[index];
  }
  message.size = 6 + text.size;
  echo.size = 2 + text.size;
}

static void upgrade(Connection *connection) {
  static const char request[] = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\n"
                                "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                                "Sec-WebSocket-Key: bHVsbCBsb2FkIGNsaWVudA==\r\n\r\n";
  send_all(connection, request, sizeof request - 1);
  while (strstr(connection->answer, "\r\n\r\n") == NULL) receive_more(connection);
  if (strncmp(connection->answer, "HTTP/1.1 101", 12) != 0) errx(EXIT_FAILURE, "no upgrade");
}

/* Answers */

static bool has_response(const Connection *connection) {
  static const char field[] = "\ncontent-length:";
  const char *head = connection->answer, *end = strstr(head, "\r\n\r\n");
  if (end == NULL) return false;
  const char *length = strcasestr(head, field);
  if (length == NULL || strncmp(head, "HTTP/1.1 200", 12) != 0)
    errx(EXIT_FAILURE, "a response is no 200 with a length:\n%s", head);
  return connection->size >= (size_t)(end + 4 - head) + strtoul(length + strlen(field), NULL, 10);
}

static bool has_echo(const Connection *connection) {
  if (connection->size < echo.size) return false;
  if (connection->size > echo.size || memcmp(connection->answer, echo.data, echo.size) != 0)
    errx(EXIT_FAILURE, "the server did not echo the message");
  return true;
}

static void take_answer(Connection *connection) {
  receive_more(connection);
  if (!(echo.size > 0 ? has_echo(connection) : has_response(connection))) return;
  long latency = (long)((now() - connection->due) * 1e6);
  answers_by_latency[latency < MOST_LATENCY_US ? latency : MOST_LATENCY_US]++;
  answers++;
  idle[idle_count++] = connection;
}

static long latency_at(double share) {
  long latency = 0;
  for (long seen = answers_by_latency[0]; (double)seen < share * (double)answers;)
    seen += answers_by_latency[++latency];
  return latency;
}

/* The load */

static void open_connection(Connection *connection, int poller, long port) {
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct epoll_event interest = {.events = EPOLLIN, .data.ptr = connection};
  connection->socket = socket(AF_INET, SOCK_STREAM, 0);
  if (connection->socket < 0 ||
      connect(connection->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
      epoll_ctl(poller, EPOLL_CTL_ADD, connection->socket, &interest) != 0)
    err(EXIT_FAILURE, "cannot connect to port %ld", port);
  idle[idle_count++] = connection;
}

static void ask(double due) {
  Connection *connection = idle[--idle_count];
  connection->due = due;
  connection->size = 0;
  send_all(connection, message.data, message.size);
}

/* `rate` is 0 for as many as the server takes. Otherwise this spins, since a sleep may end late. */
static void load(int poller, double seconds, double rate) {
  double start = now();
  for (long sent = 0;;) {
    double time = now();
    if (time >= start + seconds && answers == sent) return;
    for (; idle_count > 0 && time < start + seconds; sent++) {
      double due = rate > 0 ? start + (double)sent / rate : time;
      if (due > time) break;
      ask(due);
    }
    struct epoll_event events[MOST_CONNECTIONS];
    int count = epoll_wait(poller, events, MOST_CONNECTIONS, rate > 0 ? 0 : PATIENCE_MS);
    if (count < 0 || time > start + seconds + PATIENCE_MS / 1e3)
      errx(EXIT_FAILURE, "the server does not answer");
    for (int index = 0; index < count; index++) take_answer(events[index].data.ptr);
  }
}

int main(int count, char **words) {
  if (count != 5 && count != 6)
    errx(EXIT_FAILURE, "usage: load_client PROTOCOL PORT CONNECTIONS SECONDS [RATE] < MESSAGE");
  bool is_websocket = strcmp(words[1], "websocket") == 0;
  message.size = fread(message.data, 1, sizeof message.data, stdin);
  if (message.size == 0 || !feof(stdin)) errx(EXIT_FAILURE, "the message is empty or too long");
  if (is_websocket)
    frame_message();
  else if (strcmp(words[1], "echo") == 0)
    echo = message;
  else if (strcmp(words[1], "http") != 0)
    errx(EXIT_FAILURE, "'%s' is not echo, websocket or http", words[1]);

  int poller = epoll_create1(0);
  if (poller < 0) err(EXIT_FAILURE, "epoll_create1");
  long connection_count = positive(words[3]);
  if (connection_count > MOST_CONNECTIONS) errx(EXIT_FAILURE, "too many connections");
  for (long index = 0; index < connection_count; index++) {
    open_connection(&connections[index], poller, positive(words[2]));
    if (is_websocket) upgrade(&connections[index]);
  }
  load(poller, (double)positive(words[4]), count == 6 ? (double)positive(words[5]) : 0);
  printf("%ld %ld\n", answers, latency_at(0.99));
  return EXIT_SUCCESS;
}
