/* A primary's part in moving slots between shards, and in giving way to a replica.
 *
 * The tool only writes a move into the map. The taker's primary then claims an attempt and copies; the
 * giver's fences, drains and commits. Each goes by the map alone, so either may die at any step. */
#include "base/random.h"
#include "server/server.h"

enum {
    RETRY_MS = 500
};

static bool is_own(const struct member *member, const char *shard)
{
    return strcmp(shard, member->self.shard) == 0;
}

static void take_slots(struct server *server)
{
    struct member *member = &server->member;
    const struct move *move = &member->view->move;
    struct taker *taker = &server->taker;
    if (!is_own(member, move->to)) {
        if (taker->phase != TAKER_IDLE)
            taker_stop(server);
        taker->latest = (struct taken){0};
        taker_purge(server);
    } else if (member->attempt && member->attempt == move->attempt) {
        member->attempt = 0;
        taker_start(server, &view_shard(member->view, move->from)->charter.primary,
                    &(struct key_filter){BY_CHECKSUM, move->slots}, move->attempt);
    } else if (taker->phase > TAKER_FAILED && taker->attempt != move->attempt) {
        taker_stop(server);
    }
}

/* Starting afresh purges what has come, so it must first keep the giver from committing that. */
static void claim_attempt(struct server *server, struct proposal *proposal)
{
    struct member *member = &server->member;
    const struct view *view = member->view;
    const struct shard *own = member_shard(member), *giver = view_shard(view, view->move.from);
    bool is_stuck =
        server->taker.phase <= TAKER_FAILED || !endpoint_equal(&server->taker.giver, &giver->charter.primary);
    if (!is_stuck || !giver->primary_lease || round_clock_ms() < member->next_attempt_ms)
        return;
    struct move move = view->move;
    move.attempt = member->attempt = random_secret() >> 1 | 1;
    move.term = own->charter.term;
    member->next_attempt_ms = round_clock_ms() + RETRY_MS;
    propose_map(proposal, view, &move, view->shards.items);
    propose_if_led(proposal, view, own);
}

static bool give_slots(struct server *server)
{
    struct member *member = &server->member;
    const struct move *move = &member->view->move;
    const struct shard *to = is_own(member, move->from) ? view_shard(member->view, move->to) : NULL;
    const struct replica *taker = to ? replicas_find_taker(&server->replicas, move->attempt) : NULL;
    if (!taker || !to->primary_lease || to->charter.term != move->term ||
        !slot_set_equal(&taker->keys->slots, &move->slots))
        return false;
    if (handover_advance(server, taker, taker->keys))
        member->pledge = (struct pledge){PLEDGE_SLOTS, member->view->map_revision, to->primary_revision,
                                         .floor = {move->term, taker->synced}};
    return true;
}

static void commit_slots(struct server *server, struct proposal *proposal)
{
    const struct member *member = &server->member;
    const struct view *view = member->view;
    const struct shard *from = member_shard(member), *to = view_shard(view, view->move.to);
    size_t size = view->shards.count * sizeof *from;
    struct shard *shards = memcpy(memory_allocate(size), view->shards.items, size);
    slot_set_subtract(&shards[from - view->shards.items].slots, &view->move.slots);
    slot_set_unite(&shards[to - view->shards.items].slots, &view->move.slots);
    propose_map(proposal, view, NULL, shards);
    memory_free(shards);

    struct charter charter = to->charter;
    if (rank_is_below(charter.floor, member->pledge.floor))
        charter.floor = member->pledge.floor;
    propose_charter(proposal, view, to, &charter);
    propose_if_led(proposal, view, to);
    propose_if_led(proposal, view, from);
}

static const struct node *node_with_lease(const struct view *view, int64_t lease)
{
    FOR_EACH_NODE (node, view) {
        if (node->lease == lease)
            return node;
    }
    return NULL;
}

static const struct replica *replica_at(const struct server *server, const struct endpoint *endpoint)
{
    FOR_EACH_REPLICA (replica, &server->replicas) {
        if (replica_is_online(replica) && endpoint_equal(&replica->endpoint, endpoint))
            return replica;
    }
    return NULL;
}

static bool give_way(struct server *server)
{
    struct member *member = &server->member;
    FOR_EACH_NODE (node, member->view) {
        const struct replica *successor =
            node->wants_lead && is_own(member, node->shard) ? replica_at(server, &node->endpoint) : NULL;
        if (!successor)
            continue;
        struct key_filter all = {BY_CHECKSUM};
        slot_set_add(&all.slots, 0, SLOT_COUNT - 1);
        if (server->instance.routes.is_fenced &&
            !slot_set_equal(&server->instance.routes.fenced.slots, &all.slots))
            handover_end(server);
        if (!handover_advance(server, successor, &all))
            return true;
        /* What has no key, and the server's own work, stop only now. */
        taker_abandon(server);
        store_follow(server->instance.store, true);
        const struct log *log = &server->keeper.log;
        if (successor->acknowledged == log_end(log) && log->settled == log_end(log))
            member->pledge = (struct pledge){PLEDGE_LEAD, .successor_lease = node->lease};
        return true;
    }
    return false;
}

static void commit_lead(const struct member *member, struct proposal *proposal)
{
    const struct shard *shard = member_shard(member);
    const struct node *successor = node_with_lease(member->view, member->pledge.successor_lease);
    struct charter charter = shard->charter;
    charter.term++;
    charter.primary = successor->endpoint;
    propose_primary(proposal, member->view, shard, successor);
    propose_charter(proposal, member->view, shard, &charter);
}

/* Whether a transaction that was proposed for it could yet succeed. */
static bool pledge_stands(const struct member *member)
{
    const struct pledge *pledge = &member->pledge;
    const struct view *view = member->view;
    if (pledge->kind == PLEDGE_LEAD)
        return node_with_lease(view, pledge->successor_lease);
    return pledge->kind == PLEDGE_SLOTS && view->map_revision == pledge->map_revision &&
           view_shard(view, view->move.to)->primary_revision == pledge->other_revision;
}

static void end_handover(struct server *server)
{
    server->member.pledge.kind = PLEDGE_NONE;
    handover_end(server);
    store_follow(server->instance.store, !server->instance.routes.leads);
}

void moves_advance(struct server *server)
{
    struct member *member = &server->member;
    struct routes *routes = &server->instance.routes;
    if (pledge_stands(member)) {
        handover_hold(server);
        return;
    }
    if (member->pledge.kind != PLEDGE_NONE)
        end_handover(server);
    bool hands_over = routes->leads && (give_way(server) || give_slots(server));
    if (!hands_over && server->handover.phase != HANDOVER_IDLE)
        end_handover(server);
    if (server->handover.phase == HANDOVER_DRAINED)
        handover_hold(server);
    routes->wants_round |= member->pledge.kind != PLEDGE_NONE;
    if (routes->leads && !server->instance.store->following)
        take_slots(server);
}

void moves_propose(struct server *server, struct proposal *proposal)
{
    const struct member *member = &server->member;
    if (member->pledge.kind == PLEDGE_SLOTS)
        commit_slots(server, proposal);
    else if (member->pledge.kind == PLEDGE_LEAD)
        commit_lead(member, proposal);
    else if (is_own(member, member->view->move.to))
        claim_attempt(server, proposal);
}

void moves_abandon(struct server *server)
{
    server->member.attempt = 0;
    server->taker.latest = (struct taken){0};
    end_handover(server);
}
