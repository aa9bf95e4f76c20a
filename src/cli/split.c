/* suanpan split: gives half of a server's keys, by the remainder of their ids, to an empty one.
 *
 * It keeps nothing itself. Each run reads from the two servers how far the split has come, and goes on from
 * there.
 */
#include "base/random.h"
#include "cli/peer.h"
#include "cli/report.h"
#include "cli/shard_facts.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FLAG_COPY_ONLY,
    FLAG_PURGE,
};

struct side {
    struct peer peer;
    struct shard_facts facts;
};

static void refresh(struct side *side)
{
    if (!side->peer.connection)
        side->peer.connection = connection_open(&side->peer.address);
    side->facts = shard_facts_ask(side->peer.connection);
}

static void order(struct side *side, const char *subcommand, uint64_t token)
{
    freeReplyObject(connection_call(side->peer.connection, "SHARD %s %" PRIu64, subcommand, token));
}

static bool is_taking(const struct shard_facts *facts)
{
    return strcmp(facts->taking, "no") != 0 && strcmp(facts->taking, "failed") != 0;
}

static void start_copy(struct side *giver, struct side *taker, unsigned modulus, unsigned remainder)
{
    if (giver->peer.address.socket_path)
        fail_usage("name the first server by the host and port at which the second reaches it");
    if (taker->facts.keys > 0 && (slot_set_count(&taker->facts.owned) > 0 || !taker->facts.modulus))
        fail("%s is not empty", taker->peer.name);
    if (modulus > SLOT_COUNT)
        fail("%s is one of %u shards already, and there can be at most %d", giver->peer.name, modulus / 2,
             SLOT_COUNT);
    shard_facts_reserve(&taker->facts, taker->peer.name, &giver->facts, 0.5);
    copy_functions(giver->peer.connection, taker->peer.connection);
    freeReplyObject(connection_call(taker->peer.connection, "SHARD TAKE %" PRIu64 " %s %d %u %u",
                                    random_secret() >> 1 | 1, giver->peer.address.host,
                                    giver->peer.address.port, modulus, remainder));
}

static void copy(struct side *giver, struct side *taker)
{
    unsigned half = MAX(giver->facts.modulus, 1);
    unsigned remainder = half + (giver->facts.modulus ? slot_set_first(&giver->facts.owned) : 0);
    bool has_begun = is_taking(&taker->facts) && taker->facts.modulus == 2 * half &&
                     slot_set_has(&taker->facts.strays, remainder);
    if (!has_begun)
        start_copy(giver, taker, 2 * half, remainder);
    progress_start("Copying", "key");
    for (refresh(taker); strcmp(taker->facts.taking, "following") != 0; refresh(taker)) {
        if (!is_taking(&taker->facts))
            fail("%s has stopped taking keys: %s; run this again", taker->peer.name, taker->facts.trouble);
        progress_update(taker->facts.keys, (double)taker->facts.taken_permille / 1000);
        pause_briefly();
    }
    progress_finish(taker->facts.keys);
}

static void purge(struct side *side)
{
    uint64_t before = side->facts.keys;
    freeReplyObject(connection_call(side->peer.connection, "SHARD PURGE"));
    refresh(side);
    printf("%s went from %" PRIu64 " key%s to %" PRIu64 "\n", side->peer.name, before, plural(before),
           side->facts.keys);
}

/* Returns whether the keys were handed over. */
static bool split(struct side *giver, struct side *taker, bool copies_only)
{
    refresh(giver);
    refresh(taker);
    bool is_committed = giver->facts.version && giver->facts.version == taker->facts.version;
    if (giver->facts.modulus && slot_set_count(&giver->facts.owned) == 0)
        fail("%s is itself in the middle of a split", giver->peer.name);
    if (!is_committed) {
        copy(giver, taker);
        if (copies_only) {
            printf("%s follows %s. To hand over, run this again without --copy-only\n", taker->peer.name,
                   giver->peer.name);
            return false;
        }
    }
    order(giver, "HANDOVER", taker->facts.version);
    order(taker, "ADOPT", taker->facts.version);
    for (struct side *side = giver; side; side = side == giver ? taker : NULL) {
        refresh(side);
        printf("%s has shard-modulo %u %u\n", side->peer.name, side->facts.modulus,
               slot_set_first(&side->facts.owned));
    }
    return true;
}

static void run_split(const struct invocation *invocation)
{
    size_t count = invocation->operand_count;
    bool purges = invocation->values[FLAG_PURGE], copies_only = invocation->values[FLAG_COPY_ONLY];
    if (count == 0 || (count % 2 != 0 && !(count == 1 && purges)))
        fail_usage("split takes pairs of servers, each one that has keys and an empty one; or with --purge "
                   "one server");
    if (purges && copies_only)
        fail_usage("--purge comes after the hand-over, which --copy-only leaves out");

    for (size_t i = 0; i < count; i += 2) {
        struct side giver = {peer_named(&invocation->server, invocation->operands[i])};
        if (count == 1) {
            refresh(&giver);
        } else {
            struct side taker = {peer_named(&invocation->server, invocation->operands[i + 1])};
            if (strcmp(giver.peer.name, taker.peer.name) == 0)
                fail_usage("%s cannot be split with itself", giver.peer.name);
            if (split(&giver, &taker, copies_only) && !purges && slot_set_count(&giver.facts.strays) > 0)
                printf("%s hides the keys that it gave away. To remove them: suanpan split --purge %s\n",
                       giver.peer.name, giver.peer.name);
            peer_free(&taker.peer);
        }
        if (purges)
            purge(&giver);
        peer_free(&giver.peer);
    }
}

const struct subcommand split_subcommand = {
    .name = "split",
    .synopsis = "SERVER EMPTY_SERVER [SERVER EMPTY_SERVER...] [OPTION...]",
    .summary = "Give half of a server's keys, by id modulo, to an empty one, while both run",
    .uses_server = true,
    .flags =
        {
            [FLAG_COPY_ONLY] = {"copy-only", NULL, "stop before the hand-over, with the empty one following"},
            [FLAG_PURGE] = {"purge", NULL, "remove the keys that were given away; also for one server alone"},
        },
    .run = run_split,
};
