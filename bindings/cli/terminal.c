#include "bindings/cli/terminal.h"

#include <string.h>

#include "bindings/cli/editor.h"
#include "bindings/core/arguments.h"
#include "bindings/core/library.h"
#include "bindings/core/object.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/scheduler/wait.h"

#ifdef LULL_HAVE_EDIT

/* User values: the strings that the editor's thread is reading. */
enum {
  TERMINAL_PROMPT = 1,
  TERMINAL_INSERTION,
  TERMINAL_LISTING,
  TERMINAL_VALUES = TERMINAL_LISTING
};

/* It lives as long as the state, since its message may be in the inbox until then. */
typedef struct Terminal {
  const ObjectType *type;
  Editor editor;
  Inbox *inbox;
  Message completion;
  atomic_bool is_posted;
  List reader;
  ExitHook exit_hook;
  bool is_open;
} Terminal;

static const ObjectType terminal_type;

static void deliver_answer(Message *message) {
  Terminal *terminal = CONTAINER_OF(message, Terminal, completion);
  atomic_store(&terminal->is_posted, false);
  if (atomic_load(&terminal->editor.answer) != ANSWER_NONE) wait_wake_all(&terminal->reader, 0);
}

static void post_answer(Editor *editor) {
  Terminal *terminal = CONTAINER_OF(editor, Terminal, editor);
  if (!atomic_exchange(&terminal->is_posted, true))
    inbox_post(terminal->inbox, &terminal->completion);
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

static int push_answer(lua_State *L, Task *task) {
  static const char *const names[] = {
      [ANSWER_LINE] = "line", [ANSWER_COMPLETE] = "complete", [ANSWER_END] = "end"};
  Editor *editor = &((Terminal *)wait_subject(task))->editor;
  lua_pushstring(L, names[atomic_load(&editor->answer)]);
  lua_pushlstring(L, editor->text, editor->text_size);
  return 2;
}

static const WaitKind line_wait = {
    .name = "a line at the prompt", .source = SOURCE_PEER, .finish = push_answer};

static int await_answer(lua_State *L, Task *task, Terminal *terminal) {
  return wait_on(L, task, &terminal->reader, &line_wait, terminal);
}

static int terminal_read(lua_State *L) {
  Terminal *terminal = check_terminal(L);
  Task *task = wait_enter(L);
  editor_end(&terminal->editor, "");
  editor_begin(&terminal->editor, keep_text(L, 2, TERMINAL_PROMPT));
  return await_answer(L, task, terminal);
}

static int terminal_complete(lua_State *L) {
  Terminal *terminal = check_terminal(L);
  Task *task = wait_enter(L);
  const char *insertion = keep_text(L, 2, TERMINAL_INSERTION);
  editor_complete(&terminal->editor, insertion, keep_text(L, 3, TERMINAL_LISTING));
  return await_answer(L, task, terminal);
}

/* `__close` ends the edit. Unless the program is ending, only Ctrl-C leaves a line unfinished. */
static int terminal_end_edit(lua_State *L) {
  editor_end(&check_terminal(L)->editor, loop_exit_status(loop_of(L)) < 0 ? "^C" : "");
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
  terminal->editor.answered = post_answer;
  terminal->inbox = loop_inbox(loop);
  terminal->completion.deliver = deliver_answer;
  terminal->exit_hook.run = restore_terminal;
  list_init(&terminal->reader);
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
