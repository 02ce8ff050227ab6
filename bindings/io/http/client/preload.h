/* For a process that forks many runs of one program. Loading libcurl takes longer than a short run,
 * but makes every fork dearer. So the parent loads it, once a run has needed it. */
#ifndef LULL_BINDINGS_IO_HTTP_CLIENT_PRELOAD_H
#define LULL_BINDINGS_IO_HTTP_CLIENT_PRELOAD_H

/* Call it before each fork. If anything fails, the runs load libcurl themselves. */
void curl_preload_for_forks(void);

#endif
