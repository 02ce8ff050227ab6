/* Writing the file of an instrument, which must never be the end of the program that it watches. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_OUTPUT_H
#define LULL_RUNTIME_DIAGNOSTICS_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

/* Writes all the bytes, or returns false with errno set. Passing the limit on file sizes, or
 * writing to a pipe that has no reader, is such a failure and raises no signal. */
bool output_write(int file, const char *bytes, size_t size);

#endif
