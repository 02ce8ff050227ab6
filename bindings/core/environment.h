/* The globals of lull's own Lua code. Most of that code is loaded on first use, when a script may
 * have replaced or removed any global. So it sees the basic functions and the standard libraries as
 * they were when lull was opened: its `string` is a copy, and the script's is `_G.string`.
 *
 * Every other name, such as `package` or `require`, is read from and written to the real globals.
 * A method call on a string also goes to the script's library, so code that has to survive a change
 * to that writes `string.format(text)` in place of `text:format()`. */
#ifndef LULL_BINDINGS_CORE_ENVIRONMENT_H
#define LULL_BINDINGS_CORE_ENVIRONMENT_H

#include <lua.h>

/* Makes the environment of this state. May raise. */
void environment_capture(lua_State *L);

void environment_push(lua_State *L);

#endif
