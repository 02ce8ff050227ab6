/* Whose requests may reach a connection. A transaction is tied to a scope, and admits the tasks
 * under it; it holds back the requests of all others until it ends, and they keep their order.
 * Nothing here calls Lua. */
#ifndef LULL_BINDINGS_IO_SQLITE_TRANSACTION_GATE_H
#define LULL_BINDINGS_IO_SQLITE_TRANSACTION_GATE_H

#include "bindings/io/sqlite/connection.h"

typedef struct Transaction Transaction;

/* Zeroed, no transaction is open. */
typedef struct TransactionGate {
  Transaction *innermost;
} TransactionGate;

struct Transaction {
  Transaction *outer;
  const Scope *scope; /* only ever compared */
  Task *owner;
  uint32_t last_task; /* the number of the latest task before it */
  bool is_shared;     /* a task other than the owner has taken part */
  List held;          /* of unsent requests */
  int level;          /* 1 for the outermost; 0 unless open */
};

/* The transaction that keeps `task` out, or NULL. */
Transaction *gate_obstacle(const TransactionGate *gate, const Task *task);

/* Sends a request of `task` and returns true, or holds it back. The task must then wait in the
 * request's queue, or cancel it; it is woken when the request is sent. Sending a request that
 * `opens` a transaction opens it. */
bool gate_submit(TransactionGate *gate, Request *request, const Task *task);

/* Before a rollback: cancels the members that would outlive it, and commit the rest of their work
 * on its own. */
void gate_cancel_members(const Transaction *transaction);

/* Ends a transaction and any inside it. Harmless on one that is not open. */
void gate_end(TransactionGate *gate, Transaction *transaction);

/* Ends every transaction, and wakes those held back with their requests unsent. */
void gate_close(TransactionGate *gate);

#endif
