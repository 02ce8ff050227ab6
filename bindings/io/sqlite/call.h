/* A call on a database, from the sending of its requests to its result or error in Lua. */
#ifndef LULL_BINDINGS_IO_SQLITE_CALL_H
#define LULL_BINDINGS_IO_SQLITE_CALL_H

#include "bindings/core/object.h"
#include "bindings/io/sqlite/transaction_gate.h"

typedef struct Database {
  const ObjectType *type;
  Connection *connection; /* NULL once collected */
  TransactionGate gate;
  bool is_open;
} Database;

enum { STEP_FIRST, STEP_COMMIT, STEP_ROLLBACK, STEP_COUNT };

/* Owns the requests of one call of `open`, `execute`, `query` or `transaction`, so that no error
 * can leak them. It is the subject of the call's waits. */
typedef struct Call {
  const ObjectType *type;
  Database *database;
  Request *steps[STEP_COUNT];
  Request *awaited; /* one of `steps` */
  Transaction transaction;
} Call;

enum { CALL_DATABASE = 1, CALL_TASK, CALL_VALUES = CALL_TASK };

extern const ObjectType call_type;

/* Interrupts every request, and begins to close. Harmless on a database that is not open. */
void database_stop(Database *database);
_Noreturn void database_refuse(lua_State *L);

/* Pushes a call on the database at `index`. */
Call *call_new(lua_State *L, int index);
Request *call_add_step(lua_State *L, Call *call, int step, RequestKind kind, const char *text);

/* Sends a step when its turn has come, and waits for the answer: `return call_submit(...)`. */
int call_submit(lua_State *L, Task *task, Call *call, int step);

/* A Lua function: ends a call's transaction, waits until its locks are gone, and gives whether it
 * was committed. */
int transaction_settle(lua_State *L);

#endif
