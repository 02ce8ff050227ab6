/* The processor time of each task, without reading a clock at every switch.
 *
 * After each look of the watchdog, the next few steps are timed exactly. In a program that switches
 * rarely, that is all of them. Whatever runs after those is charged to the step that the next look
 * falls in. A look is as likely to fall in a task as that task's share of the time, so the sums
 * come out fair however short the steps are. */
#ifndef LULL_RUNTIME_DIAGNOSTICS_CPU_TIME_H
#define LULL_RUNTIME_DIAGNOSTICS_CPU_TIME_H

#include "runtime/diagnostics/watchdog.h"

/* May raise. */
void cpu_time_attach(lua_State *L, Loop *loop, Watchdog *watchdog);

/* For the running task, this includes the present step. */
Nanoseconds cpu_time_of(Task *task);

#endif
