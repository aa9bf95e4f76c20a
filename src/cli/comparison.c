#include "cli/comparison.h"

#include "base/clock.h"
#include "cli/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LONGEST_REST_MS = 200
};

struct history {
    struct reading sides[2]; /* at the look before */
    int64_t still_since_ms;
};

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
    if (comparison_has_seen_enough(comparison))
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

bool comparison_passes(struct comparison *comparison, const struct reading_pair *pair)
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
    if (comparison_passes(comparison, suspect) || agree(comparison, &now[0], &before[1]) ||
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

void comparison_settle(struct comparison *comparison)
{
    if (comparison->suspects.count == 0)
        return;
    struct history *histories = memory_allocate_zeroed(comparison->suspects.count * sizeof *histories);
    int64_t until_ms = clock_steady_ms() + comparison->quiet_ms + comparison->patience_ms;
    /* However long a look takes, three are enough to call a key that stands still different. */
    for (int64_t looks = 1, rest_ms = 1;; looks++, rest_ms = MIN(2 * rest_ms, LONGEST_REST_MS)) {
        look_again(comparison, histories);
        if (comparison->suspects.count == 0 || comparison_has_seen_enough(comparison) ||
            (looks >= 3 && clock_steady_ms() > until_ms))
            break;
        usleep((useconds_t)rest_ms * 1000);
    }
    memory_free(histories);

    bool paused = comparison->suspects.count > 0 && !comparison_has_seen_enough(comparison) &&
                  look_during_pause(comparison);
    for (; comparison->suspects.count > 0; comparison->suspects.count--) {
        const struct reading_pair *suspect = &comparison->suspects.items[comparison->suspects.count - 1];
        if (paused && is_conclusive(suspect)) {
            if (!comparison_passes(comparison, suspect))
                report_difference(comparison, suspect);
        } else if (!comparison_has_seen_enough(comparison)) {
            report_undecided(comparison, suspect->key, "it keeps changing");
        }
        forget_suspect(comparison, suspect);
    }
}

void comparison_suspect(struct comparison *comparison, struct bytes key)
{
    VECTOR_PUSH(&comparison->suspects, (struct reading_pair){{bytes_duplicate(key), key.length}});
    comparison->suspect_name_bytes += key.length;
}
