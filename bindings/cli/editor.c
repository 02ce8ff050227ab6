#include "bindings/cli/editor.h"

#include <errno.h>

#ifdef LULL_HAVE_EDIT

#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/platform/thread.h"

#define HISTORY_SIZE 2000
#define DEFAULT_COLUMNS 80

/* Bracketed paste: once asked, the terminal puts these marks around what is pasted. */
#define MARK_PASTES "\033[?2004h"
#define UNMARK_PASTES "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"

typedef enum Command {
  COMMAND_QUIT,
  COMMAND_READ,
  COMMAND_COMPLETE,
  COMMAND_STOP,
  COMMAND_KEY /* not sent: the terminal has input */
} Command;

int editor_columns(const Editor *editor) {
  struct winsize size;
  bool known = ioctl(editor->redirect.terminal, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? size.ws_col : DEFAULT_COLUMNS;
}

/* A full row of spaces wraps only if it does not begin in the first column. */
void editor_start_row(const Editor *editor) {
  dprintf(editor->redirect.terminal, "%*s\r", editor_columns(editor), "");
}

/* The screen, on the editor's thread. */

typedef struct Position {
  int row, column;
} Position;

/* Moves over a character as libedit shows it: a control character takes two columns. */
static void advance(Position *position, wchar_t character, int columns) {
  int width = wcwidth(character) < 0 ? 2 : wcwidth(character);
  if (character == L'\t') width = 8 - position->column % 8;
  if (character == L'\n') width = columns - position->column;
  if (position->column + width > columns) *position = (Position){.row = position->row + 1};
  position->column += width;
  if (position->column == columns) *position = (Position){.row = position->row + 1};
}

static int cursor_row(const Editor *editor) {
  Position position = {0};
  mbstate_t decoding = {0};
  wchar_t character;
  for (const char *byte = editor->prompt; *byte != '\0'; byte++) {
    if (mbrtowc(&character, byte, 1, &decoding) == 1) {
      advance(&position, character, editor->columns);
    }
  }
  const LineInfoW *line = editor->libedit->el_wline(editor->line);
  for (const wchar_t *at = line->buffer; at < line->cursor; at++) {
    advance(&position, *at, editor->columns);
  }
  return position.row;
}

static void erase_line(Editor *editor) {
  int row = cursor_row(editor);
  if (row > 0) fprintf(editor->screen, "\033[%dA", row);
  fputs("\r\033[J", editor->screen);
  fflush(editor->screen);
}

static void draw_line(Editor *editor) {
  int columns = editor_columns(editor);
  if (columns != editor->columns) editor->libedit->el_resize(editor->line);
  editor->columns = columns;
  editor->libedit->el_set(editor->line, EL_REFRESH);
}

/* Leaves the line standing, with `mark` after it, and goes to the row below. */
static void leave_line(Editor *editor, const char *mark) {
  const LineInfoW *line = editor->libedit->el_wline(editor->line);
  int rest = (int)(line->lastchar - line->cursor);
  if (rest > 0) {
    erase_line(editor);
    editor->libedit->el_cursor(editor->line, rest);
    draw_line(editor);
    editor->libedit->el_cursor(editor->line, -rest);
  }
  fprintf(editor->screen, "%s\n", mark);
  fflush(editor->screen);
}

static void pass_on_output(Editor *editor) {
  if (editor->shown) erase_line(editor);
  redirect_pass_on(&editor->redirect);
  if (!editor->shown) return;
  if (editor->redirect.mid_line) redirect_write(&editor->redirect, "\n");
  draw_line(editor);
}

/* Passes output on all the while, since the loop may be blocked in writing it. */
static Command await_command(Editor *editor, bool or_key) {
  struct pollfd sources[] = {{.fd = editor->commands[0], .events = POLLIN},
                             {.fd = editor->redirect.source, .events = POLLIN},
                             {.fd = or_key ? STDIN_FILENO : -1, .events = POLLIN}};
  for (;;) {
    if (poll(sources, 3, -1) < 0) continue;
    if (sources[1].revents != 0) pass_on_output(editor);
    unsigned char command;
    if (sources[0].revents != 0 && read(editor->commands[0], &command, 1) == 1) return command;
    if (sources[2].revents != 0) return COMMAND_KEY;
  }
}

static void give_answer(Editor *editor, Answer answer, const char *text, size_t size) {
  editor->text = text;
  editor->text_size = size;
  atomic_store(&editor->answer, answer);
  editor->answered(editor);
}

static void abandon(Editor *editor) {
  leave_line(editor, editor->farewell);
  editor->abandoned = true;
}

static void enter_edit_modes(Editor *editor) {
  tcgetattr(STDIN_FILENO, &editor->modes);
  editor->libedit->el_set(editor->line, EL_PREP_TERM, 1);
  redirect_write(&editor->redirect, MARK_PASTES);
  struct termios modes;
  if (tcgetattr(STDIN_FILENO, &modes) != 0) return;
  modes.c_cc[VSUSP] = _POSIX_VDISABLE;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

/* libedit's idea of the ordinary modes is not quite the user's. */
static void leave_edit_modes(Editor *editor) {
  redirect_write(&editor->redirect, UNMARK_PASTES);
  editor->libedit->el_set(editor->line, EL_PREP_TERM, 0);
  tcsetattr(STDIN_FILENO, TCSANOW, &editor->modes);
}

/* libedit's callbacks. Its own pointer to the editor can only be had through its functions. */

static _Thread_local Editor *this_editor;

/* The signal that is left pending on this thread holds it until the process has stopped, and is
 * discarded if that has happened already. */
static unsigned char on_suspend(EditLine *line, wint_t key) {
  (void)line, (void)key;
  leave_line(this_editor, "^Z");
  leave_edit_modes(this_editor);
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  raise(SIGTSTP);
  kill(0, SIGTSTP);
  pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
  pthread_sigmask(SIG_BLOCK, &stop, NULL);
  enter_edit_modes(this_editor);
  draw_line(this_editor);
  return CC_NORM;
}

static unsigned char on_tab(EditLine *line, wint_t key) {
  (void)key;
  Editor *editor = this_editor;
  const LineInfo *typed = editor->libedit->el_line(line);
  give_answer(editor, ANSWER_COMPLETE, typed->buffer, (size_t)(typed->cursor - typed->buffer));
  if (await_command(editor, false) != COMMAND_COMPLETE) {
    abandon(editor);
    return CC_NORM;
  }
  if (*editor->listing != '\0') {
    leave_line(editor, "");
    redirect_write(&editor->redirect, editor->listing);
    draw_line(editor);
  }
  if (*editor->insertion == '\0') return *editor->listing == '\0' ? CC_ERROR : CC_NORM;
  return editor->libedit->el_insertstr(line, editor->insertion) == 0 ? CC_REFRESH : CC_ERROR;
}

/* Takes one byte at a time, so that what is typed ahead stays for whoever reads next. */
static bool read_character(Editor *editor, wchar_t *character) {
  char byte;
  ssize_t size = read(STDIN_FILENO, &byte, 1);
  editor->hung_up = size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN);
  if (size != 1) return false;
  size_t decoded = mbrtowc(character, &byte, 1, &editor->decoding);
  if (decoded == (size_t)-1) {
    editor->decoding = (mbstate_t){0};
    decoded = mbrtowc(character, &byte, 1, &editor->decoding);
  }
  return decoded <= 1;
}

static int on_key_wanted(EditLine *line, wchar_t *character) {
  (void)line;
  Editor *editor = this_editor;
  while (!editor->abandoned && !editor->hung_up) {
    if (await_command(editor, true) != COMMAND_KEY) {
      abandon(editor);
    } else if (read_character(editor, character)) {
      if (editor_columns(editor) == editor->columns) return 1;
      erase_line(editor);
      draw_line(editor);
      return 1;
    }
  }
  return -1;
}

static bool has_paste_ended(const Editor *editor) {
  const LineInfoW *line = editor->libedit->el_wline(editor->line);
  size_t size = wcslen(PASTE_END);
  return (size_t)(line->cursor - line->buffer) >= size &&
         wmemcmp(line->cursor - size, PASTE_END, size) == 0;
}

/* Inserts a paste as text. As in Lua, CR, LF, or the two in either order make one line break. */
static unsigned char on_paste(EditLine *line, wint_t key) {
  (void)key;
  const Libedit *libedit = this_editor->libedit;
  wchar_t character, rest_of_break = 0;
  while (on_key_wanted(line, &character) == 1) {
    bool is_skipped = character == rest_of_break || character == 0;
    bool is_break = !is_skipped && (character == L'\r' || character == L'\n');
    rest_of_break = is_break ? L'\r' + L'\n' - character : 0;
    if (is_skipped) continue;
    if (libedit->el_winsertstr(line, (wchar_t[]){is_break ? L'\n' : character, 0}) != 0)
      return CC_FATAL;
    if (!has_paste_ended(this_editor)) continue;
    libedit->el_deletestr(line, (int)wcslen(PASTE_END));
    return CC_REFRESH;
  }
  return CC_NORM;
}

static const char *on_prompt_wanted(EditLine *line) {
  (void)line;
  return this_editor->prompt;
}

static void configure(Editor *editor) {
  static const char *const bindings[][2] = {
      {"^I", "lull-complete"},           {"^Z", "lull-suspend"},
      {"^R", "em-inc-search-prev"},      {"^W", "ed-delete-prev-word"},
      {"\\e[3~", "ed-delete-next-char"}, {"\\e[1~", "ed-move-to-beg"},
      {"\\e[4~", "ed-move-to-end"},      {"\\e[1;5C", "em-next-word"},
      {"\\e[1;5D", "ed-prev-word"},
  };
  const Libedit *libedit = editor->libedit;
  EditLine *line = editor->line;
  libedit->el_set(line, EL_EDITOR, "emacs");
  libedit->el_set(line, EL_PROMPT, on_prompt_wanted);
  libedit->el_set(line, EL_HIST, libedit->history, editor->history);
  libedit->el_wset(line, EL_GETCFN, on_key_wanted);
  libedit->el_wset(line, EL_ADDFN, L"lull-complete", L"Complete a name", on_tab);
  libedit->el_wset(line, EL_ADDFN, L"lull-suspend", L"Stop the process", on_suspend);
  libedit->el_wset(line, EL_ADDFN, L"lull-paste", L"Insert pasted text", on_paste);
  for (size_t index = 0; index < sizeof bindings / sizeof *bindings; index++) {
    libedit->el_set(line, EL_BIND, bindings[index][0], bindings[index][1], NULL);
  }
  libedit->el_source(line, NULL);
  /* After ~/.editrc, whose choice of vi's keys would undo it. */
  libedit->el_set(line, EL_BIND, PASTE_START, "lull-paste", NULL);
}

static void read_line(Editor *editor) {
  enter_edit_modes(editor);
  editor->libedit->el_resize(editor->line);
  editor->columns = editor_columns(editor);
  editor->shown = true;
  int size;
  const char *text = editor->libedit->el_gets(editor->line, &size);
  editor->shown = false;
  fflush(editor->screen);
  leave_edit_modes(editor);
  if (editor->abandoned) return;
  if (text == NULL || editor->hung_up) {
    redirect_write(&editor->redirect, "\n");
    give_answer(editor, ANSWER_END, "", 0);
  } else {
    size_t length = strlen(text);
    give_answer(editor, ANSWER_LINE, text, length - (length > 0 && text[length - 1] == '\n'));
  }
}

static void acknowledge_stop(Editor *editor) {
  redirect_pass_on(&editor->redirect);
  editor->abandoned = false;
  atomic_store(&editor->answer, ANSWER_NONE);
  sem_post(&editor->stopped);
}

static void obey_commands(Editor *editor) {
  for (Command command; (command = await_command(editor, false)) != COMMAND_QUIT;) {
    if (command == COMMAND_READ) read_line(editor);
    if (command == COMMAND_STOP || editor->abandoned) acknowledge_stop(editor);
  }
}

/* The thread has a locale of its own: input is UTF-8, and the program's locale stays "C". */
static void *run_thread(void *argument) {
  Editor *editor = this_editor = argument;
  locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  uselocale(locale);
  tcgetattr(STDIN_FILENO, &editor->modes);
  EditLine *line = editor->libedit->el_init("lull", stdin, editor->screen, editor->screen);
  editor->line = line;
  if (line != NULL) configure(editor);
  tcsetattr(STDIN_FILENO, TCSANOW, &editor->modes);
  sem_post(&editor->stopped);
  if (line != NULL) {
    obey_commands(editor);
    editor->libedit->el_end(line);
  }
  uselocale(LC_GLOBAL_LOCALE);
  if (locale != (locale_t)0) freelocale(locale);
  return NULL;
}

/* The rest runs on the loop's thread. */

static void send_command(Editor *editor, Command command) {
  unsigned char byte = (unsigned char)command;
  while (write(editor->commands[1], &byte, 1) < 0 && errno == EINTR) continue;
}

static void await_stop(Editor *editor) {
  while (sem_wait(&editor->stopped) != 0 && errno == EINTR) continue;
}

static void release(Editor *editor) {
  if (editor->history != NULL) editor->libedit->history_end(editor->history);
  if (editor->screen != NULL) fclose(editor->screen);
  for (int end = 0; end < 2 && editor->commands[end] >= 0; end++) close(editor->commands[end]);
  sem_destroy(&editor->stopped);
  redirect_close(&editor->redirect);
}

static int start_thread(Editor *editor) {
  if (sem_init(&editor->stopped, 0, 0) != 0 || pipe2(editor->commands, O_CLOEXEC) != 0) {
    return errno;
  }
  int screen = fcntl(editor->redirect.terminal, F_DUPFD_CLOEXEC, 0);
  if (screen < 0) return errno;
  editor->screen = fdopen(screen, "w");
  if (editor->screen == NULL) close(screen);
  editor->history = editor->libedit->history_init();
  if (editor->screen == NULL || editor->history == NULL) return ENOMEM;
  editor->libedit->history(editor->history, &(HistEvent){0}, H_SETSIZE, HISTORY_SIZE);
  int error = thread_start(&editor->thread, run_thread, editor);
  if (error != 0) return error;
  await_stop(editor);
  if (editor->line != NULL) return 0;
  pthread_join(editor->thread, NULL);
  return ENOMEM;
}

int editor_open(Editor *editor) {
  if (!redirect_open(&editor->redirect, STDOUT_FILENO)) return errno;
  editor->commands[0] = editor->commands[1] = -1;
  int error = start_thread(editor);
  if (error != 0) release(editor);
  return error;
}

void editor_close(Editor *editor) {
  editor_end(editor, "");
  send_command(editor, COMMAND_QUIT);
  pthread_join(editor->thread, NULL);
  release(editor);
}

void editor_remember(Editor *editor, const char *line) {
  editor->libedit->history(editor->history, &(HistEvent){0}, H_ENTER, line);
}

void editor_begin(Editor *editor, const char *prompt) {
  fflush(stdout);
  editor_start_row(editor);
  editor->prompt = prompt;
  atomic_store(&editor->in_edit, true);
  redirect_divert(&editor->redirect);
  send_command(editor, COMMAND_READ);
}

void editor_complete(Editor *editor, const char *insertion, const char *listing) {
  editor->insertion = insertion;
  editor->listing = listing;
  atomic_store(&editor->answer, ANSWER_NONE);
  send_command(editor, COMMAND_COMPLETE);
}

void editor_end(Editor *editor, const char *farewell) {
  if (!atomic_exchange(&editor->in_edit, false)) return;
  redirect_restore(&editor->redirect);
  editor->farewell = farewell;
  send_command(editor, COMMAND_STOP);
  await_stop(editor);
}

#endif
