/* Each seed runs in a process of its own, with the very command line that is printed to replay it.
 * So nothing carries over, even in C modules, and neither `os.exit` nor a crash hides the seed. */
#include "bindings/cli/explore.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bindings/cli/output_redirect.h"
#include "bindings/cli/program.h"
#include "bindings/io/http/client/preload.h"
#include "runtime/base/report.h"
#include "runtime/diagnostics/uncontrolled.h"
#include "runtime/search/shrink.h"

#define PROGRESS_INTERVAL (20 * MILLISECOND)
#define ERASE_LINE "\r\033[K"
#define SAFE_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:@_"

/* The most words that a run has beyond those of the command line. */
#define ADDED_WORDS 5

typedef struct Explorer {
  Subject subject;
  const Options *options;
  lua_Integer seed, seeds;
  char seed_text[24];
  char **words; /* the command line of a run; one of them is `seed_text` */
  off_t input;  /* where stdin began, or -1 if it cannot be rewound */
  sigset_t awaited, former_mask;
  int interruption; /* the signal that ends the search, or 0 */
  bool on_terminal; /* and so `redirect` is open */
  bool progress_shown;
  OutputRedirect redirect;
} Explorer;

/* Sets `words` to the command line with "--virtual-time --seed K", and any choices, in place of
 * "--explore N". */
static void make_words(Explorer *explorer, const char *choices) {
  char **original = explorer->options->words, **next = explorer->words;
  *next++ = original[0];
  *next++ = "--virtual-time";
  *next++ = "--seed";
  *next++ = explorer->seed_text;
  if (choices != NULL) {
    *next++ = "--choices";
    *next++ = (char *)choices;
  }
  int copied = 1, position = 1;
  for (Flag flag; options_next_flag(original, &position, &flag);) {
    if (flag.kind == FLAG_EXPLORE || flag.kind == FLAG_VIRTUAL_TIME) copied = position;
    while (copied < position) *next++ = original[copied++];
  }
  while (original[copied] != NULL) *next++ = original[copied++];
  *next = NULL;
}

static void print_quoted(const char *word) {
  if (*word != '\0' && word[strspn(word, SAFE_IN_SHELL)] == '\0') {
    fputs(word, stderr);
    return;
  }
  fputc('\'', stderr);
  for (; *word != '\0'; word++) {
    if (*word == '\'') fputs("'\\'", stderr);
    fputc(*word, stderr);
  }
  fputc('\'', stderr);
}

static void print_command(const Explorer *explorer) {
  fputc(' ', stderr);
  for (char **word = explorer->words; *word != NULL; word++) {
    fputc(' ', stderr);
    print_quoted(*word);
  }
  fputc('\n', stderr);
}

static void erase_progress(Explorer *explorer) {
  if (explorer->progress_shown) redirect_write(&explorer->redirect, ERASE_LINE);
  explorer->progress_shown = false;
}

static void show_progress(Explorer *explorer) {
  if (!explorer->on_terminal || explorer->redirect.mid_line) return;
  char line[96];
  snprintf(line, sizeof line, "\rexploring: seed %s of " LUA_INTEGER_FMT, explorer->seed_text,
           explorer->seeds);
  redirect_write(&explorer->redirect, line);
  explorer->progress_shown = true;
}

/* Returns whether there was any. */
static bool pass_on_output(Explorer *explorer) {
  if (!explorer->on_terminal || !redirect_has_output(&explorer->redirect)) return false;
  erase_progress(explorer);
  redirect_pass_on(&explorer->redirect);
  show_progress(explorer);
  return true;
}

/* A signal from the terminal has reached the run as well; one from a process has not. */
static void take_signal(Explorer *explorer, pid_t run, Nanoseconds patience) {
  siginfo_t details;
  int number = sigtimedwait(&explorer->awaited, &details, &(struct timespec){.tv_nsec = patience});
  if (number <= 0 || number == SIGCHLD) return;
  if (number != SIGUSR1) explorer->interruption = number;
  if (details.si_code == SI_USER) kill(run, number);
}

/* Returns the status of the run, as waitpid gives it. */
static int await_run(Explorer *explorer, pid_t run) {
  int status = 0;
  do {
    take_signal(explorer, run, pass_on_output(explorer) ? 0 : PROGRESS_INTERVAL);
  } while (waitpid(run, &status, WNOHANG) == 0);
  pass_on_output(explorer);
  return status;
}

static int be_the_run(Explorer *explorer) {
  sigprocmask(SIG_SETMASK, &explorer->former_mask, NULL);
  if (explorer->on_terminal) {
    if (explorer->redirect.diverts[STDOUT_FILENO]) setvbuf(stdout, NULL, _IOLBF, 0);
    redirect_divert(&explorer->redirect);
  }
  Options options;
  if (!options_parse(explorer->words, &options)) return EXIT_USAGE;
  program_run(&options);
}

/* A trial writes none of the files that the failed run has left. */
static int be_the_trial(Subject *subject, const char *choices) {
  Explorer *explorer = CONTAINER_OF(subject, Explorer, subject);
  sigprocmask(SIG_SETMASK, &explorer->former_mask, NULL);
  make_words(explorer, choices);
  Options options;
  if (!options_parse(explorer->words, &options)) return EXIT_USAGE;
  options.run.diagnostics = (DiagnosticOptions){.slow = options.run.diagnostics.slow};
  program_run(&options);
}

static bool is_interrupted(Subject *subject) {
  Explorer *explorer = CONTAINER_OF(subject, Explorer, subject);
  for (int number; (number = sigtimedwait(&explorer->awaited, NULL, &(struct timespec){0})) > 0;)
    if (number == SIGINT || number == SIGTERM) explorer->interruption = number;
  return explorer->interruption != 0;
}

static void rewind_input(const Explorer *explorer) {
  if (explorer->input >= 0) lseek(STDIN_FILENO, explorer->input, SEEK_SET);
}

/* The seed's own command comes first, so that nothing is lost if shrinking is interrupted. */
static void explain_failure(Explorer *explorer, int status) {
  if (WIFSIGNALED(status)) report("the run was killed: %s", strsignal(WTERMSIG(status)));
  report("seed %s of " LUA_INTEGER_FMT " failed. To replay it:", explorer->seed_text,
         explorer->seeds);
  print_command(explorer);
  rewind_input(explorer);
  Shrunk shrunk;
  shrink(&explorer->subject, &shrunk);
  if (shrunk.story[0] == '\0' || explorer->interruption != 0) return;
  report("%s", shrunk.story);
  if (shrunk.choices[0] != '\0') {
    report("to replay just that:");
    make_words(explorer, shrunk.choices);
  } else {
    report("to replay the seed:");
  }
  print_command(explorer);
}

/* As under `| head`, which is no fault of the seed's. */
static bool lost_its_reader(int status) {
  struct pollfd output = {.fd = STDOUT_FILENO};
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE && poll(&output, 1, 0) == 1;
}

static int conclude(Explorer *explorer, int status) {
  erase_progress(explorer);
  if (explorer->on_terminal && explorer->redirect.mid_line)
    redirect_write(&explorer->redirect, "\n");
  if (lost_its_reader(status)) explorer->interruption = SIGPIPE;
  if (explorer->interruption != 0) {
    report("stopped at seed %s of " LUA_INTEGER_FMT, explorer->seed_text, explorer->seeds);
    return 128 + explorer->interruption;
  }
  if (status != 0) {
    explain_failure(explorer, status);
    return explorer->interruption != 0 ? 128 + explorer->interruption : EXIT_FAILURE;
  }
  report("%s seed%s passed", explorer->seed_text, explorer->seeds == 1 ? "" : "s");
  return EXIT_SUCCESS;
}

static int try_seeds(Explorer *explorer) {
  int status = 0;
  while (status == 0 && explorer->interruption == 0 && explorer->seed < explorer->seeds) {
    snprintf(explorer->seed_text, sizeof explorer->seed_text, LUA_INTEGER_FMT, ++explorer->seed);
    show_progress(explorer);
    bool needs_choices =
        !explorer->options->run.loop.simulate && choices_go_beyond_shuffle(explorer->seed);
    make_words(explorer, needs_choices ? ALL_CHOICES : NULL);
    rewind_input(explorer);
    curl_preload_for_forks();
    pid_t run = fork();
    if (run == 0) return be_the_run(explorer);
    if (run < 0) {
      report("cannot start a run: %s", strerror(errno));
      return EXIT_FAILURE;
    }
    status = await_run(explorer, run);
  }
  return conclude(explorer, status);
}

/* A signal that was ignored at the start stays so, here and in the runs. */
static void await_signals(Explorer *explorer) {
  static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGUSR1};
  signal(SIGCHLD, SIG_DFL);
  sigemptyset(&explorer->awaited);
  for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
    struct sigaction action;
    if (sigaction(numbers[index], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&explorer->awaited, numbers[index]);
    }
  }
  sigprocmask(SIG_BLOCK, &explorer->awaited, &explorer->former_mask);
}

int explore_run(const Options *options) {
  const char *script = options->words[options->script];
  if (options->script != 0 && access(script, R_OK) != 0) {
    report("cannot open %s: %s", script, strerror(errno));
    return EXIT_FAILURE;
  }
  Explorer explorer = {.subject = {.run = be_the_trial, .is_interrupted = is_interrupted},
                       .options = options,
                       .seeds = options->explore,
                       .input = lseek(STDIN_FILENO, 0, SEEK_CUR)};
  size_t count = 0;
  while (options->words[count] != NULL) count++;
  explorer.words = calloc(count + ADDED_WORDS + 1, sizeof *explorer.words);
  if (explorer.words == NULL) {
    report("not enough memory");
    return EXIT_FAILURE;
  }
  explorer.on_terminal = isatty(STDERR_FILENO) && redirect_open(&explorer.redirect, STDERR_FILENO);
  await_signals(&explorer);
  uncontrolled_share_with_forks();
  int status = try_seeds(&explorer);
  if (explorer.on_terminal) redirect_close(&explorer.redirect);
  free(explorer.words);
  return status;
}
