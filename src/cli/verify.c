/* suanpan verify: walks the keys of two live servers, and compares them. */
#include "base/clock.h"
#include "cli/comparison.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FLAG_MATCH,
    FLAG_LIMIT,
    FLAG_QUIET_MS,
    FLAG_PATIENCE,
    FLAG_PAUSE_MS,
    FLAG_SLACK_MS,
};

enum {
    EXIT_DIFFERENT = 1,
    EXIT_TROUBLE = 2,

    /* A cursor that is left for long may start over, so values that take longer are read after the walk. */
    PAGE_MS = 5000,
    SUSPECTS_MAX = 100 * 1000,
    SUSPECT_NAMES_MAX_BYTES = 32 * MIB,
    /* A deadline that is worked out from a time to live is off by the time that the reply took. */
    TTL_SLACK_MS = 1000,
};

static void compare_page(struct comparison *comparison, const redisReply *keys)
{
    comparison->page.count = 0;
    for (size_t i = 0; i < keys->elements; i++)
        VECTOR_PUSH(&comparison->page, (struct reading_pair){reply_bytes(keys->element[i])});
    readings_take(comparison->readers, comparison->page.items, keys->elements, clock_steady_ms() + PAGE_MS);
    for (size_t i = 0; i < keys->elements; i++) {
        if (!comparison_passes(comparison, &comparison->page.items[i]))
            comparison_suspect(comparison, comparison->page.items[i].key);
    }
    comparison->keys_seen += keys->elements;
}

static void on_existence(void *context, struct bytes key, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_INTEGER || reply->integer == 0)
        comparison_suspect(context, key);
}

/* The keys that both servers have were compared in the first walk. */
static void find_extra_keys(struct comparison *comparison, const redisReply *keys)
{
    struct pipeline pipeline = {comparison->peers[0].connection, on_existence, comparison};
    size_t suspects_before = comparison->suspects.count;
    for (size_t i = 0; i < keys->elements; i++) {
        if (comparison->readers[0].lacks_database)
            comparison_suspect(comparison, reply_bytes(keys->element[i]));
        else
            pipeline_command(&pipeline, BYTES("EXISTS"), reply_bytes(keys->element[i]), 0);
    }
    pipeline_drain(&pipeline);
    comparison->keys_seen += comparison->suspects.count - suspects_before;
}

static void walk(struct comparison *comparison, size_t side)
{
    const struct peer *peer = &comparison->peers[side];
    struct buffer cursor = {0};
    do {
        redisReply *page = connection_scan(peer->connection, &cursor, bytes_of(comparison->pattern), NULL);
        (side == 0 ? compare_page : find_extra_keys)(comparison, page->element[1]);
        passing_reply_free(page);
        if (comparison->suspects.count >= SUSPECTS_MAX ||
            comparison->suspect_name_bytes >= SUSPECT_NAMES_MAX_BYTES)
            comparison_settle(comparison);
        progress_update(comparison->keys_seen, -1);
    } while (cursor.length > 0 && !comparison_has_seen_enough(comparison));
    buffer_free(&cursor);
}

/* The first database after the current one in which either server has keys, or -1. */
static int next_database(struct comparison *comparison)
{
    int next = -1;
    for (size_t side = 0; side < 2; side++) {
        peer_refresh(&comparison->peers[side]);
        for (char *line = comparison->peers[side].info->str; (line = strstr(line, "\ndb"));) {
            int database = (int)strtol(line + 3, &line, 10);
            if (strncmp(line, ":keys=", 6) == 0 && database > comparison->database &&
                (next < 0 || database < next))
                next = database;
        }
    }
    return next;
}

/* Redis and Valkey each have their own name for the hashes that have such fields. */
static bool has_field_deadlines(const struct peer *peer)
{
    static const char *const counts[] = {",subexpiry=", ",keys_with_volatile_items="};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        for (const char *at = peer->info->str; (at = strstr(at, counts[i])); at++) {
            if (at[strlen(counts[i])] != '0')
                return true;
        }
    }
    return false;
}

static int conclude(const struct comparison *comparison)
{
    bool complete = comparison->undecided == 0;
    if (!complete)
        note("%" PRIu64 " key%s undecided; between a primary and its replica, --pause-ms decides those that "
             "keep changing",
             comparison->undecided, comparison->undecided == 1 ? " is" : "s are");
    for (size_t side = 0; side < 2; side++) {
        if (has_field_deadlines(&comparison->peers[side]) &&
            !comparison->readers[side].reads_field_deadlines) {
            note("%s got its first deadlines on hash fields during this run, so they were not compared",
                 comparison->peers[side].name);
            complete = false;
        }
    }
    if (comparison->different > 0) {
        note("%" PRIu64 " key%s%s", comparison->different,
             comparison->different == 1 ? " differs" : "s differ",
             comparison_has_seen_enough(comparison) ? ", and there may be more: see --limit" : "");
        return EXIT_DIFFERENT;
    }
    if (complete)
        note(
            "the same: each key had one type, value and deadline on both servers at some moment of this run");
    return complete ? EXIT_SUCCESS : EXIT_TROUBLE;
}

static void connect_to_both(struct comparison *comparison)
{
    struct peer *peers = comparison->peers;
    for (size_t side = 0; side < 2; side++) {
        if (peers[side].address.database != 0)
            fail_usage("verify compares all databases, so it takes no number of one");
        comparison->readers[side] = reader_open(&peers[side]);
        if (comparison->readers[side].has_only_ttls && comparison->slack_ms < TTL_SLACK_MS) {
            note("%s has no PEXPIRETIME, so deadlines are compared to within a second", peers[side].name);
            comparison->slack_ms = TTL_SLACK_MS;
        }
    }
    comparison->readers[0].reads_field_deadlines = comparison->readers[1].reads_field_deadlines =
        has_field_deadlines(&peers[0]) || has_field_deadlines(&peers[1]);
    struct bytes run_id = peer_field(&peers[0], "run_id");
    if (run_id.length > 0 && bytes_equal(run_id, peer_field(&peers[1], "run_id")))
        fail("%s and %s are one server", peers[0].name, peers[1].name);
}

static int64_t read_ms(const struct invocation *invocation, int flag, uint64_t if_absent)
{
    return (int64_t)MIN(invocation_count(invocation, flag, if_absent), INT32_MAX);
}

static void exit_with_trouble(void)
{
    _exit(EXIT_TROUBLE);
}

/* Returns the exit status. The peers are left connected. */
static int compare(const struct invocation *invocation, struct peer *first, struct peer *second)
{
    struct comparison comparison = {
        .peers = {*first, *second},
        .is_one_of_many = invocation->cluster.given,
        .pattern = invocation->values[FLAG_MATCH] ? invocation->values[FLAG_MATCH] : "*",
        .limit = invocation_count(invocation, FLAG_LIMIT, 1000),
        .quiet_ms = read_ms(invocation, FLAG_QUIET_MS, 1000),
        .patience_ms = MIN(invocation_seconds(invocation, FLAG_PATIENCE, 10), INT32_MAX) * 1000,
        .pause_ms = read_ms(invocation, FLAG_PAUSE_MS, 0),
        .slack_ms = read_ms(invocation, FLAG_SLACK_MS, 0),
        .database = -1,
    };
    connect_to_both(&comparison);

    progress_start("Compared", "key");
    while (!comparison_has_seen_enough(&comparison) &&
           (comparison.database = next_database(&comparison)) >= 0) {
        for (size_t side = 0; side < 2; side++)
            reader_select(&comparison.readers[side], comparison.database);
        for (size_t side = 0; side < 2; side++) {
            if (!comparison.readers[side].lacks_database && !comparison_has_seen_enough(&comparison))
                walk(&comparison, side);
        }
        comparison_settle(&comparison);
    }
    if (fflush(stdout) != 0)
        fail("the list of keys could not be written");
    progress_finish(comparison.keys_seen);

    int status = conclude(&comparison);
    VECTOR_FREE(&comparison.page);
    VECTOR_FREE(&comparison.suspects);
    *first = comparison.peers[0];
    *second = comparison.peers[1];
    return status;
}

/* Each replica with its primary. A difference anywhere is an answer, whatever else is undecided. */
static int compare_shards(const struct invocation *invocation, struct peer *peers, size_t count)
{
    int status = EXIT_SUCCESS;
    size_t compared = 0;
    for (struct peer *peer = peers, *primary = NULL; peer < peers + count; peer++) {
        if (peer->leads) {
            primary = peer;
            if (peer + 1 == peers + count || peer[1].leads)
                note("%s has no replica to compare it with", peer->name);
            continue;
        }
        if (!primary || strncmp(primary->name, peer->name, strcspn(peer->name, "/") + 1) != 0)
            fail("%s has no primary to compare it with", peer->name);
        note("comparing %s with %s", primary->name, peer->name);
        int verdict = compare(invocation, primary, peer);
        status = status == EXIT_DIFFERENT || verdict == EXIT_SUCCESS ? status : verdict;
        compared++;
    }
    return compared > 0 ? status : EXIT_TROUBLE;
}

static void run_verify(const struct invocation *invocation)
{
    /* As for diff, status 1 is an answer, so a failure needs another. */
    at_quick_exit(exit_with_trouble);
    if (invocation->operand_count != 2 && !invocation->cluster.given)
        fail_usage("verify takes two servers, as in: suanpan verify 10.0.0.1:6379 10.0.0.2:6379");
    size_t count;
    struct peer *peers = peers_named(invocation, 0, &count);
    int status = invocation->cluster.given ? compare_shards(invocation, peers, count)
                                           : compare(invocation, &peers[0], &peers[1]);
    peers_free(peers, count);
    exit(status);
}

const struct subcommand verify_subcommand = {
    .name = "verify",
    .synopsis = "SERVER SERVER | --etcd URL [OPTION...]",
    .summary = "Check that two live servers hold the same data, or list the keys that differ",
    .uses_server = true,
    .uses_cluster = true,
    .flags =
        {
            [FLAG_MATCH] = {"match", "GLOB", "only these keys"},
            [FLAG_LIMIT] = {"limit", "COUNT", "stop at this many differences; default 1000, 0 for all"},
            [FLAG_QUIET_MS] = {"quiet-ms", "MS",
                               "how long a key must stand still to be called different; default 1000"},
            [FLAG_PATIENCE] = {"patience", "DURATION",
                               "how long to wait for a replica, or a key that changes; default 10s"},
            [FLAG_PAUSE_MS] = {"pause-ms", "MS",
                               "to decide such keys, hold the primary's writes for at most this long"},
            [FLAG_SLACK_MS] = {"slack-ms", "MS", "deadlines this close count as equal; default 0"},
        },
    .run = run_verify,
};
