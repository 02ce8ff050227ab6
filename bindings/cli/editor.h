/* The line editor. libedit blocks, even in its callback interface, so it has a thread of its own.
 * That thread also passes on what the program prints meanwhile, above the line being typed.
 *
 * An edit lasts from editor_begin to editor_end. In between, the thread gives answers, and after
 * each one it touches nothing that the answer points to until it is told to go on. */
#ifndef LULL_BINDINGS_CLI_EDITOR_H
#define LULL_BINDINGS_CLI_EDITOR_H
#ifdef LULL_HAVE_EDIT

#include <histedit.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <termios.h>

#include "bindings/cli/output_redirect.h"
#include "bindings/core/library.h"

/* clang-format off */
#define LIBEDIT_FUNCTIONS(X)                                                                       \
  X(el_init) X(el_end) X(el_source) X(el_set) X(el_wset) X(el_gets) X(el_line)                     \
  X(el_wline) X(el_cursor) X(el_insertstr) X(el_winsertstr) X(el_deletestr)                    \
  X(el_resize) X(history_init) X(history_end) X(history)
/* clang-format on */

typedef struct Libedit {
  LIBEDIT_FUNCTIONS(LIBRARY_POINTER)
} Libedit;

typedef enum Answer {
  ANSWER_NONE,
  ANSWER_LINE,     /* `text` is the line */
  ANSWER_COMPLETE, /* `text` is what is before the cursor; editor_complete is due */
  ANSWER_END       /* Ctrl-D, or the terminal is gone */
} Answer;

typedef struct Editor {
  /* Set before editor_open. `answered` runs on the editor's thread. */
  const Libedit *libedit;
  void (*answered)(struct Editor *editor);

  _Atomic(Answer) answer;
  const char *text;
  size_t text_size;

  const char *prompt, *insertion, *listing, *farewell;
  atomic_bool in_edit;
  int commands[2]; /* a pipe to the thread */
  sem_t stopped;
  pthread_t thread;
  OutputRedirect redirect;
  History *history;

  /* The thread's own. */
  EditLine *line;
  FILE *screen;
  struct termios modes; /* of the terminal, outside edits */
  mbstate_t decoding;
  int columns;
  bool shown;     /* the prompt is on the screen */
  bool abandoned; /* by editor_end, which awaits `stopped` */
  bool hung_up;
} Editor;

/* Both stdin and stdout must be the terminal. Returns 0 or an errno value. */
int editor_open(Editor *editor);
void editor_close(Editor *editor);

/* Adds a line to the history, outside an edit. */
void editor_remember(Editor *editor, const char *line);

/* The texts given to these must stay valid until the next answer, and the prompt to the end. */
void editor_begin(Editor *editor, const char *prompt);
void editor_complete(Editor *editor, const char *insertion, const char *listing);

/* Puts the terminal and the output back as they were. An unfinished line is dropped, with
 * `farewell` shown after it. Harmless outside an edit, and safe on any thread. */
void editor_end(Editor *editor, const char *farewell);

/* Moves to a new row unless the cursor is at the start of one, outside an edit. */
void editor_start_row(const Editor *editor);

int editor_columns(const Editor *editor);

#endif
#endif
