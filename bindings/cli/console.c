#include "bindings/cli/console.h"

#include <string.h>

#include "bindings/cli/editor.h"
#include "bindings/core/arguments.h"
#include "bindings/core/library.h"
#include "bindings/core/object.h"
#include "runtime/diagnostics/interrupt.h"
#include "runtime/scheduler/wait.h"

#ifdef LULL_HAVE_EDIT

/* User values: the strings that the editor's thread is reading. */
enum { CONSOLE_PROMPT = 1, CONSOLE_INSERTION, CONSOLE_LISTING, CONSOLE_VALUES = CONSOLE_LISTING };

/* It lives as long as the state, since its message may be in the inbox until then. */
typedef struct Console {
  const ObjectType *type;
  Editor editor;
  Inbox *inbox;
  Message completion;
  atomic_bool is_posted;
  List reader;
  ExitHook exit_hook;
  bool is_open;
} Console;

static const ObjectType console_type;

static void deliver_answer(Message *message) {
  Console *console = CONTAINER_OF(message, Console, completion);
  atomic_store(&console->is_posted, false);
  if (atomic_load(&console->editor.answer) != ANSWER_NONE) wait_wake_all(&console->reader, 0);
}

static void post_answer(Editor *editor) {
  Console *console = CONTAINER_OF(editor, Console, editor);
  if (!atomic_exchange(&console->is_posted, true)) inbox_post(console->inbox, &console->completion);
}

static void restore_terminal(ExitHook *hook) {
  editor_end(&CONTAINER_OF(hook, Console, exit_hook)->editor, "");
}

static Console *check_console(lua_State *L) {
  Console *console = object_check(L, 1, &console_type);
  if (!console->is_open) luaL_error(L, "the console is closed");
  return console;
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
  Editor *editor = &((Console *)wait_subject(task))->editor;
  lua_pushstring(L, names[atomic_load(&editor->answer)]);
  lua_pushlstring(L, editor->text, editor->text_size);
  return 2;
}

static const WaitKind line_wait = {
    .name = "a line at the prompt", .source = SOURCE_PEER, .finish = push_answer};

static int await_answer(lua_State *L, Task *task, Console *console) {
  return wait_on(L, task, &console->reader, &line_wait, console);
}

static int console_read(lua_State *L) {
  Console *console = check_console(L);
  Task *task = wait_enter(L);
  editor_end(&console->editor, "");
  editor_begin(&console->editor, keep_text(L, 2, CONSOLE_PROMPT));
  return await_answer(L, task, console);
}

static int console_complete(lua_State *L) {
  Console *console = check_console(L);
  Task *task = wait_enter(L);
  const char *insertion = keep_text(L, 2, CONSOLE_INSERTION);
  editor_complete(&console->editor, insertion, keep_text(L, 3, CONSOLE_LISTING));
  return await_answer(L, task, console);
}

/* `__close` ends the edit. Unless the program is ending, only Ctrl-C leaves a line unfinished. */
static int console_end_edit(lua_State *L) {
  editor_end(&check_console(L)->editor, loop_exit_status(loop_of(L)) < 0 ? "^C" : "");
  return 0;
}

static int console_remember(lua_State *L) {
  editor_remember(&check_console(L)->editor, argument_bytes(L, 2, &(size_t){0}));
  return 0;
}

static int console_columns(lua_State *L) {
  lua_pushinteger(L, editor_columns(&check_console(L)->editor));
  return 1;
}

static int console_start_row(lua_State *L) {
  fflush(stdout);
  editor_start_row(&check_console(L)->editor);
  return 0;
}

static int console_collect(lua_State *L) {
  Console *console = object_check(L, 1, &console_type);
  if (!console->is_open) return 0;
  console->is_open = false;
  list_remove(&console->exit_hook.link);
  editor_close(&console->editor);
  return 0;
}

static const ObjectType console_type = {
    .name = "lull.Console",
    .methods = (const luaL_Reg[]){{"read", console_read},
                                  {"complete", console_complete},
                                  {"remember", console_remember},
                                  {"columns", console_columns},
                                  {"start_row", console_start_row},
                                  {NULL, NULL}},
    .metamethods =
        (const luaL_Reg[]){{"__close", console_end_edit}, {"__gc", console_collect}, {NULL, NULL}},
};

int console_open(lua_State *L) {
  static const char *const names[] = {LIBEDIT_FUNCTIONS(LIBRARY_NAME) NULL};
  static const Library library = {"libedit.so.2", "libedit2", names};
  const Libedit *libedit = library_load(L, &library);
  Loop *loop = loop_of(L);
  Console *console = object_new(L, &console_type, sizeof *console, CONSOLE_VALUES);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, console);
  console->editor.libedit = libedit;
  console->editor.answered = post_answer;
  console->inbox = loop_inbox(loop);
  console->completion.deliver = deliver_answer;
  console->exit_hook.run = restore_terminal;
  list_init(&console->reader);
  int error = editor_open(&console->editor);
  if (error != 0) return luaL_error(L, "cannot start the line editor: %s", strerror(error));
  console->is_open = true;
  loop_at_exit(loop, &console->exit_hook);
  interrupt_set_last_resort(loop, &console->exit_hook);
  return 1;
}

#else

int console_open(lua_State *L) { library_left_out(L, "line editing", "libedit-dev"); }

#endif
