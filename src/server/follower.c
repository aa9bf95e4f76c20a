#include "server/follower.h"

#include "base/clock.h"
#include "commands/pubsub.h"
#include "net/dial.h"
#include "persist/stage.h"
#include "repl/rewind.h"
#include "server/clients.h"
#include "server/reload.h"
#include "store/spill.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 500,
    KEEPALIVE_MS = 500,
    IDLE_US = 100 * 1000,
    LOG_WAIT_US = 100,
    SPILL_WAIT_US = 1000,
    RECEIVE_SIZE = 2 * WIRE_PART_SIZE,
};

void follower_job_run(struct follower_job *job)
{
    struct copy *copy = &job->copy;
    if (job->action == FOLLOWER_JOB_COPY) {
        job->succeeded = copy_receive(copy, &job->wire, &job->failure);
        return;
    }
    if (job->action == FOLLOWER_JOB_TRANSFER) {
        job->succeeded = migration_receive(job);
        return;
    }
    staging_free(job->transfer.staging);
    job->transfer.staging = NULL;
    if (job->action != FOLLOWER_JOB_DIAL || copy->spoiled || copy->whole) {
        copy_close(copy);
        stage_discard(copy->folder);
    }
    if (job->action == FOLLOWER_JOB_DIAL) {
        copy_find(copy);
        job->fd = dial(job->primary.host, (unsigned)job->primary.port, &job->failure);
        job->succeeded = job->fd >= 0;
    } else if (job->action == FOLLOWER_JOB_REWIND) {
        job->succeeded = rewind_stage(copy->folder, job->position, &job->failure);
    }
}

void follower_init(struct follower *follower, int folder)
{
    *follower = (struct follower){.job = {.copy = NO_COPY, .fd = -1}};
    follower->job.copy.folder = folder;
}

static void close_link(struct server *server, enum follower_phase next)
{
    struct follower *follower = &server->follower;
    struct instance *instance = &server->instance;
    if (instance->upstream)
        client_kill(instance, instance->upstream);
    instance->upstream = NULL;
    if (follower->phase == FOLLOWER_STREAMS)
        follower->down_since_ms = clock_steady_ms();
    follower->phase = next;
    follower->unapplied.length = 0;
    follower->retry_ms = 0;
}

void follower_start(struct server *server, const struct endpoint *primary, bool ordered)
{
    struct follower *follower = &server->follower;
    close_link(server, FOLLOWER_PAUSES);
    follower->primary = *primary;
    follower->known = (struct circumstances){.ordered = ordered};
    follower->trouble.message[0] = '\0';
    follower->pause_ms = FIRST_PAUSE_MS;
    follower->takeover = TAKEOVER_NONE;
    follower->tidies = false;
}

void follower_stop(struct server *server)
{
    close_link(server, FOLLOWER_OFF);
    server->follower.takeover = TAKEOVER_NONE;
    server->follower.tidies = true;
    server->follower.down_since_ms = 0;
}

void follower_lose(struct server *server, const char *format, ...)
{
    struct follower *follower = &server->follower;
    struct failure trouble;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trouble.message, sizeof trouble.message, format, arguments);
    va_end(arguments);
    if (strcmp(trouble.message, follower->trouble.message) != 0)
        notice(NOTICE_WARNING, "The primary %s:%" PRId64 " is not being followed: %s", follower->primary.host,
               follower->primary.port, trouble.message);
    follower->trouble = trouble;
    follower->takeover = follower->takeover == TAKEOVER_TO_ASK ? TAKEOVER_FAILED : follower->takeover;

    close_link(server, FOLLOWER_PAUSES);
    follower->retry_ms = clock_steady_ms() + follower->pause_ms;
    follower->pause_ms = MIN(2 * follower->pause_ms, LONGEST_PAUSE_MS);
}

void follower_halt(struct server *server, const char *what, const struct failure *failure)
{
    follower_lose(server, "%s: %s. To try again, send REPLICAOF", what, failure->message);
    server->follower.phase = FOLLOWER_HALTED;
    server->follower.tidies = true;
}

void follower_send(struct server *server, const struct bytes arguments[], size_t count)
{
    struct client *link = server->instance.upstream;
    if (!link)
        return;
    reply_command(&link->connection.reply, arguments, count);
    client_has_output(&server->instance, link, false);
}

/* For when all that has come is used up, so that silence or an end means trouble. */
bool follower_receive(struct server *server)
{
    struct follower *follower = &server->follower;
    struct client *link = server->instance.upstream;
    struct wire_reader *wire = &follower->job.wire;
    int64_t now_ms = clock_steady_ms();
    size_t count = 0;
    if (link && link->connection.readable) {
        count = connection_receive(&link->connection, wire_room(wire, RECEIVE_SIZE), RECEIVE_SIZE);
        link->connection.unparsed.length = 0;
    }
    if (count > 0) {
        wire->input.length += count;
        follower->input_bytes += count;
        follower->heard_ms = now_ms;
        link->active_ms = server->instance.store->now_ms;
    } else if (!link || link->connection.ended) {
        const char *fault = link ? tls_fault(link->connection.tls) : server->instance.upstream_fault;
        follower_lose(server, "%s%s", fault ? "TLS has failed: " : "the connection was closed",
                      fault ? fault : "");
    } else if ((now_ms - follower->heard_ms) / 1000 >= server->instance.settings.repl_timeout) {
        follower_lose(server, "it has been silent for repl-timeout");
    }
    return count > 0;
}

static void start_job(struct follower *follower, int action)
{
    follower->job.action = action;
    worker_start(WORKER_FOLLOW, &follower->job);
}

void follower_begin_rewind(struct server *server, uint64_t position)
{
    close_link(server, FOLLOWER_REWINDS);
    server->follower.decision =
        (struct decision){COURSE_REWIND, position, position < log_end(&server->keeper.log)};
}

uint64_t follower_offset(const struct server *server)
{
    return server->follower.migration.active ? (uint64_t)server->instance.store->source.offset
                                             : log_end(&server->keeper.log);
}

void follower_begin_stream(struct server *server)
{
    struct follower *follower = &server->follower;
    if (follower->migration.active)
        migration_begin_stream(server);
    notice(NOTICE_NORMAL, "Following the primary %s:%" PRId64 " from position %" PRIu64,
           follower->primary.host, follower->primary.port, follower_offset(server));
    if (!follower->replay) {
        follower->replay = memory_allocate_zeroed(sizeof *follower->replay);
        follower->replay->store = server->instance.store;
    }
    follower->phase = FOLLOWER_STREAMS;
    follower->known = (struct circumstances){0};
    follower->trouble.message[0] = '\0';
    follower->pause_ms = FIRST_PAUSE_MS;
    follower->told_position = 0;
    follower->scout = (struct scout){0};
    follower->heard_ms = clock_steady_ms();
    follower->tidies = true;
}

void follower_tell_position(struct server *server, uint64_t position, uint64_t synced)
{
    struct follower *follower = &server->follower;
    char room[2][INTEGER_TEXT_SIZE];
    struct bytes arguments[] = {BYTES("REPLCONF"), BYTES("ACK"), i64_to_bytes(room[0], (int64_t)position),
                                BYTES("FACK"), i64_to_bytes(room[1], (int64_t)synced)};
    follower_send(server, arguments, COUNT_OF(arguments));
    follower->told_position = position;
    follower->told_synced = synced;
    follower->told_ms = clock_steady_ms();
}

static void acknowledge(struct server *server)
{
    struct follower *follower = &server->follower;
    const struct log *log = &server->keeper.log;
    bool streams = follower->phase == FOLLOWER_STREAMS;
    uint64_t position = streams ? log->settled : 0, synced = streams ? log->synced : 0;
    int64_t now_ms = clock_steady_ms();
    if (position == follower->told_position && synced == follower->told_synced &&
        now_ms - follower->told_ms < KEEPALIVE_MS)
        return;
    follower_tell_position(server, position, synced);
}

/* Applies whole groups, until the time is up, and adds their very bytes to the log. */
static void apply(const struct call *outer, int64_t end_us)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    struct replay *replay = follower->replay;
    struct log *log = &server->keeper.log;
    struct record_reader *records = &log->context;
    struct failure failure = {"a group has no end"};
    bool valid;
    records->input = follower->unapplied;
    records->position = log_end(log);
    outer->store->log = NULL;
    do
        valid = replay_some(replay, records, &failure);
    while (
        valid && records->input.length > 0 &&
        (replay->in_group || (records->position < follower->scout.position && clock_steady_us() < end_us)));
    outer->store->log = log;

    if (valid && !replay->in_group) {
        buffer_append(&log->records.output,
                      bytes_head(follower->unapplied, follower->unapplied.length - records->input.length));
        follower->unapplied = records->input;
        follower->primary_end = MAX(follower->primary_end, log_end(log));
        return;
    }
    char what[64];
    snprintf(what, sizeof what, "its log cannot be applied at position %" PRIu64, records->position);
    follower_halt(server, what, &failure);
    /* Memory holds a part of it. */
    reload_begin(outer, NULL);
}

static void take_message(const struct call *outer, const struct wire_message *message)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    struct wire_beat beat;
    if (message->kind == WIRE_LOG) {
        follower->unapplied = message->payload;
        follower->admitted = false;
    } else if (message->kind == WIRE_BEAT && wire_unpack(message->payload, &beat, sizeof beat)) {
        follower->primary_end = beat.log_end;
        server->keeper.log.sync_wanted = MAX(server->keeper.log.sync_wanted, beat.sync_wanted);
    } else if (message->kind == WIRE_FAULT) {
        follower_lose(server, "a copy is needed, since %.*s", BYTES_ARGS(message->payload));
        follower->known.log_is_gone = true;
    } else if (message->kind != WIRE_PUBLISH || !pubsub_relay(outer->instance, message->payload, true)) {
        follower_lose(server, "the stream has a message out of place, at log position %" PRIu64,
                      log_end(&server->keeper.log));
    }
}

/* Returns 0 if there is more to do at once, or else how long to wait. */
static int64_t step_in_stream(const struct call *outer, int64_t end_us)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    struct log *log = &server->keeper.log;
    if (follower->unapplied.length == 0) {
        struct wire_message message;
        struct failure failure;
        enum wire_outcome outcome = wire_read(&follower->job.wire, &message, &failure);
        if (outcome == WIRE_READ)
            take_message(outer, &message);
        else if (outcome == WIRE_DAMAGED)
            follower_lose(server, "%s, after log position %" PRIu64, failure.message, log_end(log));
        return outcome == WIRE_INCOMPLETE && !follower_receive(server) ? IDLE_US : 0;
    }

    if (spill_is_behind(outer->store))
        return SPILL_WAIT_US;
    enum status status = follower->admitted ? STATUS_OK : log_admit_copy(log, follower->unapplied);
    follower->admitted = status == STATUS_OK;
    if (status == STATUS_OK &&
        !scout_clears(&follower->scout, outer->store, &log->context, follower->unapplied, log_end(log)))
        return IDLE_US;
    if (status == STATUS_OK)
        apply(outer, end_us);
    else if (status == STATUS_NOT_FOUND)
        follower_begin_rewind(server, log_end(log));
    else if (status == STATUS_LOG_FAILED)
        follower_lose(server, "the log here cannot be written: %s", strerror(log_refusal(log)));
    return status == STATUS_NOT_YET ? LOG_WAIT_US : 0;
}

static int64_t stream(const struct call *outer, int64_t budget_us)
{
    const struct follower *follower = &server_of(outer)->follower;
    int64_t end_us = clock_steady_us() + budget_us, pause_us;
    do
        pause_us = follower->migration.active ? migration_step(outer) : step_in_stream(outer, end_us);
    while (pause_us == 0 && follower->phase == FOLLOWER_STREAMS && clock_steady_us() < end_us);
    pubsub_notify(outer->instance, NULL);
    return pause_us;
}

void follower_load_stage(const struct call *outer, uint64_t end)
{
    struct follower *follower = &server_of(outer)->follower;
    follower->phase = FOLLOWER_LOADS;
    reload_begin(outer, &(struct staged){end, follower->decision.diverged});
}

static void give_up_rewind(struct server *server, const struct failure *failure)
{
    follower_lose(server, "a copy is needed, since %s", failure->message);
    server->follower.known.cannot_rewind = server->follower.known.log_is_gone = true;
}

static void end_loading(struct server *server)
{
    struct follower *follower = &server->follower;
    const struct failure *failure = reload_failure(server);
    if (follower->decision.course == COURSE_COPY && failure) {
        follower_halt(server, "its copy cannot be loaded", failure);
    } else if (follower->decision.course == COURSE_COPY) {
        follower_begin_stream(server);
    } else if (failure) {
        give_up_rewind(server, failure);
    } else {
        follower->rewinds++;
        close_link(server, FOLLOWER_PAUSES);
    }
}

static void take_connection(struct server *server, int fd)
{
    server->instance.upstream = clients_adopt_upstream(server, fd, server->follower.primary.host);
    server->follower.heard_ms = clock_steady_ms();
    wire_reader_clear(&server->follower.job.wire);
    greeting_begin(server);
}

/* A job whose phase has passed was overtaken by a command. */
static void collect(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    struct follower_job *job = &follower->job;
    bool dialed = job->action == FOLLOWER_JOB_DIAL && follower->phase == FOLLOWER_DIALS;
    bool copied = job->action == FOLLOWER_JOB_COPY && follower->phase == FOLLOWER_COPIES;
    bool rewound = job->action == FOLLOWER_JOB_REWIND && follower->phase == FOLLOWER_REWINDS;
    follower->copied_bytes = job->copy.facts.offset;
    follower->copy_bytes = job->copy.facts.size;

    if (job->action == FOLLOWER_JOB_TRANSFER && follower->phase == FOLLOWER_COPIES)
        migration_collect(outer);
    else if ((dialed || copied) && !job->succeeded)
        follower_lose(server, "%s", job->failure.message);
    else if (rewound && !job->succeeded)
        give_up_rewind(server, &job->failure);
    else if (dialed)
        take_connection(server, job->fd);
    else if (rewound || (copied && job->copy.whole))
        follower_load_stage(outer, rewound ? job->position : job->copy.facts.log_start);
    else if (job->fd >= 0)
        close(job->fd);
    job->fd = -1;
}

/* Returns the microseconds until more is due. */
static int64_t give_work(struct server *server, bool has_unread)
{
    struct follower *follower = &server->follower;
    const struct log *log = &server->keeper.log;
    int64_t early_ms = follower->retry_ms - clock_steady_ms();
    if (follower->tidies) {
        follower->tidies = false;
        start_job(follower, FOLLOWER_JOB_TIDY);
    } else if (follower->phase == FOLLOWER_COPIES && (has_unread || follower_receive(server))) {
        start_job(follower, follower->migration.active ? FOLLOWER_JOB_TRANSFER : FOLLOWER_JOB_COPY);
    } else if (follower->phase == FOLLOWER_REWINDS && log->written >= follower->decision.fork) {
        follower->job.position = follower->decision.fork;
        start_job(follower, FOLLOWER_JOB_REWIND);
    } else if (follower->phase == FOLLOWER_PAUSES && early_ms <= 0) {
        follower->phase = FOLLOWER_DIALS;
        follower->job.primary = follower->primary;
        start_job(follower, FOLLOWER_JOB_DIAL);
    }
    return follower->phase == FOLLOWER_PAUSES && early_ms > 0 ? early_ms * 1000 : IDLE_US;
}

int64_t follower_advance(const struct call *outer, int64_t budget_us)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    int64_t pause_us = IDLE_US;
    bool greeted = false;
    if (worker_collect(WORKER_FOLLOW))
        collect(outer);
    if (follower->phase == FOLLOWER_LOADS && !server->instance.loading)
        end_loading(server);
    if (follower->phase == FOLLOWER_GREETS) {
        greeting_advance(server);
        greeted = follower->phase != FOLLOWER_GREETS;
    }
    if (follower->phase == FOLLOWER_STREAMS)
        pause_us = stream(outer, budget_us);
    if (follower->phase >= FOLLOWER_COPIES)
        (follower->migration.active ? migration_acknowledge : acknowledge)(server);
    if (worker_is_busy(WORKER_FOLLOW) || server->instance.loading)
        return pause_us;
    int64_t work_us = give_work(server, greeted);
    return MIN(pause_us, work_us);
}

void follower_free(struct follower *follower)
{
    worker_await(WORKER_FOLLOW);
    if (worker_collect(WORKER_FOLLOW) && follower->job.fd >= 0)
        close(follower->job.fd);
    copy_close(&follower->job.copy);
    staging_free(follower->job.transfer.staging);
    migration_free(&follower->migration);
    wire_reader_clear(&follower->job.wire);
    if (follower->replay)
        replay_free(follower->replay);
    memory_free(follower->replay);
}
