#include "bindings/cli/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/report.h"
#include "runtime/scheduler/departures.h"
#include "runtime/scheduler/reports.h"

#define HINT "\nTry 'lull --help'."

static const Flag known_flags[] = {
    {.kind = FLAG_EXECUTE, .name = "-e", .takes_value = true},
    {.kind = FLAG_LIBRARY, .name = "-l", .takes_value = true},
    {.kind = FLAG_INTERACTIVE, .name = "-i"},
    {.kind = FLAG_VERSION, .name = "-v"},
    {.kind = FLAG_VERSION, .name = "--version"},
    {.kind = FLAG_NO_ENVIRONMENT, .name = "-E"},
    {.kind = FLAG_WARNINGS, .name = "-W"},
    {.kind = FLAG_VIRTUAL_TIME, .name = "--virtual-time"},
    {.kind = FLAG_SIMULATE, .name = "--simulate"},
    {.kind = FLAG_SEED, .name = "--seed", .takes_value = true},
    {.kind = FLAG_CHOICES, .name = "--choices", .takes_value = true},
    {.kind = FLAG_EXPLORE, .name = "--explore", .takes_value = true},
    {.kind = FLAG_SLOW, .name = "--slow", .takes_value = true},
    {.kind = FLAG_STRICT, .name = "--strict"},
    {.kind = FLAG_TIMELINE, .name = "--timeline"},
    {.kind = FLAG_TRACE, .name = "--trace", .takes_value = true},
    {.kind = FLAG_CONSOLE, .name = "--console", .takes_value = true},
    {.kind = FLAG_ATTACH, .name = "--attach", .takes_value = true},
    {.kind = FLAG_PROFILE, .name = "--profile", .takes_value = true},
    {.kind = FLAG_HELP, .name = "-h"},
    {.kind = FLAG_HELP, .name = "--help"},
};

void options_print_help(void) {
  fputs("Usage: lull [options] [script [args]]\n"
        "Runs a Lua 5.4 script as the first task of an event loop. With no script,\n"
        "starts a REPL on a terminal and otherwise runs standard input.\n"
        "\n"
        "  -e CODE         run CODE\n"
        "  -l [NAME=]MOD   require MOD into the global NAME, or MOD\n"
        "  -i              start the REPL after the script\n"
        "  -E              ignore LUA_INIT, LUA_PATH and LUA_CPATH\n"
        "  -W              turn Lua's warnings on\n"
        "  -v, --version   print the version\n"
        "  -h, --help      print this help\n"
        "  --              end the options\n"
        "  -               end the options and run standard input\n"
        "\n"
        "  --virtual-time  jump to the next deadline instead of waiting for it\n"
        "  --simulate      the same, on a network in memory whose faults a seed draws\n"
        "  --seed N        shuffle tasks that are ready together; seed math.random\n"
        "  --explore N     run under seeds 1 to N in virtual time, until one fails\n"
        "  --choices LIST  with a seed, replay a run that exploring has found\n"
        "  --slow SECONDS  report a task that blocks for longer (default 0.1, 0 is off)\n"
        "  --strict        exit with 1 if anything was reported: a lost error, a stall\n"
        "  --timeline      at exit, chart what each task did when\n"
        "  --trace FILE    write the same as Chrome trace JSON, for Perfetto\n"
        "  --profile FILE  write where the processor time went, as folded stacks\n"
        "\n"
        "  --console PATH  offer the REPL inside the running script, on a Unix socket\n"
        "  --attach PATH   connect to such a console\n"
        "\n"
        "Exit status: 0; 1 after an error or a deadlock; 2 for bad usage; 130 and 143\n"
        "after SIGINT and SIGTERM.\n",
        stdout);
}

/* Matches the flag alone, or with its value attached: "-eCODE" or "--seed=7". */
static bool match_flag(const char *word, const Flag *known, Flag *flag) {
  size_t length = strlen(known->name);
  if (strncmp(word, known->name, length) != 0) return false;
  const char *rest = word + length;
  bool is_long = length > 2;
  if (*rest != '\0' && (!known->takes_value || (is_long && *rest != '='))) return false;
  *flag = *known;
  if (*rest != '\0') flag->value = is_long ? rest + 1 : rest;
  return true;
}

/* A word that begins with a dash is another flag, except where a number is due. */
static bool is_value(const Flag *flag, const char *word) {
  bool numeric = flag->kind == FLAG_SEED || flag->kind == FLAG_EXPLORE || flag->kind == FLAG_SLOW;
  return word != NULL && (word[0] != '-' || numeric);
}

bool options_next_flag(char **words, int *position, Flag *flag) {
  const char *word = words[*position];
  if (word == NULL || word[0] != '-' || word[1] == '\0' || strcmp(word, "--") == 0) return false;
  ++*position;
  *flag = (Flag){.kind = FLAG_UNKNOWN, .name = word};
  for (size_t index = 0; index < sizeof known_flags / sizeof *known_flags; index++) {
    if (match_flag(word, &known_flags[index], flag)) break;
  }
  if (flag->takes_value && flag->value == NULL && is_value(flag, words[*position])) {
    flag->value = words[(*position)++];
  }
  return true;
}

static bool refuse_value(const Flag *flag, const char *expected) {
  report("'%s' needs %s, not '%s'" HINT, flag->name, expected, flag->value);
  return false;
}

static bool refuse(const char *reason) {
  report("%s" HINT, reason);
  return false;
}

static bool parse_integer(const char *text, lua_Integer *result) {
  char *end;
  errno = 0;
  *result = strtoll(text, &end, 10);
  return errno == 0 && end != text && *end == '\0';
}

static bool parse_duration(const char *text, Nanoseconds *result) {
  char *end;
  double seconds = strtod(text, &end);
  if (end == text || *end != '\0' || !(seconds >= 0)) return false;
  *result = nanoseconds_from_seconds(seconds);
  return true;
}

/* `lull --trace script.lua` would otherwise overwrite the script. */
static bool is_output_path(const char *path) {
  const char *extension = strrchr(path, '.');
  return *path != '\0' && (extension == NULL || strcmp(extension, ".lua") != 0);
}

static bool apply_value(const Flag *flag, Options *options) {
  switch (flag->kind) {
  case FLAG_SEED:
    options->run.loop.seeded = true;
    return parse_integer(flag->value, &options->run.loop.seed) || refuse_value(flag, "an integer");
  case FLAG_CHOICES:
    options->run.choices = flag->value;
    return departures_are_valid(flag->value) || refuse_value(flag, "a list that --explore printed");
  case FLAG_EXPLORE:
    return (parse_integer(flag->value, &options->explore) && options->explore > 0) ||
           refuse_value(flag, "a count of 1 or more");
  case FLAG_SLOW:
    return parse_duration(flag->value, &options->run.diagnostics.slow) ||
           refuse_value(flag, "0 or more seconds");
  case FLAG_TRACE:
    options->run.diagnostics.trace = flag->value;
    return is_output_path(flag->value) || refuse_value(flag, "a JSON file to write");
  case FLAG_PROFILE:
    options->run.diagnostics.profile = flag->value;
    return is_output_path(flag->value) || refuse_value(flag, "a file to write");
  case FLAG_CONSOLE:
    options->console = flag->value;
    return is_output_path(flag->value) || refuse_value(flag, "a path for its socket");
  case FLAG_ATTACH:
    options->attach = flag->value;
    return *flag->value != '\0' || refuse_value(flag, "the path of a console's socket");
  default: options->has_steps = true; return true;
  }
}

static bool apply_flag(const Flag *flag, Options *options) {
  if (flag->value != NULL) return apply_value(flag, options);
  switch (flag->kind) {
  case FLAG_INTERACTIVE: options->interactive = options->version = true; return true;
  case FLAG_VERSION: options->version = true; return true;
  case FLAG_NO_ENVIRONMENT: options->ignore_environment = true; return true;
  case FLAG_WARNINGS: options->has_steps = true; return true;
  case FLAG_VIRTUAL_TIME: options->run.loop.virtual_time = true; return true;
  case FLAG_SIMULATE: options->run.loop.simulate = true; return true;
  case FLAG_STRICT: options->run.loop.strict = EVERY_REPORT; return true;
  case FLAG_TIMELINE: options->run.diagnostics.timeline = true; return true;
  case FLAG_HELP: options->help = true; return true;
  case FLAG_UNKNOWN: report("unrecognized option '%s'" HINT, flag->name); return false;
  default: report("'%s' needs an argument" HINT, flag->name); return false;
  }
}

static void find_script(Options *options, int position) {
  char **words = options->words;
  if (words[position] == NULL) return;
  options->from_stdin = strcmp(words[position], "-") == 0;
  if (strcmp(words[position], "--") == 0) position++;
  if (words[position] != NULL) options->script = position;
}

/* The prompt's own loop runs no code of the user's, so there is no stall to report. */
static bool check_attaching(Options *options, int flag_count) {
  options->run.diagnostics.slow = 0;
  return (flag_count == 1 && options->script == 0) ||
         refuse("'--attach' takes no script and no other option");
}

static bool check_exploring(const Options *options) {
  if (options->console != NULL) return refuse("'--explore' cannot offer a '--console'");
  if (options->run.loop.seeded) return refuse("'--explore' chooses the seeds: leave out '--seed'");
  if (options->interactive || options->from_stdin) {
    return refuse("'--explore' needs a script file or '-e', and no '-i'");
  }
  struct stat status;
  if (options->script == 0 || stat(options->words[options->script], &status) != 0) return true;
  return !S_ISFIFO(status.st_mode) || refuse("'--explore' cannot read a script from a pipe twice");
}

bool options_parse(char **words, Options *options) {
  *options = (Options){.words = words, .run = RUN_DEFAULT_OPTIONS};
  int position = words[0] == NULL ? 0 : 1;
  bool has_code = false;
  int flag_count = 0;
  for (Flag flag; options_next_flag(words, &position, &flag); flag_count++) {
    if (!apply_flag(&flag, options)) return false;
    if (options->help) return true;
    has_code = has_code || flag.kind == FLAG_EXECUTE;
  }
  find_script(options, position);
  if (options->attach != NULL) return check_attaching(options, flag_count);
  if (options->console != NULL && options->run.loop.simulate)
    return refuse("'--simulate' cannot offer a '--console'");
  if (options->script == 0 && !has_code && !options->version) {
    options->interactive = options->version = isatty(STDIN_FILENO);
    options->from_stdin = !options->interactive;
  }
  if (options->run.choices != NULL && !options->run.loop.seeded)
    return refuse("'--choices' needs the '--seed' that was printed with it, and no '--explore'");
  return options->explore == 0 || check_exploring(options);
}
