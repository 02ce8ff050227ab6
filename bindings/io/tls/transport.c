/* OpenSSL reads from one memory BIO and writes to another; this moves the bytes between those and
 * the transport below. No more is encrypted while some ciphertext is unsent, which bounds both. */
#include "bindings/io/tls/transport.h"

#ifdef LULL_HAVE_OPENSSL

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/io/net/address.h"

#define RECORD_SIZE ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)

/* A memory BIO never shrinks, so one that has held more than this is replaced when it is empty. */
#define IDLE_BIO_SIZE 2048

typedef struct Tls {
  Transport transport;
  Transport *below;
  const OpenSsl *openssl;
  SSL *session;
  BIO *incoming, *outgoing; /* the session owns them */
  size_t sent;              /* of `outgoing` */
  size_t notice_size;       /* how much of the closing notice has been sent */
  bool is_ending;
  bool incoming_has_grown;
  bool is_established;
  bool needs_input; /* so SSL_read would fail, after allocating and freeing a buffer */
  int error;        /* after which the session may not be used */
  unsigned long cause;
  char explanation[160];
  bool verifies, has_folders;
  unsigned protocols_size;
  unsigned char protocols[]; /* as in TlsRole */
} Tls;

static const char *certificate_fault(long verdict) {
  switch (verdict) {
  case X509_V_ERR_HOSTNAME_MISMATCH:
  case X509_V_ERR_IP_ADDRESS_MISMATCH: return "is for another host name";
  case X509_V_ERR_CERT_HAS_EXPIRED:
  case X509_V_ERR_CERT_NOT_YET_VALID: return "is not valid now";
  default: return "is untrusted";
  }
}

static const char *tls_explain(Transport *transport, int error, const char **code) {
  Tls *tls = (Tls *)transport;
  const OpenSsl *openssl = tls->openssl;
  if (error != UV_EPROTO) return NULL;
  long verdict = tls->verifies ? openssl->SSL_get_verify_result(tls->session) : X509_V_OK;
  *code = verdict != X509_V_OK ? IO_ERROR_CERTIFICATE : IO_ERROR_TLS;
  if (verdict != X509_V_OK) {
    (void)snprintf(tls->explanation, sizeof tls->explanation, "the peer's certificate %s (%s)",
                   certificate_fault(verdict), openssl->X509_verify_cert_error_string(verdict));
  } else {
    (void)snprintf(tls->explanation, sizeof tls->explanation, "TLS %s (%s)",
                   tls->is_established ? "failed" : "handshake failed",
                   tls->cause != 0 ? tls_reason(openssl, tls->cause) : "the peer left halfway");
  }
  return tls->explanation;
}

/* Moving ciphertext. */

static BIO *new_bio(const OpenSsl *openssl) { return openssl->BIO_new(openssl->BIO_s_mem()); }

static int send_outgoing(Tls *tls) {
  const OpenSsl *openssl = tls->openssl;
  char *data = NULL;
  size_t size = (size_t)openssl->BIO_ctrl(tls->outgoing, BIO_CTRL_INFO, 0, (void *)&data);
  if (size == 0) return 0;
  while (tls->sent < size) {
    uv_buf_t rest = {.base = data + tls->sent, .len = size - tls->sent};
    ssize_t count = tls->below->kind->write(tls->below, &rest, 1);
    if (count < 0) return (int)count;
    tls->sent += (size_t)count;
    if (tls->is_ending) tls->notice_size += (size_t)count;
  }
  tls->sent = 0;
  BIO *fresh = size > IDLE_BIO_SIZE ? new_bio(openssl) : NULL;
  if (fresh == NULL)
    return openssl->BIO_ctrl(tls->outgoing, BIO_CTRL_RESET, 0, NULL) > 0 ? 0 : UV_EIO;
  openssl->SSL_set0_wbio(tls->session, tls->outgoing = fresh);
  return 0;
}

/* For when OpenSSL wants to read, and so has emptied `incoming`. */
static int receive_incoming(Tls *tls) {
  const OpenSsl *openssl = tls->openssl;
  char chunk[STREAM_CHUNK];
  ssize_t count = tls->below->kind->read(tls->below, chunk, sizeof chunk);
  if (count > 0) {
    tls->incoming_has_grown |= count > IDLE_BIO_SIZE;
    return openssl->BIO_write(tls->incoming, chunk, (int)count) == count ? 0 : UV_ENOMEM;
  }
  BIO *fresh = tls->incoming_has_grown ? new_bio(openssl) : NULL;
  if (fresh != NULL) openssl->SSL_set0_rbio(tls->session, tls->incoming = fresh);
  tls->incoming_has_grown = false;
  return (int)count;
}

/* Records that the session has failed, and sends the alert that tells the peer why. */
static int fail(Tls *tls) {
  tls->cause = tls->openssl->ERR_get_error();
  tls->openssl->ERR_clear_error();
  (void)send_outgoing(tls);
  return tls->error = tls_is_out_of_memory(tls->cause) ? UV_ENOMEM : UV_EPROTO;
}

/* Many peers close without saying so first, which counts as the end of input between records. */
static int end_without_notice(Tls *tls) {
  bool is_whole = strcmp(tls->openssl->SSL_rstate_string(tls->session), "RH") == 0;
  return tls->is_established && is_whole ? UV_EOF : fail(tls);
}

/* For when OpenSSL has used all its input. Returns 0 if it has been given more. */
static int supply(Tls *tls) {
  (void)send_outgoing(tls); /* what keeps that from leaving ends the input too */
  int status = receive_incoming(tls);
  tls->needs_input = status != 0;
  if (status == UV_EOF) return end_without_notice(tls);
  if (status != UV_EAGAIN) tls->error = status;
  return status;
}

/* After a call of OpenSSL has given `result` and not finished. Returns 0 to call it again. */
static int feed(Tls *tls, int result) {
  int need = tls->openssl->SSL_get_error(tls->session, result);
  if (need == SSL_ERROR_ZERO_RETURN && tls->is_established) return UV_EOF;
  return need == SSL_ERROR_WANT_READ ? supply(tls) : fail(tls);
}

/* OpenSSL opens the file of an authority in a folder when it needs it. If no descriptor is left for
 * that, it only says that the authority is unknown. Sets errno if so. */
static bool lacked_descriptor(const Tls *tls) {
  long verdict = tls->openssl->SSL_get_verify_result(tls->session);
  bool is_unknown = verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                    verdict == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
                    verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
  if (!is_unknown || !tls->has_folders) return false;
  int probe = open("/", O_RDONLY | O_CLOEXEC);
  if (probe >= 0) close(probe);
  return probe < 0 && (errno == EMFILE || errno == ENFILE);
}

/* Begins every use of the session. Others on this thread may have left errors in OpenSSL's queue,
 * which SSL_get_error would take for ours. Clearing it costs far more than looking. */
static int establish(Tls *tls) {
  if (tls->error < 0) return tls->error;
  if (tls->openssl->ERR_peek_last_error() != 0) tls->openssl->ERR_clear_error();
  while (!tls->is_established) {
    int result = tls->openssl->SSL_do_handshake(tls->session);
    int status = result == 1 ? 0 : feed(tls, result);
    if (status == UV_EPROTO && lacked_descriptor(tls)) status = tls->error = -errno;
    if (status < 0) return status;
    tls->is_established = result == 1;
  }
  return 0;
}

/* The transport. */

static bool has_input(const Tls *tls) {
  return tls->openssl->SSL_has_pending(tls->session) ||
         tls->openssl->BIO_ctrl(tls->incoming, BIO_CTRL_PENDING, 0, NULL) > 0;
}

static ssize_t tls_read(Transport *transport, char *into, size_t size) {
  Tls *tls = (Tls *)transport;
  size_t done = 0;
  int status = establish(tls);
  while (status == 0 && done < size) {
    if (tls->needs_input && (status = supply(tls)) != 0) break;
    int count = tls->openssl->SSL_read(tls->session, into + done, (int)(size - done));
    if (count > 0) {
      done += (size_t)count;
      tls->needs_input = !has_input(tls);
    } else {
      status = feed(tls, count);
    }
  }
  return done > 0 ? (ssize_t)done : status;
}

static int tls_flush(Transport *transport) {
  Tls *tls = (Tls *)transport;
  int status = establish(tls);
  return status < 0 ? status : send_outgoing(tls);
}

static size_t gather(char *record, const uv_buf_t *pieces, size_t count) {
  size_t size = 0;
  for (size_t index = 0; index < count && size < RECORD_SIZE; index++) {
    size_t length = pieces[index].len < RECORD_SIZE - size ? pieces[index].len : RECORD_SIZE - size;
    if (length > 0) memcpy(record + size, pieces[index].base, length);
    size += length;
  }
  return size;
}

/* Small pieces share a record. The ciphertext leaves with the next write or flush. */
static ssize_t tls_write(Transport *transport, const uv_buf_t *pieces, size_t count) {
  Tls *tls = (Tls *)transport;
  int status = tls_flush(transport);
  if (status < 0) return status;
  char record[RECORD_SIZE];
  const char *data = pieces->base;
  size_t size = pieces->len < STREAM_CHUNK ? pieces->len : STREAM_CHUNK;
  if (count > 1 && size < RECORD_SIZE) {
    size = gather(record, pieces, count);
    data = record;
  }
  int written = tls->openssl->SSL_write(tls->session, data, (int)size);
  return written > 0 ? written : fail(tls);
}

static int send_close_notice(Tls *tls) {
  const OpenSsl *openssl = tls->openssl;
  int status = establish(tls);
  if (status < 0) return status;
  if (!tls->is_ending && openssl->SSL_shutdown(tls->session) < 0) return fail(tls);
  tls->is_ending = true;
  return send_outgoing(tls);
}

/* The notice is the end of the output; the socket stays open both ways, for TLS's own messages. */
static int tls_shutdown(Transport *transport) { return send_close_notice((Tls *)transport); }

static bool tls_owes_shutdown(const Transport *transport) {
  const Tls *tls = (const Tls *)transport;
  return tls->is_established && tls->error == 0;
}

/* A peer that has read all may leave without waiting for the notice. */
static int tls_find_loss(Transport *transport, size_t ignored) {
  Tls *tls = (Tls *)transport;
  const TransportKind *below = tls->below->kind;
  return below->find_loss != NULL ? below->find_loss(tls->below, ignored + tls->notice_size) : 0;
}

static void free_tls(Tls *tls) {
  tls->openssl->SSL_free(tls->session);
  free(tls);
}

/* Closing over unread input resets the connection, so what TLS itself was sent is taken first:
 * session tickets, or the peer's notice. An alert is output that has to arrive like any other. */
static void tls_close(Transport *transport, bool abort) {
  Tls *tls = (Tls *)transport;
  if (!abort && tls->is_established) (void)send_close_notice(tls);
  if (!abort) (void)receive_incoming(tls);
  if (tls->error == UV_EPROTO) transport->stream->exchange = WROTE_LAST;
  tls->below->kind->close(tls->below, abort && tls->error != UV_EPROTO);
  free_tls(tls);
}

static const TransportKind tls_kind = {.read = tls_read,
                                       .write = tls_write,
                                       .flush = tls_flush,
                                       .shutdown = tls_shutdown,
                                       .owes_shutdown = tls_owes_shutdown,
                                       .close = tls_close,
                                       .explain = tls_explain,
                                       .find_loss = tls_find_loss};

/* Starting. */

/* A server that has protocols, none of which its client offers, refuses it (RFC 7301). */
int tls_choose_protocol(SSL *session, const unsigned char **choice, unsigned char *choice_size,
                        const unsigned char *offer, unsigned offer_size, void *data) {
  const OpenSsl *openssl = data;
  const Tls *tls = openssl->SSL_get_ex_data(session, 0);
  if (tls->protocols_size == 0) return SSL_TLSEXT_ERR_NOACK;
  int result = openssl->SSL_select_next_proto((unsigned char **)choice, choice_size, tls->protocols,
                                              tls->protocols_size, offer, offer_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool expect_host(const OpenSsl *openssl, SSL *session, const char *host) {
  openssl->SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  /* OpenSSL would take an empty name for any, and one with a dot in front for any below it. */
  return host != NULL && *host != '\0' && *host != '.' &&
         openssl->SSL_set1_host(session, host) == 1;
}

/* An address may not be sent as the server's name. */
static bool tell_host(const OpenSsl *openssl, SSL *session, const char *host) {
  Address address;
  return host == NULL || address_parse(&address, host, 0) ||
         openssl->SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                           (void *)host) == 1;
}

static int become_client(Tls *tls, const TlsRole *role) {
  const OpenSsl *openssl = tls->openssl;
  openssl->SSL_set_connect_state(tls->session);
  if (role->verify == VERIFY_HOST && !expect_host(openssl, tls->session, role->host))
    return UV_EINVAL;
  if (!tell_host(openssl, tls->session, role->host)) return UV_EINVAL;
  if (tls->protocols_size == 0) return 0;
  int failed = openssl->SSL_set_alpn_protos(tls->session, tls->protocols, tls->protocols_size);
  return failed ? UV_ENOMEM : 0;
}

static int open_session(Tls *tls, SSL_CTX *context, const TlsRole *role) {
  const OpenSsl *openssl = tls->openssl;
  tls->session = openssl->SSL_new(context);
  if (tls->session == NULL) return UV_ENOMEM;
  openssl->SSL_set0_rbio(tls->session, tls->incoming = new_bio(openssl));
  openssl->SSL_set0_wbio(tls->session, tls->outgoing = new_bio(openssl));
  if (tls->incoming == NULL || tls->outgoing == NULL) return UV_ENOMEM;
  int mode = tls->verifies ? SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT : SSL_VERIFY_NONE;
  openssl->SSL_set_verify(tls->session, mode, NULL);
  if (!role->is_server) return become_client(tls, role);
  openssl->SSL_set_accept_state(tls->session);
  return openssl->SSL_set_ex_data(tls->session, 0, tls) == 1 ? 0 : UV_ENOMEM;
}

int tls_start(Stream *stream, const TlsContext *context, const TlsRole *role) {
  Tls *tls = calloc(1, sizeof *tls + role->protocols_size);
  if (tls == NULL) return UV_ENOMEM;
  tls->below = stream->transport;
  tls->openssl = context->openssl;
  tls->verifies = role->verify != VERIFY_NOTHING;
  tls->has_folders = context->has_folders;
  tls->protocols_size = (unsigned)role->protocols_size;
  memcpy(tls->protocols, role->protocols, role->protocols_size);
  int status = open_session(tls, context->ssl, role);
  if (status < 0) {
    tls->openssl->ERR_clear_error();
    free_tls(tls);
    return status;
  }
  stream_attach(stream, &tls->transport, &tls_kind);
  stream->exchange = NOTHING_WRITTEN;
  return 0;
}

SSL *tls_session_of(const Stream *stream) {
  if (stream->is_closed || stream->transport->kind != &tls_kind) return NULL;
  return ((Tls *)stream->transport)->session;
}

#endif
