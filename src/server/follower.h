/* A replica's link to its primary: connecting, agreeing where to go on from, and applying the stream. Command
 * thread only; the worker dials, and stages a copy or a rewind.
 *
 * Invariants:
 *  1. The store holds exactly the log, and both end between groups, whenever a client can look.
 *  2. The folder's files are replaced only by a stage that has been loaded without fault. */
#pragma once

#include "commands/call.h"
#include "repl/copy.h"
#include "repl/offer.h"
#include "repl/replicas.h"
#include "server/migration.h"
#include "store/scout.h"

struct server;

struct follower_job {
    enum {
        FOLLOWER_JOB_DIAL,
        FOLLOWER_JOB_COPY,
        FOLLOWER_JOB_TRANSFER, /* the same from a Redis */
        FOLLOWER_JOB_REWIND,
        FOLLOWER_JOB_TIDY,
    } action;
    struct endpoint primary;
    uint64_t position; /* to rewind to */
    struct copy copy;
    struct transfer_job transfer;
    struct wire_reader wire; /* the command thread's, but during a copy or a transfer */

    int fd;
    bool succeeded;
    struct failure failure;
};

void follower_job_run(struct follower_job *job);

enum follower_phase {
    FOLLOWER_OFF,
    FOLLOWER_HALTED, /* trying again would not help */
    FOLLOWER_PAUSES,
    FOLLOWER_DIALS,
    FOLLOWER_GREETS,
    FOLLOWER_REWINDS,
    FOLLOWER_COPIES,
    FOLLOWER_LOADS,
    FOLLOWER_STREAMS,
};

/* The request that awaits its reply. */
enum greeting {
    GREETING_AUTH,
    GREETING_ADDRESS,
    GREETING_TAKEOVER,
    GREETING_OFFER,
    GREETING_START,
};

struct follower {
    enum follower_phase phase;
    enum greeting greeting;
    struct endpoint primary;
    struct circumstances known;
    struct decision decision;
    struct failure trouble; /* why the link is down, or nothing */
    enum takeover {
        TAKEOVER_NONE,
        TAKEOVER_TO_ASK, /* the primary is still this server's replica */
        TAKEOVER_IN_DOUBT,
        TAKEOVER_FAILED,
    } takeover;

    /* By the steady clock. */
    int64_t retry_ms, pause_ms, heard_ms, told_ms;
    int64_t down_since_ms; /* 0 if it has never been up */

    uint64_t primary_end;                /* of its log, as last heard */
    uint64_t told_position, told_synced; /* as last acknowledged */
    uint64_t copied_bytes, copy_bytes;   /* of the snapshot */
    uint64_t copy_epoch;                 /* the primary's latest, when the copy began */
    uint64_t input_bytes, rewinds;
    bool tidies; /* a stage may be left over */

    struct scout scout;
    struct replay *replay;
    struct bytes unapplied; /* of the last message */
    bool admitted;
    struct migration migration;
    struct follower_job job;
};

void follower_init(struct follower *follower, int folder);

/* The store and the log follow already. */
void follower_start(struct server *server, const struct endpoint *primary, bool ordered);
void follower_stop(struct server *server);

/* Works for about `budget_us`, between groups. Returns the microseconds until more is due. */
int64_t follower_advance(const struct call *outer, int64_t budget_us);

/* How far it has come, as the primary counts. */
uint64_t follower_offset(const struct server *server);

/* Blocks until the worker is done. */
void follower_free(struct follower *follower);

/* The rest is for the link's own files. */

/* Closes the link, says why, and tries again in a while. */
void follower_lose(struct server *server, const char *format, ...) PRINTF_LIKE(2);

/* The same, but it waits for REPLICAOF. */
void follower_halt(struct server *server, const char *what, const struct failure *failure);

void follower_tell_position(struct server *server, uint64_t position, uint64_t synced);
void follower_send(struct server *server, const struct bytes arguments[], size_t count);

/* Reads once from the link, into the wire's reader. Returns whether anything came. */
bool follower_receive(struct server *server);

void follower_load_stage(const struct call *outer, uint64_t end);
void follower_begin_stream(struct server *server);
void follower_begin_rewind(struct server *server, uint64_t position);

/* In greeting.c. */
void greeting_begin(struct server *server);
void greeting_advance(struct server *server);
