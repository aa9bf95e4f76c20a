/* suanpan verify: compares the data of two live servers.
 *
 * It walks the keys of each. A key that reads the same on both is done with. Any other is a suspect, since a
 * write may have come between the two readings, or be on its way to a replica. Suspects are looked at again
 * until they agree, or have stood still on both sides for long enough to be called different. */
#include "base/clock.h"
#include "base/vector.h"
#include "cli/reading.h"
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

    SCAN_COUNT = 2000,
    /* A cursor that is left for long may start over, so values that take longer are read after the walk. */
    PAGE_MS = 5000,
    SUSPECTS_MAX = 100 * 1000,
    SUSPECT_NAMES_MAX_BYTES = 32 * MIB,
    LONGEST_REST_MS = 200,
    /* A deadline that is worked out from a time to live is off by the time that the reply took. */
    TTL_SLACK_MS = 1000,
};

struct history {
    struct reading sides[2]; /* at the look before */
    int64_t still_since_ms;
};

struct comparison {
    struct peer peers[2];
    struct reader readers[2];
    bool is_one_of_many; /* so that each line names the second server */
    const char *pattern;
    uint64_t limit;
    int64_t quiet_ms, patience_ms, pause_ms, slack_ms;

    int database;
    VECTOR(struct reading_pair) page, suspects; /* suspects own their keys */
    size_t suspect_name_bytes;
    uint64_t keys_seen, different, undecided;
};

static bool has_seen_enough(const struct comparison *comparison)
{
    return comparison->limit > 0 && comparison->different >= comparison->limit;
}

static bool same_value(const struct reading *a, const struct reading *b)
{
    return a->type == b->type && a->length == b->length && a->digest == b->digest;
}

static bool agree(const struct comparison *comparison, const struct reading *a, const struct reading *b)
{
    return a->state == READING_WHOLE && b->state == READING_WHOLE && same_value(a, b) &&
           !a->deadline_ms == !b->deadline_ms &&
           imaxabs(a->deadline_ms - b->deadline_ms) <= comparison->slack_ms;
}

static void print_key(const struct comparison *comparison, struct bytes key)
{
    struct buffer quoted = {0};
    buffer_append_quoted(&quoted, key);
    if (comparison->is_one_of_many)
        printf("%s ", comparison->peers[1].name);
    printf("db%d %.*s: ", comparison->database, BYTES_ARGS(buffer_bytes(&quoted)));
    buffer_free(&quoted);
}

static void report_undecided(struct comparison *comparison, struct bytes key, const char *reason)
{
    if (comparison->undecided++ >= comparison->limit && comparison->limit > 0)
        return;
    print_key(comparison, key);
    printf("undecided, since %s\n", reason);
}

static void print_deadline(int64_t deadline_ms, const char *after)
{
    if (deadline_ms)
        printf("%" PRId64 "%s", deadline_ms, after);
    else
        printf("none%s", after);
}

static void report_difference(struct comparison *comparison, const struct reading_pair *pair)
{
    if (has_seen_enough(comparison))
        return;
    comparison->different++;
    print_key(comparison, pair->key);
    const struct reading *a = &pair->sides[0], *b = &pair->sides[1];
    if (a->type == READING_NONE || b->type == READING_NONE) {
        printf("only in %s\n", comparison->peers[a->type == READING_NONE].name);
    } else if (a->type != b->type) {
        printf("types differ: %s and %s\n", reading_type_name(a->type), reading_type_name(b->type));
    } else if (a->length != b->length) {
        printf("lengths differ: %" PRIu64 " and %" PRIu64 "\n", a->length, b->length);
    } else if (!same_value(a, b)) {
        puts("values differ");
    } else {
        printf("deadlines differ: ");
        print_deadline(a->deadline_ms, " and ");
        print_deadline(b->deadline_ms, "\n");
    }
}

/* Whether the two sides agree, as far as they can be read. */
static bool passes(struct comparison *comparison, const struct reading_pair *pair)
{
    bool agreed = agree(comparison, &pair->sides[0], &pair->sides[1]);
    if (agreed && pair->sides[0].type == READING_OTHER)
        report_undecided(comparison, pair->key, "modules' types are not read");
    return agreed;
}

/* A Suanpan that follows a Redis has a log, and so a replication id, of its own. */
static bool migrates_from(const struct peer *replica, const struct peer *primary)
{
    char entry[48];
    snprintf(entry, sizeof entry, ",port=%" PRId64 ",state=", peer_number(replica, "tcp_port"));
    return bytes_is(peer_field(replica, "master_protocol"), "redis") &&
           peer_number(replica, "master_port") == peer_number(primary, "tcp_port") &&
           strstr(primary->info->str, entry);
}

/* Whether one server follows the other, or both a third. Offsets then mean the same on both. */
static bool share_stream(const struct peer peers[2])
{
    struct bytes stream = peer_field(&peers[0], "master_replid");
    return migrates_from(&peers[0], &peers[1]) || migrates_from(&peers[1], &peers[0]) ||
           (stream.length > 0 && bytes_equal(stream, peer_field(&peers[1], "master_replid")) &&
            (peer_is_replica(&peers[0]) || peer_is_replica(&peers[1])));
}

static int64_t offset_of(const struct peer *peer, const struct peer *other)
{
    return peer_number(peer, migrates_from(peer, other) ? "slave_repl_offset" : "master_repl_offset");
}

/* Returns once a replica has all that the other server had at the call. */
static void await_replication(struct comparison *comparison)
{
    struct peer *peers = comparison->peers;
    int64_t until_ms = clock_steady_ms() + comparison->patience_ms;
    for (size_t side = 0; side < 2; side++)
        peer_refresh(&peers[side]);
    int64_t target = MAX(offset_of(&peers[0], &peers[1]), offset_of(&peers[1], &peers[0]));
    for (size_t side = 0; side < 2 && share_stream(peers); side++) {
        while (peer_is_replica(&peers[side]) && offset_of(&peers[side], &peers[!side]) < target) {
            if (clock_steady_ms() > until_ms)
                fail("%s is a replica that does not catch up within --patience, so its differences prove "
                     "nothing",
                     peers[side].name);
            usleep(1000);
            peer_refresh(&peers[side]);
        }
    }
}

static void forget_suspect(struct comparison *comparison, const struct reading_pair *suspect)
{
    comparison->suspect_name_bytes -= suspect->key.length;
    memory_free((void *)suspect->key.data);
}

/* Returns whether the suspect is done with. */
static bool judge(struct comparison *comparison, const struct reading_pair *suspect, struct history *history,
                  int64_t look_start_ms)
{
    const struct reading *now = suspect->sides, *before = history->sides;
    /* Under steady writes a replica is never level, but it passes through its primary's values. */
    if (passes(comparison, suspect) || agree(comparison, &now[0], &before[1]) ||
        agree(comparison, &before[0], &now[1]))
        return true;
    if (!agree(comparison, &now[0], &before[0]) || !agree(comparison, &now[1], &before[1])) {
        *history = (struct history){{now[0], now[1]}, clock_steady_ms()};
        return false;
    }
    if (look_start_ms - history->still_since_ms < comparison->quiet_ms)
        return false;
    report_difference(comparison, suspect);
    return true;
}

static void look_again(struct comparison *comparison, struct history *histories)
{
    await_replication(comparison);
    struct reading_pair *suspects = comparison->suspects.items;
    int64_t start_ms = clock_steady_ms();
    readings_take(comparison->readers, suspects, comparison->suspects.count, INT64_MAX);
    size_t kept = 0;
    for (size_t i = 0; i < comparison->suspects.count; i++) {
        if (judge(comparison, &suspects[i], &histories[i], start_ms)) {
            forget_suspect(comparison, &suspects[i]);
        } else {
            histories[kept] = histories[i];
            suspects[kept++] = suspects[i];
        }
    }
    comparison->suspects.count = kept;
}

/* Reads the suspects while the primary takes no writes. False if that cannot be done in the time allowed. */
static bool look_during_pause(struct comparison *comparison)
{
    struct peer *peers = comparison->peers, *primary = &peers[peer_is_replica(&peers[0])];
    if (!comparison->pause_ms || !share_stream(peers) || peer_is_replica(primary))
        return false;
    int64_t until_ms = clock_steady_ms() + comparison->pause_ms;
    freeReplyObject(
        connection_call(primary->connection, "CLIENT PAUSE %lld WRITE", (long long)comparison->pause_ms));
    await_replication(comparison);
    readings_take(comparison->readers, comparison->suspects.items, comparison->suspects.count, until_ms);
    bool in_time = clock_steady_ms() < until_ms;
    if (in_time)
        freeReplyObject(connection_call(primary->connection, "CLIENT UNPAUSE"));
    return in_time;
}

/* A pause holds back writes, but not the clock. */
static bool is_conclusive(const struct reading_pair *pair)
{
    const struct reading *a = &pair->sides[0], *b = &pair->sides[1];
    bool may_have_expired =
        (a->type == READING_NONE && b->deadline_ms) || (b->type == READING_NONE && a->deadline_ms);
    return a->state == READING_WHOLE && b->state == READING_WHOLE && !may_have_expired;
}

static void settle_suspects(struct comparison *comparison)
{
    if (comparison->suspects.count == 0)
        return;
    struct history *histories = memory_allocate_zeroed(comparison->suspects.count * sizeof *histories);
    int64_t until_ms = clock_steady_ms() + comparison->quiet_ms + comparison->patience_ms;
    /* However long a look takes, three are enough to call a key that stands still different. */
    for (int64_t looks = 1, rest_ms = 1;; looks++, rest_ms = MIN(2 * rest_ms, LONGEST_REST_MS)) {
        look_again(comparison, histories);
        if (comparison->suspects.count == 0 || has_seen_enough(comparison) ||
            (looks >= 3 && clock_steady_ms() > until_ms))
            break;
        usleep((useconds_t)rest_ms * 1000);
    }
    memory_free(histories);

    bool paused =
        comparison->suspects.count > 0 && !has_seen_enough(comparison) && look_during_pause(comparison);
    for (; comparison->suspects.count > 0; comparison->suspects.count--) {
        const struct reading_pair *suspect = &comparison->suspects.items[comparison->suspects.count - 1];
        if (paused && is_conclusive(suspect)) {
            if (!passes(comparison, suspect))
                report_difference(comparison, suspect);
        } else if (!has_seen_enough(comparison)) {
            report_undecided(comparison, suspect->key, "it keeps changing");
        }
        forget_suspect(comparison, suspect);
    }
}

static void suspect(struct comparison *comparison, struct bytes key)
{
    VECTOR_PUSH(&comparison->suspects, (struct reading_pair){{bytes_duplicate(key), key.length}});
    comparison->suspect_name_bytes += key.length;
}

static void compare_page(struct comparison *comparison, const redisReply *keys)
{
    comparison->page.count = 0;
    for (size_t i = 0; i < keys->elements; i++)
        VECTOR_PUSH(&comparison->page, (struct reading_pair){reply_bytes(keys->element[i])});
    readings_take(comparison->readers, comparison->page.items, keys->elements, clock_steady_ms() + PAGE_MS);
    for (size_t i = 0; i < keys->elements; i++) {
        if (!passes(comparison, &comparison->page.items[i]))
            suspect(comparison, comparison->page.items[i].key);
    }
    comparison->keys_seen += keys->elements;
}

static void on_existence(void *context, struct bytes key, const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_INTEGER || reply->integer == 0)
        suspect(context, key);
}

/* The keys that both servers have were compared in the first walk. */
static void find_extra_keys(struct comparison *comparison, const redisReply *keys)
{
    struct pipeline pipeline = {comparison->peers[0].connection, on_existence, comparison};
    size_t suspects_before = comparison->suspects.count;
    for (size_t i = 0; i < keys->elements; i++) {
        if (comparison->readers[0].lacks_database)
            suspect(comparison, reply_bytes(keys->element[i]));
        else
            pipeline_command(&pipeline, BYTES("EXISTS"), reply_bytes(keys->element[i]), 0);
    }
    pipeline_drain(&pipeline);
    comparison->keys_seen += comparison->suspects.count - suspects_before;
}

static void walk(struct comparison *comparison, size_t side)
{
    const struct peer *peer = &comparison->peers[side];
    char cursor[32] = "0";
    do {
        redisReply *page = connection_call(peer->connection, "SCAN %s MATCH %s COUNT %d", cursor,
                                           comparison->pattern, SCAN_COUNT);
        if (page->elements != 2 || page->element[0]->type != REDIS_REPLY_STRING)
            fail("the answer of %s to SCAN is not a cursor and keys", peer->name);
        snprintf(cursor, sizeof cursor, "%s", page->element[0]->str);
        (side == 0 ? compare_page : find_extra_keys)(comparison, page->element[1]);
        freeReplyObject(page);
        if (comparison->suspects.count >= SUSPECTS_MAX ||
            comparison->suspect_name_bytes >= SUSPECT_NAMES_MAX_BYTES)
            settle_suspects(comparison);
        progress_update(comparison->keys_seen, -1);
    } while (strcmp(cursor, "0") != 0 && !has_seen_enough(comparison));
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
             has_seen_enough(comparison) ? ", and there may be more: see --limit" : "");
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
    while (!has_seen_enough(&comparison) && (comparison.database = next_database(&comparison)) >= 0) {
        for (size_t side = 0; side < 2; side++)
            reader_select(&comparison.readers[side], comparison.database);
        for (size_t side = 0; side < 2; side++) {
            if (!comparison.readers[side].lacks_database && !has_seen_enough(&comparison))
                walk(&comparison, side);
        }
        settle_suspects(&comparison);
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
