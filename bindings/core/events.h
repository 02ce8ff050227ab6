/* Events and futures, for the bindings that make them. */
#ifndef LULL_BINDINGS_CORE_EVENTS_H
#define LULL_BINDINGS_CORE_EVENTS_H

#include <lua.h>

typedef struct Event Event;

/* Pushes an Event that something outside the program sets, so that to wait for it is no deadlock.
 */
Event *event_push_for_peer(lua_State *L);

/* The Event at `index`, or NULL if it is anything else. */
Event *event_test(lua_State *L, int index);

/* Touches no Lua state, so callbacks may call it. */
void event_set(Event *event);

/* Reports each future that was rejected and has not been awaited, as its finalizer would. */
void futures_report_rejections(lua_State *L);

/* Keeps the rejections so far out of that report. May raise for memory. */
void futures_forget_rejections(lua_State *L);

#endif
