#include "bindings/io/http/client/decoder.h"

#include <stdint.h>
#include <stdlib.h>
#include <uv.h>

#include "bindings/core/library.h"

/* The most that one step takes, and the most that it passes on to the next stage. */
#define STEP_SIZE ((size_t)64 * 1024)

/* How many bytes tell what a member is. */
#define MARK_SIZE 2

/* A step moves both ends forward, past what it has taken and made. */
typedef struct Step {
  const uint8_t *input;
  uint8_t *output;
  size_t input_size, output_size;
} Step;

struct Coding {
  const char *name;
  const Library *library;
  /* Whether a further member begins with these bytes. NULL if there can be only one. */
  bool (*is_member)(const uint8_t *mark);
  void *(*open)(const void *library, const uint8_t *mark);   /* NULL if memory ran out */
  int (*step)(const void *library, void *state, Step *step); /* 0, an error, or UV_EOF at the end */
  void (*close)(const void *library, void *state);
};

#ifdef LULL_HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>

#define ZLIB_FUNCTIONS(X) X(inflateInit2_) X(inflate) X(inflateEnd)
typedef struct Zlib {
  ZLIB_FUNCTIONS(LIBRARY_POINTER)
} Zlib;
static const char *const zlib_names[] = {ZLIB_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library zlib_library = {"libz.so.1", "zlib1g", zlib_names};

static bool is_gzip(const uint8_t *mark) { return mark[0] == 0x1f && mark[1] == 0x8b; }

/* RFC 1950, 2.2 */
static bool is_zlib(const uint8_t *mark) {
  return (mark[0] & 0x8f) == Z_DEFLATED && (mark[0] * 256 + mark[1]) % 31 == 0;
}

static void *zlib_open(const Zlib *zlib, bool has_wrapper) {
  enum { EITHER_WRAPPER = 32 };
  int bits = has_wrapper ? MAX_WBITS + EITHER_WRAPPER : -MAX_WBITS;
  z_stream *state = calloc(1, sizeof *state);
  if (state != NULL && zlib->inflateInit2_(state, bits, ZLIB_VERSION, sizeof *state) == Z_OK)
    return state;
  free(state);
  return NULL;
}

static void *gzip_open(const void *library, const uint8_t *mark) {
  (void)mark;
  return zlib_open(library, true);
}

static void *deflate_open(const void *library, const uint8_t *mark) {
  return zlib_open(library, is_zlib(mark) || is_gzip(mark));
}

static int zlib_step(const void *library, void *state, Step *step) {
  z_stream *z = state;
  z->next_in = step->input;
  z->avail_in = (uInt)step->input_size;
  z->next_out = step->output;
  z->avail_out = (uInt)step->output_size;
  int status = ((const Zlib *)library)->inflate(z, Z_NO_FLUSH);
  *step = (Step){z->next_in, z->next_out, z->avail_in, z->avail_out};
  if (status == Z_OK || status == Z_BUF_ERROR) return 0;
  if (status == Z_STREAM_END) return UV_EOF;
  return status == Z_MEM_ERROR ? UV_ENOMEM : UV_EPROTO;
}

static void zlib_close(const void *library, void *state) {
  (void)((const Zlib *)library)->inflateEnd(state);
  free(state);
}
#endif

#ifdef LULL_HAVE_BROTLI
#include <brotli/decode.h>

#define BROTLI_FUNCTIONS(X)                                                                        \
  X(BrotliDecoderCreateInstance) X(BrotliDecoderDecompressStream) X(BrotliDecoderDestroyInstance)
typedef struct Brotli {
  BROTLI_FUNCTIONS(LIBRARY_POINTER)
} Brotli;
static const char *const brotli_names[] = {BROTLI_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library brotli_library = {"libbrotlidec.so.1", "libbrotli1", brotli_names};

static void *brotli_open(const void *library, const uint8_t *mark) {
  (void)mark;
  return ((const Brotli *)library)->BrotliDecoderCreateInstance(NULL, NULL, NULL);
}

static int brotli_step(const void *library, void *state, Step *step) {
  const Brotli *brotli = library;
  BrotliDecoderResult result = brotli->BrotliDecoderDecompressStream(
      state, &step->input_size, &step->input, &step->output_size, &step->output, NULL);
  if (result == BROTLI_DECODER_RESULT_ERROR) return UV_EPROTO;
  return result == BROTLI_DECODER_RESULT_SUCCESS ? UV_EOF : 0;
}

static void brotli_close(const void *library, void *state) {
  ((const Brotli *)library)->BrotliDecoderDestroyInstance(state);
}
#endif

#ifdef LULL_HAVE_ZSTD
#include <zstd.h>

#define ZSTD_FUNCTIONS(X)                                                                          \
  X(ZSTD_createDStream) X(ZSTD_decompressStream) X(ZSTD_isError) X(ZSTD_freeDStream)
typedef struct Zstd {
  ZSTD_FUNCTIONS(LIBRARY_POINTER)
} Zstd;
static const char *const zstd_names[] = {ZSTD_FUNCTIONS(LIBRARY_NAME) NULL};
static const Library zstd_library = {"libzstd.so.1", "libzstd1", zstd_names};

/* A frame of data, or one to skip (RFC 8878, 3.1). */
static bool is_zstd(const uint8_t *mark) {
  return (mark[0] == 0x28 && mark[1] == 0xb5) || ((mark[0] & 0xf0) == 0x50 && mark[1] == 0x2a);
}

static void *zstd_open(const void *library, const uint8_t *mark) {
  (void)mark;
  return ((const Zstd *)library)->ZSTD_createDStream();
}

static int zstd_step(const void *library, void *state, Step *step) {
  const Zstd *zstd = library;
  ZSTD_inBuffer in = {step->input, step->input_size, 0};
  ZSTD_outBuffer out = {step->output, step->output_size, 0};
  size_t result = zstd->ZSTD_decompressStream(state, &out, &in);
  *step =
      (Step){step->input + in.pos, step->output + out.pos, in.size - in.pos, out.size - out.pos};
  if (zstd->ZSTD_isError(result)) return UV_EPROTO;
  return result == 0 ? UV_EOF : 0;
}

static void zstd_close(const void *library, void *state) {
  (void)((const Zstd *)library)->ZSTD_freeDStream(state);
}
#endif

static const Coding codings[] = {
#ifdef LULL_HAVE_ZLIB
    {"gzip", &zlib_library, is_gzip, gzip_open, zlib_step, zlib_close},
    {"x-gzip", &zlib_library, is_gzip, gzip_open, zlib_step, zlib_close},
    {"deflate", &zlib_library, is_gzip, deflate_open, zlib_step, zlib_close},
#endif
#ifdef LULL_HAVE_BROTLI
    {"br", &brotli_library, NULL, brotli_open, brotli_step, brotli_close},
#endif
#ifdef LULL_HAVE_ZSTD
    {"zstd", &zstd_library, is_zstd, zstd_open, zstd_step, zstd_close},
#endif
    {0}};

const char decoder_accept_line[] = "Accept-Encoding: "
#ifdef LULL_HAVE_ZLIB
                                   "deflate, gzip"
#else
                                   "identity"
#endif
#ifdef LULL_HAVE_BROTLI
                                   ", br"
#endif
#ifdef LULL_HAVE_ZSTD
                                   ", zstd"
#endif
    ;

int decoder_open(lua_State *L, Decoder *decoder, Span lines) {
  const Coding *applied[MOST_CODINGS];
  int count = 0;
  for (Field field; fields_next(&lines, &field);) {
    while (span_is(field.name, "content-encoding") && field.value.size > 0) {
      Span name = span_trim(span_take(&field.value, ','));
      if (name.size == 0 || span_is(name, "identity") || span_is(name, "none")) continue;
      const Coding *coding = codings;
      while (coding->name != NULL && !span_is(name, coding->name)) coding++;
      if (coding->name == NULL) return 0;
      if (count == MOST_CODINGS) return UV_EPROTO;
      applied[count++] = coding;
    }
  }
  for (int i = 0; i < count; i++) {
    const Coding *coding = applied[count - 1 - i];
    int error = library_prepare(L, coding->library);
    if (error < 0) return error;
    decoder->stages[i] = (Stage){.coding = coding, .library = library_load(L, coding->library)};
  }
  decoder->count = count;
  return 0;
}

static void end_member(Stage *stage) {
  if (stage->state != NULL) stage->coding->close(stage->library, stage->state);
  stage->state = NULL;
}

/* Zeros may come between members. Whatever else is not a member is padding to the end. Returns
 * whether it dropped anything. */
static bool drop_padding(Stage *stage, Bytes *input) {
  size_t count = 0;
  while (count < input->size && (stage->ignores_rest || input->data[count] == 0)) count++;
  bytes_consume(input, count);
  return count > 0;
}

/* A lone byte after a member is padding, unless a member could begin with it. */
static bool could_be_member(const Coding *coding, uint8_t first) {
  for (int second = 0; second <= UINT8_MAX; second++)
    if (coding->is_member((uint8_t[]){first, (uint8_t)second})) return true;
  return false;
}

/* Returns as decoder_read does, but makes nothing. */
static int begin_member(Stage *stage, Bytes *input, bool is_last) {
  if (stage->has_ended_member && drop_padding(stage, input)) return 0;
  if (input->size < MARK_SIZE && !is_last) return UV_EAGAIN;
  if (input->size == 0) return UV_EOF;
  uint8_t mark[MARK_SIZE] = {0};
  memcpy(mark, input->data, input->size < MARK_SIZE ? input->size : MARK_SIZE);
  if (stage->has_ended_member) {
    stage->ignores_rest = input->size < MARK_SIZE ? !could_be_member(stage->coding, mark[0])
                                                  : !stage->coding->is_member(mark);
    if (stage->ignores_rest) return 0;
  }
  stage->state = stage->coding->open(stage->library, mark);
  return stage->state != NULL ? 0 : UV_ENOMEM;
}

static ssize_t stage_read(Stage *stage, Bytes *input, bool is_last, char *into, size_t size) {
  if (stage->state == NULL) return begin_member(stage, input, is_last);
  size_t offered = input->size < STEP_SIZE ? input->size : STEP_SIZE;
  Step step = {(const uint8_t *)(offered > 0 ? input->data : ""), (uint8_t *)into, offered, size};
  int status = stage->coding->step(stage->library, stage->state, &step);
  if (status < 0 && status != UV_EOF) return status;
  size_t taken = offered - step.input_size, made = size - step.output_size;
  bytes_consume(input, taken);
  if (status == UV_EOF) {
    end_member(stage);
    stage->has_ended_member = true;
    stage->ignores_rest = stage->coding->is_member == NULL;
  } else if (taken + made == 0) {
    return is_last ? DECODER_CUT_OFF : UV_EAGAIN;
  }
  return (ssize_t)made;
}

/* Lets the stage make a little more for the one after it. */
static ssize_t stage_refill(Stage *stage, Bytes *input, bool is_last) {
  Bytes *output = &stage->output;
  if (!bytes_reserve(output, STEP_SIZE)) return UV_ENOMEM;
  ssize_t count = stage_read(stage, input, is_last, output->data + output->size, STEP_SIZE);
  if (count > 0) output->size += (size_t)count;
  stage->is_finished = count == UV_EOF;
  return count > 0 || count == UV_EOF ? 0 : count;
}

/* The last stage that can work does, so none holds much more than a step. */
ssize_t decoder_read(Decoder *decoder, Bytes *input, bool is_last, char *into, size_t size) {
  ssize_t count = UV_EAGAIN;
  for (int i = decoder->count - 1; i >= 0 && count == UV_EAGAIN; i--) {
    Stage *stage = &decoder->stages[i];
    Bytes *source = i > 0 ? &stage[-1].output : input;
    bool is_all = i > 0 ? stage[-1].is_finished : is_last;
    count = i == decoder->count - 1 ? stage_read(stage, source, is_all, into, size)
                                    : stage_refill(stage, source, is_all);
  }
  return count;
}

void decoder_close(Decoder *decoder) {
  for (int i = 0; i < decoder->count; i++) {
    end_member(&decoder->stages[i]);
    bytes_clear(&decoder->stages[i].output);
  }
  decoder->count = 0;
}
