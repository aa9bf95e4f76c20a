/* Runs a request: checks that it may run, has the log admit it, calls its handler, and counts. */
#pragma once

#include "commands/trace.h"

/* Times commands. Reading the clock costs a tenth of a fast one, so a run of the same one shares a reading.
 */
struct stopwatch {
    struct instance *instance;
    int64_t started_ns;
    struct trace first; /* of the run; its `known` is NULL if there is none */
    size_t ended;       /* how many of its commands have */
};

/* Either there is a reply, or the client now waits and this returns false. `size` is the request's, in bytes.
 */
bool dispatch_request(struct call *call, size_t size, struct stopwatch *stopwatch);

/* Ends the current run, and starts timing whatever comes next. */
void stopwatch_lap(struct stopwatch *stopwatch);

/* For EXEC: runs a command that has been checked and admitted; or with `lacks_memory`, refuses a write. */
void dispatch_queued(struct call *call, bool lacks_memory);

/* For redis.call: checks a command as if its client had sent it, and runs it. Its reply is the only one. */
void dispatch_scripted(struct call *call);

/* Runs a command that has waited outside its client's input. Returns whether it has ended. */
bool dispatch_again(struct call *call, size_t size);

/* Sets up a call that may not wait, with what `outer` shares with all calls. */
void call_prepare(struct call *call, const struct call *outer, struct client *client,
                  const struct bytes args[], size_t count);

/* Asks the log for room for what a request of this size may write. */
MUST_USE enum status dispatch_admit(struct call *call, size_t size);
