#ifdef LULL_HAVE_CURL
#include "bindings/io/http/client/url.h"

const char *url_parse(const Curl *curl, Url *url, const char *base, const char *reference,
                      unsigned flags) {
  CURLU *handle = url->handle = curl->curl_url();
  CURLUcode code = handle != NULL ? CURLUE_OK : CURLUE_OUT_OF_MEMORY;
  if (code == CURLUE_OK && base != NULL) code = curl->curl_url_set(handle, CURLUPART_URL, base, 0);
  if (code == CURLUE_OK) code = curl->curl_url_set(handle, CURLUPART_URL, reference, flags);
  if (code == CURLUE_OK) code = curl->curl_url_get(handle, CURLUPART_HOST, &url->host, 0);
  if (code == CURLUE_OK)
    code = curl->curl_url_get(handle, CURLUPART_PORT, &url->port, CURLU_DEFAULT_PORT);
  return code == CURLUE_OK ? NULL : curl->curl_url_strerror(code);
}

const char *url_spell_out(const Curl *curl, Url *url) {
  CURLUcode code = curl->curl_url_get(url->handle, CURLUPART_URL, &url->text, 0);
  if (code == CURLUE_OK) code = curl->curl_url_get(url->handle, CURLUPART_SCHEME, &url->scheme, 0);
  return code == CURLUE_OK ? NULL : curl->curl_url_strerror(code);
}

void url_free(const Curl *curl, Url *url) {
  curl->curl_free(url->text);
  curl->curl_free(url->scheme);
  curl->curl_free(url->host);
  curl->curl_free(url->port);
  curl->curl_url_cleanup(url->handle);
  *url = (Url){0};
}

#endif
