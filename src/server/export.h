/* SYNC: sends a client the data as an RDB file. Command thread only.
 *
 * A walk of the live data is of no one moment, and an RDB file cannot be put right by a log. So another
 * process, the operator's tool, recovers from the folder's files and writes what it then holds. The server
 * only passes that on, as fast as the client takes it. */
#pragma once

#include "commands/call.h"
#include "rdb/format.h"

#include <sys/types.h>

struct server;

/* Zeroed, there is none. Its client is the instance's `exportee`. */
struct export
{
    enum {
        EXPORT_IDLE,
        EXPORT_AWAITS_FILES, /* until they hold every write so far */
        EXPORT_RELAYS,
        EXPORT_REAPS,
    } phase;
    bool swaps;               /* the tool's copy of the data lies in a file */
    uint64_t position;        /* that the log has to be written to */
    uint64_t awaited_attempt; /* of the keeper's, if it takes a snapshot too */
    pid_t tool;
    int output, messages; /* the tool's */
    char mark[RDB_MARK_SIZE + 1];
    uint64_t sent_bytes;
    int64_t sent_ms; /* by the steady clock */
};

command_handler export_sync;

/* Returns the microseconds until more is due. */
int64_t export_advance(struct server *server);

/* Blocks until the tool has ended. */
void export_close(struct export *export);
