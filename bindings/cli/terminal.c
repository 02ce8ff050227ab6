#include "bindings/cli/terminal.h"

#include <string.h>

#include "bindings/cli/editor.h"
#include "bindings/core/arguments.h"
#include "bindings/core/library.h"
#include "bindings/core/object.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/work/operation.h"

#ifdef LULL_HAVE_EDIT

/* User values: the strings that the editor's thread is reading. */
enum {
  TERMINAL_PROMPT = 1,
  TERMINAL_INSERTION,
  TERMINAL_LISTING,
  TERMINAL_VALUES = TERMINAL_LISTING
};

/* It lives as long as the state. */
typedef struct Terminal {
  const ObjectType *type;
  Editor editor;
  _Atomic(Operation *) request; /* for the editor's next answer, or NULL */
  ExitHook exit_hook;
  bool is_open;
} Terminal;

static const ObjectType terminal_type;

/* On the editor's thread after an answer, and on the loop's after an edit that gave none. */
static void complete_request(Editor *editor) {
  Operation *request = atomic_exchange(&CONTAINER_OF(editor, Terminal, editor)->request, NULL);
  if (request != NULL) operation_complete(request);
}

static void end_edit(Terminal *terminal, const char *farewell) {
  editor_end(&terminal->editor, farewell);
  complete_request(&terminal->editor);
}

static void restore_terminal(ExitHook *hook) {
  editor_end(&CONTAINER_OF(hook, Terminal, exit_hook)->editor, "");
}

static Terminal *check_terminal(lua_State *L) {
  Terminal *terminal = object_check(L, 1, &terminal_type);
  if (!terminal->is_open) luaL_error(L, "the terminal is closed");
  return terminal;
}

static const char *keep_text(lua_State *L, int argument, int user_value) {
  const char *text = argument_bytes(L, argument, &(size_t){0});
  lua_pushvalue(L, argument);
  lua_setiuservalue(L, 1, user_value);
  return text;
}

static int push_answer(lua_State *L, Operation *request) {
  (void)request;
  static const char *const names[] = {
      [ANSWER_LINE] = "line", [ANSWER_COMPLETE] = "complete", [ANSWER_END] = "end"};
  Editor *editor = &check_terminal(L)->editor;
  lua_pushstring(L, names[atomic_load(&editor->answer)]);
  lua_pushlstring(L, editor->text, editor->text_size);
  return 2;
}

static Operation *start_request(lua_State *L, Task *task, Terminal *terminal) {
  static const OperationKind kind = {.wait = {.name = "a line at the prompt",
                                              .source = SOURCE_DEVICE,
                                              .finish = operation_finish_wait,
                                              .undo = operation_undo_wait},
                                     .finish = push_answer};
  Operation *request = operation_for_task(L, task, &kind, sizeof *request);
  operation_start(request);
  atomic_store(&terminal->request, request);
  return request;
}

static int terminal_read(lua_State *L) {
  Terminal *terminal = check_terminal(L);
  Task *task = wait_enter(L);
  end_edit(terminal, "");
  const char *prompt = keep_text(L, 2, TERMINAL_PROMPT);
  Operation *request = start_request(L, task, terminal);
  editor_begin(&terminal->editor, prompt);
  return operation_wait(L, task, request);
}

static int terminal_complete(lua_State *L) {
  Terminal *terminal = check_terminal(L);
  Task *task = wait_enter(L);
  const char *insertion = keep_text(L, 2, TERMINAL_INSERTION);
  const char *listing = keep_text(L, 3, TERMINAL_LISTING);
  Operation *request = start_request(L, task, terminal);
  editor_complete(&terminal->editor, insertion, listing);
  return operation_wait(L, task, request);
}

/* `__close` ends the edit. Unless the program is ending, only Ctrl-C leaves a line unfinished. */
static int terminal_end_edit(lua_State *L) {
  end_edit(check_terminal(L), loop_exit_status(loop_of(L)) < 0 ? "^C" : "");
  return 0;
}

static int terminal_remember(lua_State *L) {
  editor_remember(&check_terminal(L)->editor, argument_bytes(L, 2, &(size_t){0}));
  return 0;
}

static int terminal_columns(lua_State *L) {
  lua_pushinteger(L, editor_columns(&check_terminal(L)->editor));
  return 1;
}

static int terminal_start_row(lua_State *L) {
  fflush(stdout);
  editor_start_row(&check_terminal(L)->editor);
  return 0;
}

static int terminal_collect(lua_State *L) {
  Terminal *terminal = object_check(L, 1, &terminal_type);
  if (!terminal->is_open) return 0;
  terminal->is_open = false;
  list_remove(&terminal->exit_hook.link);
  end_edit(terminal, "");
  editor_close(&terminal->editor);
  return 0;
}

static const ObjectType terminal_type = {
    .name = "lull.Terminal",
    .methods = (const luaL_Reg[]){{"read", terminal_read},
                                  {"complete", terminal_complete},
                                  {"remember", terminal_remember},
                                  {"columns", terminal_columns},
                                  {"start_row", terminal_start_row},
                                  {NULL, NULL}},
    .metamethods = (const luaL_Reg[]){{"__close", terminal_end_edit},
                                      {"__gc", terminal_collect},
                                      {NULL, NULL}},
};

int terminal_open(lua_State *L) {
  static const char *const names[] = {LIBEDIT_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libedit.so.2", "libedit2", names};
  const Libedit *libedit = library_load(L, &library);
  Loop *loop = loop_of(L);
  Terminal *terminal = object_new(L, &terminal_type, sizeof *terminal, TERMINAL_VALUES);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, terminal);
  terminal->editor.libedit = libedit;
  terminal->editor.answered = complete_request;
  terminal->exit_hook.run = restore_terminal;
  int error = editor_open(&terminal->editor);
  if (error != 0) return luaL_error(L, "cannot start the line editor: %s", strerror(error));
  terminal->is_open = true;
  loop_at_exit(loop, &terminal->exit_hook);
  interrupt_set_last_resort(loop, &terminal->exit_hook);
  return 1;
}

#else

int terminal_open(lua_State *L) { library_left_out(L, "line editing", "libedit-dev"); }

#endif
