/* A server without sockets or a log file: two clients, dispatch, a store, and the records that it writes.
 * It has only the commands of src/commands, none of which opens a file or a connection. */
#pragma once

#include "commands/dispatch.h"
#include "repl/replicas.h"
#include "store/dump.h"

struct rig {
    struct instance instance;
    struct store *store;
    struct log log;
    struct replicas replicas;
    struct call outer;
    struct client *clients[2];
    unsigned speaker;     /* the client that sends commands */
    struct buffer output; /* what that was sent for the last, unless it was very long */
    uint64_t work;        /* about how many bytes of requests and replies there have been */
    uint64_t most_work;

    /* A snapshot, which takes a step after each command. */
    bool is_saving;
    struct dump dump;
    struct record_writer snapshot;
    size_t snapshot_start; /* in the log's records */
};

const struct registry *rig_registry(void);
/* The current folder, where cold files lie. */
int rig_folder(void);

/* Its store is ready for replay. */
struct rig *rig_create(void);
void rig_free(struct rig *rig);

/* False if a record is refused. */
bool rig_replay(struct rig *rig, struct bytes records, bool is_snapshot);
/* Ends replay. */
void rig_open(struct rig *rig);

/* Runs a command to its end, or until it blocks, and asserts that the reply is RESP. */
struct bytes rig_call(struct rig *rig, const struct bytes args[], size_t count);

/* Runs lines of inline commands, until it has worked for long enough. A line may start with a number of
 * rounds; # then stands for the round, and ^ for a random number. ? stands for `subject`, if that has data.
 * These lines are for the rig itself: @long (it may work for longer), @other, @sleep milliseconds, @save and
 * @spill. */
void rig_run(struct rig *rig, struct bytes lines, struct bytes subject);

/* The first replaces any snapshot so far. */
void rig_start_snapshot(struct rig *rig);
void rig_finish_snapshot(struct rig *rig);

/* Removes the cold files that earlier inputs have left. */
void remove_cold_files(void);
