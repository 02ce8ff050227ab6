/* The command line. */
#ifndef LULL_BINDINGS_CLI_OPTIONS_H
#define LULL_BINDINGS_CLI_OPTIONS_H

#include "bindings/core/run.h"

#define EXIT_USAGE 2

typedef enum FlagKind {
  FLAG_EXECUTE,
  FLAG_LIBRARY,
  FLAG_INTERACTIVE,
  FLAG_VERSION,
  FLAG_NO_ENVIRONMENT,
  FLAG_WARNINGS,
  FLAG_VIRTUAL_TIME,
  FLAG_SIMULATE,
  FLAG_SEED,
  FLAG_CHOICES,
  FLAG_EXPLORE,
  FLAG_SLOW,
  FLAG_STRICT,
  FLAG_TIMELINE,
  FLAG_TRACE,
  FLAG_PROFILE,
  FLAG_CONSOLE,
  FLAG_ATTACH,
  FLAG_HELP,
  FLAG_UNKNOWN
} FlagKind;

typedef struct Flag {
  FlagKind kind;
  bool takes_value;
  const char *name;
  const char *value; /* NULL if it takes none, or lacks it */
} Flag;

typedef struct Options {
  char **words;   /* as main has them: the program first, NULL last */
  int script;     /* the position of the script among them, or 0 */
  bool has_steps; /* -e, -l or -W, which take effect in order before the script */
  bool from_stdin, interactive, version, help, ignore_environment;
  const char *console, *attach; /* the path of a socket, or NULL */
  lua_Integer explore;          /* how many seeds, or 0 */
  RunOptions run;
} Options;

/* Reads the flag at words[*position] and moves past it. False where the flags end. */
bool options_next_flag(char **words, int *position, Flag *flag);

/* On bad usage, says what is wrong and returns false. */
bool options_parse(char **words, Options *options);

void options_print_help(void);

#endif
