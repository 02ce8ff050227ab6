#include "runtime/recorder.h"

void recorder_start(lua_State *L, Loop *loop) { (void)L, (void)loop; }
void recorder_stop(Loop *loop) { (void)loop; }
void recorder_task_spawned(Task *task) { (void)task; }
void recorder_task_woken(Task *task) { (void)task; }
void recorder_step_begin(Task *task) { (void)task; }
void recorder_step_end(Task *task) { (void)task; }
