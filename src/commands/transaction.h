/* What dispatch needs of MULTI and EXEC. */
#pragma once

#include "commands/call.h"

/* Keeps the command for EXEC, and says so. */
void transaction_queue(struct call *call);

/* Whether the command is EXEC. */
bool transaction_is_run_by(const struct call *call);

/* Takes the next of a transaction's `commands`. */
void transaction_read_command(const char **at, bytes_vector *arguments);

/* For a request that was refused inside MULTI, with an error from `start` on: the transaction will not run.
 */
void transaction_refuse(struct call *call, size_t start);

/* For EXEC, the flags of all the commands that it would run; else none. */
unsigned transaction_flags_to_run(const struct call *call);

/* Whether a watched key has changed. */
bool transaction_is_stale(struct store *store, const struct transaction *transaction);

/* Forgets the queue and the watched keys. */
void transaction_end(struct store *store, struct transaction *transaction);
