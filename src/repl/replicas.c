#include "repl/replicas.h"

#include "base/clock.h"
#include "table/depot.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    GATHER_US = 2000,
    IDLE_US = 100 * 1000,
    COLD_WAIT_US = 200,
    /* A replica is given more only while it has less than this unsent. */
    UNSENT_BYTES = 2 * WIRE_PART_SIZE,
    FAR_BEHIND_BYTES = 64 * 1024 * 1024,
    /* Under `replication-rate`. */
    JOBS_A_SECOND = 20,
    PACE_SLACK_US = 10 * 1000,
    /* More log than this, and than a part of the data, takes longer to replay than a snapshot does to write.
     */
    STALE_SNAPSHOT_BYTES = 16 * 1024 * 1024,
    STALE_SNAPSHOT_DIVISOR = 4,
};

static const enum worker WORKERS[LANE_COUNT] = {WORKER_FEED, WORKER_CATCH_UP};

/* A published message, which all replicas share. */
struct publication {
    struct link link;
    uint64_t position;
    int64_t time_ms;
    size_t length;
    char payload[];
};

struct replica *replicas_add(struct replicas *replicas, struct connection *connection)
{
    struct replica *replica = memory_allocate_zeroed(sizeof *replica);
    replica->connection = connection;
    connection_host(connection, replica->endpoint.host, sizeof replica->endpoint.host);
    chain_append(&replicas->all, &replica->link);
    return replica;
}

static void begin(struct replica *replica, enum replica_state state)
{
    replica->state = state;
    replica->opening = replica->catching_up = true;
    replica->heard_ms = replica->sent_ms = clock_steady_ms();
    buffer_append(&replica->feed.wire.output, BYTES("+OK\r\n"));
}

void replicas_resume(struct replica *replica, uint64_t position)
{
    replica->feed.phase = FEED_OPENS_LOG;
    replica->feed.position = position;
    begin(replica, REPLICA_ONLINE);
}

void replicas_copy(struct replicas *replicas, struct replica *replica, const struct partial_copy *partial)
{
    struct keeper *keeper = replicas->keeper;
    replica->feed.phase = FEED_OPENS_COPY;
    replica->feed.partial = *partial;
    replica->snapshot_attempts = keeper->attempts;
    begin(replica, REPLICA_AWAITS_SNAPSHOT);

    bool usable = keeper->last.bytes > 0 && !keeper->needs_snapshot && keeper->log.mode == LOG_ON;
    bool stale = log_end(&keeper->log) - keeper->last.position >
                 MAX(STALE_SNAPSHOT_BYTES, dump_total_bytes() / STALE_SNAPSHOT_DIVISOR);
    if (usable && (!stale || partial->offset > 0 || keeper_is_saving(keeper)))
        replica->state = REPLICA_COPIES;
    else if (keeper_is_saving(keeper))
        keeper->haste = HASTE_CAPPED;
    else
        keeper_start_snapshot(keeper, HASTE_CAPPED);
}

void replicas_slice(struct replicas *replicas, struct replica *replica, const struct key_filter *keys,
                    uint64_t attempt)
{
    replica->keys = memcpy(memory_allocate(sizeof *keys), keys, sizeof *keys);
    replica->attempt = attempt;
    replica->slicer = slicer_start(replicas->keeper->store, keys);
    begin(replica, REPLICA_AWAITS_KEYS);
    replica->opening = false;
    notice(NOTICE_NORMAL, "%s is taking the keys of %u slots", replica->endpoint.host,
           slot_set_count(&keys->slots));
}

const struct replica *replicas_find_taker(const struct replicas *replicas, uint64_t attempt)
{
    FOR_EACH_REPLICA (replica, replicas) {
        if (replica_is_fed(replica) && replica->keys && replica->attempt == attempt)
            return replica;
    }
    return NULL;
}

static void stop_slicing(struct replicas *replicas, struct replica *replica)
{
    if (replica->slicer)
        slicer_stop(replica->slicer, replicas->keeper->store);
    replica->slicer = NULL;
}

static void dismiss(struct replicas *replicas, struct replica *replica)
{
    stop_slicing(replicas, replica);
    replica->state = REPLICA_ENDED;
    if (replica->connection)
        replica->connection->broken = true;
}

void replicas_end_slices(struct replicas *replicas)
{
    FOR_EACH_REPLICA (replica, replicas) {
        if (replica->keys)
            dismiss(replicas, replica);
    }
}

void replica_acknowledge(struct replica *replica, uint64_t position, uint64_t synced)
{
    replica->heard_ms = clock_steady_ms();
    if (position == 0)
        return;
    replica->acknowledged = position;
    replica->synced = synced;
    if (replica->state == REPLICA_COPIES && !replica->keys) {
        replica->state = REPLICA_ONLINE;
        notice(NOTICE_NORMAL, "Replica %s:%" PRId64 " has loaded its copy", replica->endpoint.host,
               replica->endpoint.port);
    }
}

size_t replicas_heard_since(const struct replicas *replicas, int64_t since_ms)
{
    size_t count = 0;
    FOR_EACH_REPLICA (replica, replicas)
        count += replica_is_online(replica) && replica->heard_ms >= since_ms;
    return count;
}

size_t replicas_holding(const struct replicas *replicas, uint64_t position, bool synced)
{
    size_t count = 0;
    FOR_EACH_REPLICA (replica, replicas)
        count += replica_is_online(replica) && (synced ? replica->synced : replica->acknowledged) >= position;
    return count;
}

bool replicas_all_hold(const struct replicas *replicas, uint64_t position)
{
    return replicas_holding(replicas, position, false) == replicas_heard_since(replicas, INT64_MIN);
}

uint64_t replicas_held_by(const struct replicas *replicas, size_t count)
{
    uint64_t position = 0;
    FOR_EACH_REPLICA (replica, replicas) {
        if (replica->acknowledged > position &&
            replicas_holding(replicas, replica->acknowledged, false) >= count)
            position = replica->acknowledged;
    }
    return position;
}

static struct publication *publication_of(struct link *link)
{
    return LINK_OWNER(link, struct publication, link);
}

/* Frees those that all have been sent, and those that `client-output-buffer-limit` has no room for. */
static void trim_publications(struct replicas *replicas, int64_t now_ms)
{
    const struct output_limit *limit =
        &replicas->keeper->settings->client_output_buffer_limit[CLIENT_REPLICA];
    for (struct publication *oldest; (oldest = publication_of(replicas->publications.first));) {
        int64_t others = (int64_t)(replicas->publication_bytes - sizeof *oldest - oldest->length);
        bool over = (limit->hard_bytes && others >= limit->hard_bytes) ||
                    (limit->soft_bytes && others >= limit->soft_bytes &&
                     (now_ms - oldest->time_ms) / 1000 > limit->soft_seconds);
        FOR_EACH_REPLICA (replica, replicas) {
            if (replica->next_publication != oldest)
                continue;
            if (!over)
                return;
            replica->next_publication = publication_of(oldest->link.next);
            replicas->counts.dropped_publications++;
        }
        replicas->publication_bytes = (size_t)others;
        memory_free(publication_of(chain_pop(&replicas->publications)));
    }
}

void replicas_publish(struct replicas *replicas, struct bytes head, struct bytes text)
{
    size_t length = head.length + text.length;
    struct publication *publication = memory_allocate(sizeof *publication + length);
    *publication = (struct publication){
        .position = log_end(&replicas->keeper->log), .time_ms = clock_steady_ms(), .length = length};
    bytes_copy(bytes_copy(publication->payload, head), text);
    chain_append(&replicas->publications, &publication->link);
    replicas->publication_bytes += sizeof *publication + length;
    FOR_EACH_REPLICA (replica, replicas) {
        if (replica_is_online(replica) && !replica->next_publication)
            replica->next_publication = publication;
    }
    trim_publications(replicas, publication->time_ms);
}

static void end(struct replica *replica, const char *why)
{
    notice(NOTICE_WARNING, "Replica %s:%" PRId64 " is dropped: %s", replica->endpoint.host,
           replica->endpoint.port, why);
    replica->state = REPLICA_ENDED;
}

static void end_with_fault(struct replica *replica, const char *why)
{
    wire_write(&replica->feed.wire, WIRE_FAULT, bytes_of(why));
    end(replica, why);
}

static void count_opening(struct replicas *replicas, const struct replica *replica, bool copies)
{
    struct replicas_counts *counts = &replicas->counts;
    const struct feed *feed = &replica->feed;
    if (feed->phase == FEED_FAILED) {
        counts->failed_resumptions += !copies;
        return;
    }
    ++*(!copies ? &counts->resumptions : feed->resumed_copy ? &counts->resumed_copies : &counts->copies);
    notice(NOTICE_NORMAL, "Replica %s:%" PRId64 " %s", replica->endpoint.host, replica->endpoint.port,
           !copies              ? "resumes from the log"
           : feed->resumed_copy ? "goes on with its copy of a snapshot"
                                : "gets a copy of the latest snapshot");
}

/* Puts off the next catching up by what these bytes take at `replication-rate`. */
static void pay_for(struct replicas *replicas, size_t bytes, int64_t now_us)
{
    uint64_t rate = (uint64_t)replicas->keeper->settings->replication_rate;
    int64_t *due_us = &replicas->due_us[LANE_CATCH_UP];
    if (rate > 0)
        *due_us = MAX(*due_us, now_us - PACE_SLACK_US) + (int64_t)(bytes * 1000000 / rate);
}

static void collect(struct replicas *replicas, enum feed_lane lane, int64_t now_us)
{
    struct feed_job *job = &replicas->jobs[lane];
    for (size_t i = 0; i < job->feeds.count; i++) {
        struct feed *feed = job->feeds.items[i];
        struct replica *replica = (struct replica *)((char *)feed - offsetof(struct replica, feed));
        bool copies = replica->state == REPLICA_COPIES && !replica->keys;
        if (replica->opening)
            count_opening(replicas, replica, copies);
        replica->lent = replica->opening = false;
        replica->has_backlog = feed->phase != FEED_SENDS_LOG || feed->position < job->extent.end;
        replica->catching_up = replica->has_backlog &&
                               (replica->catching_up || job->extent.end - feed->position > FAR_BEHIND_BYTES);
        if (feed->phase == FEED_FAILED) {
            end(replica, feed->failure.message);
            /* The next attempt would meet the same damage. */
            replicas->keeper->needs_snapshot |= copies;
        }
        if (lane == LANE_CATCH_UP)
            pay_for(replicas, feed->wire.output.length, now_us);
    }
    job->feeds.count = 0;
}

static void await_snapshot(const struct keeper *keeper, struct replica *replica)
{
    if (keeper->attempts == replica->snapshot_attempts)
        return;
    if (keeper->last_error) {
        struct failure failure;
        failure_set_errno(&failure, keeper->last_error, "the snapshot to be copied was not saved");
        end_with_fault(replica, failure.message);
    } else {
        replica->state = REPLICA_COPIES;
    }
}

static bool has_room(const struct replica *replica)
{
    return connection_unsent(replica->connection) + replica->feed.wire.output.length < UNSENT_BYTES;
}

/* Returns the microseconds until there is more to do. */
static int64_t send_keys(struct replicas *replicas, struct replica *replica, int64_t now_us)
{
    struct store *store = replicas->keeper->store;
    struct feed *feed = &replica->feed;
    if (!has_room(replica))
        return replica->connection->congested ? IDLE_US : 0;
    if (replicas->due_us[LANE_CATCH_UP] > now_us)
        return replicas->due_us[LANE_CATCH_UP] - now_us;
    size_t before = feed->wire.output.length;
    enum status status = slicer_advance(replica->slicer, store, &feed->wire);
    pay_for(replicas, feed->wire.output.length - before, now_us);
    if (status == STATUS_COLD_FAILED) {
        end_with_fault(replica, store->depot->fault.message);
        stop_slicing(replicas, replica);
    } else if (replica->slicer->slice.is_done) {
        feed->sieve = memory_allocate(sizeof *feed->sieve);
        *feed->sieve = (struct sieve){*replica->keys, replica->slicer->log_start, log_end(store->log)};
        feed->phase = FEED_OPENS_LOG;
        feed->position = replica->slicer->log_start;
        replica->state = REPLICA_COPIES;
        stop_slicing(replicas, replica);
    }
    return status == STATUS_NOT_YET ? COLD_WAIT_US : 0;
}

/* All that does not come from a file. */
static void interject(const struct replicas *replicas, struct replica *replica, int64_t now_ms)
{
    const struct keeper *keeper = replicas->keeper;
    struct feed *feed = &replica->feed;
    for (struct publication *next;
         (next = replica->next_publication) && next->position <= feed->position && has_room(replica);) {
        wire_write(&feed->wire, WIRE_PUBLISH, (struct bytes){next->payload, next->length});
        replica->next_publication = publication_of(next->link.next);
    }
    bool silent = (now_ms - replica->sent_ms) / 1000 >= keeper->settings->repl_ping_replica_period;
    if ((silent && has_room(replica)) || replica->sync_asked < replicas->sync_wanted) {
        struct wire_beat beat = {log_end(&keeper->log), replicas->sync_wanted};
        wire_write(&feed->wire, WIRE_BEAT, WIRE_PAYLOAD(beat));
        replica->sync_asked = replicas->sync_wanted;
    }
}

static void tend(struct replicas *replicas, struct replica *replica, int64_t now_ms)
{
    struct buffer *output = &replica->feed.wire.output;
    if (replica->state == REPLICA_AWAITS_SNAPSHOT)
        await_snapshot(replicas->keeper, replica);
    if (replica_is_fed(replica) && !replica->feed.in_message)
        interject(replicas, replica, now_ms);
    if (replica_is_fed(replica) &&
        (now_ms - replica->heard_ms) / 1000 >= replicas->keeper->settings->repl_timeout) {
        end(replica, "it has been silent for repl-timeout");
        replica->connection->broken = true;
    }
    if (output->length > 0) {
        replicas->counts.output_bytes += output->length;
        replica->sent_ms = now_ms;
        reply_raw(&replica->connection->reply, buffer_bytes(output));
        output->length = 0;
    }
    if (output->capacity > 2 * (size_t)UNSENT_BYTES)
        buffer_free(output);
}

static void remove_replica(struct replicas *replicas, struct replica *replica)
{
    if (replica->state > REPLICA_INTRODUCED && replica->state < REPLICA_ENDED)
        notice(NOTICE_NORMAL, "Replica %s:%" PRId64 " has disconnected", replica->endpoint.host,
               replica->endpoint.port);
    chain_remove(&replicas->all, &replica->link);
    stop_slicing(replicas, replica);
    feed_close(&replica->feed);
    memory_free(replica->keys);
    memory_free(replica);
}

static bool wants_more(const struct replica *replica, const struct log *log)
{
    const struct feed *feed = &replica->feed;
    /* One that comes with all that is in memory may be ahead of what is written. */
    return replica_is_fed(replica) && replica->state >= REPLICA_COPIES && !replica->lent &&
           (feed->phase == FEED_SENDS_LOG ? feed->position < log->written : feed->position <= log->written);
}

static void lend(struct replicas *replicas, struct replica *replica, struct feed_job *job)
{
    replica->feed.snapshot_position = replicas->keeper->last.position;
    replica->feed.whole_at = replicas->keeper->last.end;
    replica->lent = true;
    VECTOR_PUSH(&job->feeds, &replica->feed);
}

/* Returns the microseconds until the lane has something to do. */
static int64_t start_job(struct replicas *replicas, enum feed_lane lane, bool awaited, int64_t now_us)
{
    const struct log *log = &replicas->keeper->log;
    struct feed_job *job = &replicas->jobs[lane];
    int64_t pause_us = IDLE_US;
    FOR_EACH_REPLICA (replica, replicas) {
        if (replica->catching_up != (lane == LANE_CATCH_UP) || !wants_more(replica, log))
            continue;
        bool urgent = lane == LANE_LIVE && (awaited || replica->has_backlog || replica->next_publication);
        if (!has_room(replica))
            pause_us = replica->connection->congested ? pause_us : 0;
        else if (!urgent && replicas->due_us[lane] > now_us)
            pause_us = MIN(pause_us, replicas->due_us[lane] - now_us);
        else
            lend(replicas, replica, job);
        /* These take turns. */
        if (lane == LANE_CATCH_UP && replica->lent) {
            chain_remove(&replicas->all, &replica->link);
            chain_append(&replicas->all, &replica->link);
            break;
        }
    }
    if (job->feeds.count == 0)
        return pause_us;

    uint64_t rate = lane == LANE_CATCH_UP ? (uint64_t)replicas->keeper->settings->replication_rate : 0;
    job->folder = log->folder;
    job->extent = log_extent(log);
    job->budget = rate ? MIN(rate / JOBS_A_SECOND + 1, WIRE_PART_SIZE) : WIRE_PART_SIZE;
    if (lane == LANE_LIVE)
        replicas->due_us[lane] = now_us + GATHER_US;
    worker_start(WORKERS[lane], job);
    return IDLE_US;
}

int64_t replicas_advance(struct replicas *replicas, bool awaited)
{
    int64_t now_us = clock_steady_us(), pause_us = IDLE_US;
    for (enum feed_lane lane = 0; lane < LANE_COUNT; lane++) {
        if (worker_collect(WORKERS[lane]))
            collect(replicas, lane, now_us);
    }
    for (struct link *link = replicas->all.first, *next; link; link = next) {
        struct replica *replica = LINK_OWNER(link, struct replica, link);
        next = link->next;
        int64_t own_us =
            replica->slicer && replica_is_fed(replica) ? send_keys(replicas, replica, now_us) : IDLE_US;
        pause_us = MIN(pause_us, own_us);
        if (!replica->lent && !replica->connection)
            remove_replica(replicas, replica);
        else if (!replica->lent)
            tend(replicas, replica, now_us / 1000);
    }
    trim_publications(replicas, now_us / 1000);

    for (enum feed_lane lane = 0; lane < LANE_COUNT; lane++) {
        int64_t own_us = worker_is_busy(WORKERS[lane]) ? IDLE_US : start_job(replicas, lane, awaited, now_us);
        pause_us = MIN(pause_us, own_us);
        if (replicas->all.length == 0)
            feed_job_free(&replicas->jobs[lane]);
    }
    return pause_us;
}

void replicas_dismiss(struct replicas *replicas)
{
    for (enum feed_lane lane = 0; lane < LANE_COUNT; lane++) {
        worker_await(WORKERS[lane]);
        if (worker_collect(WORKERS[lane]))
            collect(replicas, lane, clock_steady_us());
    }
    FOR_EACH_REPLICA (replica, replicas)
        dismiss(replicas, replica);
    replicas->sync_wanted = 0;
}

void replicas_free(struct replicas *replicas)
{
    while (replicas->all.first)
        remove_replica(replicas, LINK_OWNER(replicas->all.first, struct replica, link));
    while (replicas->publications.first)
        memory_free(publication_of(chain_pop(&replicas->publications)));
    for (enum feed_lane lane = 0; lane < LANE_COUNT; lane++)
        feed_job_free(&replicas->jobs[lane]);
}
