/* Why a transfer failed, as a code and a reason. */
#include <stdarg.h>

#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/transfer.h"

/* CURLE_TOO_LARGE, from libcurl 8.6 */
#define RESULT_TOO_LARGE 100

void transfer_fail(Transfer *transfer, const char *code, const char *format, ...) {
  if (transfer_has_failed(transfer)) return;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(transfer->reason, sizeof transfer->reason, format, arguments);
  va_end(arguments);
  (void)snprintf(transfer->code, sizeof transfer->code, "%s", code);
  exchange_touch(&transfer->exchange);
}

void transfer_fail_with(Transfer *transfer, int error) {
  char reason[CURL_ERROR_SIZE];
  transfer_fail(transfer, io_error_code(error), "%s", uv_strerror_r(error, reason, sizeof reason));
}

void transfer_fail_unanswered(Transfer *transfer) {
  transfer_fail(transfer, "EOF", "the connection ended before a response came");
}

/* The system's error behind a result, or 0. */
static int system_error(const HttpExchange *exchange) {
  CURLcode result = exchange->result;
  bool is_connecting = result == CURLE_COULDNT_CONNECT;
  if (!is_connecting && result != CURLE_SEND_ERROR && result != CURLE_RECV_ERROR) return 0;
  long error = 0;
  (void)exchange->curl->curl_easy_getinfo(exchange->easy, CURLINFO_OS_ERRNO, &error);
  if (is_connecting && exchange->socket_error != 0 && exchange->socket_error != UV_EAFNOSUPPORT)
    return exchange->socket_error;
  if (error != 0) return uv_translate_sys_error((int)error);
  if (!is_connecting) return 0;
  return exchange->socket_error != 0 ? exchange->socket_error : UV_ECONNREFUSED;
}

static const char *code_of(CURLcode result, const char *message) {
  switch (result) {
  case CURLE_COULDNT_RESOLVE_HOST:
  case CURLE_COULDNT_RESOLVE_PROXY: return "EAI_NONAME";
  case CURLE_OPERATION_TIMEDOUT: return "ETIMEDOUT";
  case CURLE_GOT_NOTHING:
  case CURLE_ABORTED_BY_CALLBACK: /* in place of sending the request again */
  case CURLE_SEND_FAIL_REWIND:
  case CURLE_PARTIAL_FILE: return "EOF";
  case CURLE_PEER_FAILED_VERIFICATION: return IO_ERROR_CERTIFICATE;
  case CURLE_SSL_CONNECT_ERROR:
  case CURLE_SSL_CERTPROBLEM:
  case CURLE_SSL_CACERT_BADFILE: return IO_ERROR_TLS;
  case CURLE_URL_MALFORMAT: return "EINVAL";
  case CURLE_OUT_OF_MEMORY: return "ENOMEM";
  default:
    if (strstr(message, "unexpected eof") != NULL) return "EOF";
    return strstr(message, " alert ") != NULL ? IO_ERROR_TLS : "EPROTO";
  }
}

/* libcurl has limits of its own on a line of the head, on a trailer and on their number. Before 8.6
 * it calls those a want of memory. */
static bool is_past_a_limit(const Transfer *transfer) {
  CURLcode result = transfer->exchange.result;
  bool blames_memory =
      result == CURLE_OUT_OF_MEMORY || strstr(transfer->curl_message, "Out of memory") != NULL;
  return (int)result == RESULT_TOO_LARGE ||
         (blames_memory && transfer->is_sent && !transfer->exchange.lacked_memory);
}

void transfer_explain_result(Transfer *transfer) {
  const HttpExchange *exchange = &transfer->exchange;
  const char *message = transfer->curl_message;
  int error = system_error(exchange);
  if (exchange->result == CURLE_OK) { /* for a head that is cut short at the end of a line */
    transfer_fail_unanswered(transfer);
  } else if (is_past_a_limit(transfer)) {
    transfer_fail(transfer, "EMSGSIZE", "the headers are too many, or one is too long");
  } else if (strstr(message, "Unsupported proxy") != NULL) { /* it quotes the password */
    transfer_fail(transfer, "EINVAL", "the proxy's URL is malformed, or of an unknown kind");
  } else if (error != 0) {
    transfer_fail_with(transfer, error);
  } else {
    if (*message == '\0' || exchange->result == CURLE_OUT_OF_MEMORY)
      message = exchange->curl->curl_easy_strerror(exchange->result);
    transfer_fail(transfer, code_of(exchange->result, message), "%s", message);
  }
}

#endif
