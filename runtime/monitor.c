#include "runtime/monitor.h"

void monitor_start(lua_State *L, Loop *loop) { (void)L, (void)loop; }
void monitor_stop(Loop *loop) { (void)loop; }
void monitor_sleep_begin(Loop *loop) { (void)loop; }
void monitor_sleep_end(Loop *loop) { (void)loop; }
void monitor_turn(Loop *loop) { (void)loop; }
void monitor_attend(Loop *loop, Task *task) { (void)loop, (void)task; }

void monitor_blocking_sleep(lua_State *L, Loop *loop, Nanoseconds duration) {
  (void)L;
  clock_block(&loop->clock, duration);
}

void monitor_set_foreground(Loop *loop, Scope *scope) { loop->foreground = scope; }
void monitor_set_last_resort(Loop *loop, ExitHook *hook) { (void)loop, (void)hook; }
