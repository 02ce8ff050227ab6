/* Everything that lull itself has to say goes to stderr through here. */
#ifndef LULL_RUNTIME_BASE_REPORT_H
#define LULL_RUNTIME_BASE_REPORT_H

/* Writes "lull: ", the text and a new line, in one piece. From any thread. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
