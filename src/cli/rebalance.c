#include "cli/rebalance.h"

#include "base/clock.h"
#include "base/random.h"
#include "cli/report.h"
#include "cli/shard_facts.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* For a shard that has just been started, or is failing over. */
    ELECTION_PATIENCE_MS = 10 * 1000
};

static bool is_registered(const struct view *view, const struct shard *shard)
{
    FOR_EACH_NODE (node, view) {
        if (strcmp(node->shard, shard->name) == 0)
            return true;
    }
    return slot_set_count(&shard->slots) > 0;
}

static bool takes_slots(const struct view *view, const struct shard *shard)
{
    return !shard->drained && is_registered(view, shard);
}

/* The slots that are left over go to those that have the most, since that moves the fewest. */
static int surplus_of(const struct view *view, const struct shard *shard)
{
    unsigned own = slot_set_count(&shard->slots), takers = 0, ahead = 0;
    FOR_EACH_SHARD (other, view) {
        unsigned theirs = slot_set_count(&other->slots);
        takers += takes_slots(view, other);
        ahead += takes_slots(view, other) && (theirs > own || (theirs == own && other < shard));
    }
    if (takers == 0)
        fail("no shard would be left to hold the slots");
    return (int)own -
           (takes_slots(view, shard) ? (int)(SLOT_COUNT / takers + (ahead < SLOT_COUNT % takers)) : 0);
}

/* From the shard with the most to spare to the one that lacks the most. False if all is even. */
static bool plan_move(const struct view *view, struct move *move)
{
    const struct shard *from = NULL, *to = NULL;
    int spare = 0, lacking = 0;
    FOR_EACH_SHARD (shard, view) {
        int surplus = surplus_of(view, shard);
        from = surplus > spare ? shard : from;
        to = -surplus > lacking ? shard : to;
        spare = MAX(spare, surplus);
        lacking = MAX(lacking, -surplus);
    }
    if (!from || !to)
        return false;
    *move = (struct move){0};
    memcpy(move->from, from->name, sizeof move->from);
    memcpy(move->to, to->name, sizeof move->to);
    for (unsigned slot = SLOT_COUNT, left = (unsigned)MIN(spare, lacking); left > 0;) {
        if (slot_set_has(&from->slots, --slot)) {
            slot_set_add(&move->slots, slot, slot);
            left--;
        }
    }
    return true;
}

static void await_primaries(struct registrar *registrar)
{
    for (int64_t end_ms = clock_steady_ms() + ELECTION_PATIENCE_MS; clock_steady_ms() < end_ms;
         pause_briefly()) {
        bool all_led = true;
        FOR_EACH_SHARD (shard, registrar->view)
            all_led &= shard->primary_lease || !is_registered(registrar->view, shard);
        if (all_led)
            return;
        registrar_refresh(registrar);
    }
}

/* By the index of the shard. */
static struct shard_facts *survey(struct registrar *registrar)
{
    await_primaries(registrar);
    const struct view *view = registrar->view;
    struct shard_facts *facts = memory_allocate_zeroed(view->shards.count * sizeof *facts);
    FOR_EACH_SHARD (shard, view) {
        if (!is_registered(view, shard))
            continue;
        redisContext *connection = registrar_connect_primary(registrar, shard);
        facts[shard - view->shards.items] = shard_facts_ask(connection);
        connection_close(connection);
    }
    return facts;
}

/* After etcd was lost, each shard's data still says which slots it has. */
static void recover_map(struct view *view, const struct shard_facts facts[])
{
    struct slot_set all = {0};
    unsigned claims = 0;
    for (size_t i = 0; i < view->shards.count; i++) {
        if (facts[i].cluster_id && facts[i].cluster_id != view->id)
            fail("the shard %s has data of another cluster than the others", view->shards.items[i].name);
        view->version = MAX(view->version, facts[i].version);
        view->shards.items[i].slots = facts[i].owned;
        slot_set_unite(&all, &facts[i].owned);
        claims += slot_set_count(&facts[i].owned);
    }
    if (claims != SLOT_COUNT || slot_set_count(&all) != SLOT_COUNT)
        fail("etcd has no map, and the shards that are up hold %u slots in %u claims, not all %d once; start "
             "the "
             "others first",
             slot_set_count(&all), claims, SLOT_COUNT);
}

/* Keys that are there already stay where they are, for now. */
static void assign_first(struct view *view, const struct shard_facts facts[])
{
    struct shard *founder = NULL;
    for (size_t i = 0; i < view->shards.count; i++)
        view->id = MAX(view->id, facts[i].cluster_id);
    if (view->id) {
        recover_map(view, facts);
        return;
    }
    for (size_t i = 0; i < view->shards.count; i++) {
        if (facts[i].keys > 0 && founder)
            fail("the shards %s and %s both have keys, and a new cluster can start from only one such",
                 founder->name, view->shards.items[i].name);
        founder = facts[i].keys > 0 ? &view->shards.items[i] : founder;
    }
    view->id = random_secret() >> 1 | 1;
    unsigned next = 0;
    FOR_EACH_SHARD (shard, view) {
        unsigned count = founder ? (shard == founder) * SLOT_COUNT : (unsigned)-surplus_of(view, shard);
        if (count > 0)
            slot_set_add(&shard->slots, next, next + count - 1);
        next += count;
    }
}

/* Goes through all moves in the view alone, which is then out of date. */
static void rehearse(struct view *view, struct shard_facts facts[], bool prints)
{
    bool any = false;
    for (struct move move; plan_move(view, &move); any = true) {
        struct shard *from = view_shard(view, move.from), *to = view_shard(view, move.to);
        const struct shard_facts *giver = &facts[from - view->shards.items];
        double part = (double)slot_set_count(&move.slots) / MAX(slot_set_count(&giver->owned), 1);
        shard_facts_reserve(&facts[to - view->shards.items], to->name, giver, part);
        slot_set_subtract(&from->slots, &move.slots);
        slot_set_unite(&to->slots, &move.slots);
        if (prints)
            printf("Would move %u slots, with about %.0f keys, from %s to %s\n", slot_set_count(&move.slots),
                   part * (double)giver->keys, move.from, move.to);
    }
    if (prints && !any)
        puts("No slot would move");
}

static const struct node *primary_of(const struct view *view, const char *name)
{
    FOR_EACH_NODE (node, view) {
        if (node_is_primary(node, view_shard(view, name)))
            return node;
    }
    return NULL;
}

static void await_move(struct registrar *registrar)
{
    struct move move = registrar->view->move;
    unsigned count = slot_set_count(&move.slots);
    char step[32 + 2 * CLUSTER_NAME_SIZE], told[NODE_TROUBLE_SIZE] = "";
    snprintf(step, sizeof step, "Moving from %s to %s", move.from, move.to);
    progress_start(step, "slot");
    for (const struct view *view; view = registrar->view, slot_set_equal(&view->move.slots, &move.slots);) {
        const struct node *taker = primary_of(view, move.to);
        const char *trouble =
            taker && primary_of(view, move.from) ? taker->trouble : "a shard has no primary";
        if (trouble[0] && strcmp(trouble, told) != 0)
            note("the move waits, and will start over: %s", trouble);
        snprintf(told, sizeof told, "%s", trouble);
        double fraction = taker ? (double)taker->taken_percent / 100 : 0;
        progress_update((uint64_t)(fraction * count), fraction);
        pause_briefly();
        registrar_refresh(registrar);
    }
    if (!slot_set_includes(&registrar_shard(registrar, move.to)->slots, &move.slots))
        fail("the move from %s to %s was cancelled", move.from, move.to);
    progress_finish(count);
    printf("Moved %u slots from %s to %s\n", count, move.from, move.to);
    fflush(stdout);
}

static void start_move(struct registrar *registrar, const struct move *move)
{
    redisContext *giver = registrar_connect_primary(registrar, registrar_shard(registrar, move->from));
    redisContext *taker = registrar_connect_primary(registrar, registrar_shard(registrar, move->to));
    copy_functions(giver, taker);
    connection_close(giver);
    connection_close(taker);
    struct proposal proposal = {0};
    propose_map(&proposal, registrar->view, move, registrar->view->shards.items);
    if (registrar_submit(registrar, &proposal) && !registrar->view->move.from[0])
        printf("Moved %u slots from %s to %s\n", slot_set_count(&move->slots), move->from, move->to);
}

/* Until every node goes by the map, and has purged what it gave away. */
static void await_nodes(struct registrar *registrar)
{
    for (uint64_t version = registrar->view->version;; pause_briefly(), registrar_refresh(registrar)) {
        bool settled = true;
        FOR_EACH_NODE (node, registrar->view)
            settled &= node->settled_version >= version;
        if (settled)
            return;
    }
}

/* Returns whether the map in etcd now is as the request wants it, but for the moves. */
static bool prepare(struct registrar *registrar, const struct rebalancing *request)
{
    struct shard_facts *facts = survey(registrar);
    struct view *view = registrar->view;
    bool is_first = !view->id, changes = is_first;
    if (request->shard) {
        struct shard *shard = registrar_shard(registrar, request->shard);
        changes |= shard->drained != request->drains;
        shard->drained = request->drains;
    }
    if (is_first)
        assign_first(view, facts);
    struct proposal proposal = {0};
    if (changes && !request->is_dry_run)
        propose_map(&proposal, view, NULL, view->shards.items);
    for (size_t i = 0; i < view->shards.count; i++) {
        facts[i].owned = view->shards.items[i].slots;
        if (is_first && slot_set_count(&facts[i].owned) > 0)
            printf("%s %u slots to %s\n", request->is_dry_run ? "Would give" : "Giving",
                   slot_set_count(&facts[i].owned), view->shards.items[i].name);
    }
    rehearse(view, facts, request->is_dry_run);
    memory_free(facts);
    if (!proposal_is_empty(&proposal))
        return registrar_submit(registrar, &proposal);
    registrar_refresh(registrar);
    return true;
}

void rebalance(struct registrar *registrar, const struct rebalancing *request)
{
    const struct move *running = &registrar->view->move;
    if (running->from[0] && request->is_dry_run) {
        printf("A move of %u slots from %s to %s is under way, and comes first\n",
               slot_set_count(&running->slots), running->from, running->to);
        return;
    }
    do {
        if (registrar->view->move.from[0])
            await_move(registrar);
    } while (!prepare(registrar, request));
    if (request->is_dry_run)
        return;

    for (struct move move; registrar->view->move.from[0] || plan_move(registrar->view, &move);) {
        if (registrar->view->move.from[0]) {
            await_move(registrar);
            await_primaries(registrar);
        } else {
            start_move(registrar, &move);
        }
    }
    await_nodes(registrar);
    puts("The slots are spread evenly");
}
