/* Choosing a shard's primary, once etcd has none. Each live node says what it holds, and the best claims the
 * place.
 *
 * A ballot is cast after the old primary's lease has lapsed, and so after its last acknowledgement. It then
 * stays as it is, so that all nodes rank the same ballots. */
#include "server/server.h"

enum {
    /* After a start or a break, for the other nodes to come back too. */
    GRACE_MS = 1000
};

static struct rank election_rank(const struct server *server)
{
    return (struct rank){server->instance.store->share.term, log_end(&server->keeper.log)};
}

static bool is_complete(const struct server *server, const struct shard *shard)
{
    const struct member *member = &server->member;
    if (server->instance.loading)
        return false;
    /* With no slots there is nothing to lose. */
    if (!shard || slot_set_count(&shard->slots) == 0 || round_clock_ms() < member->forced_until_ms)
        return true;
    struct rank rank = election_rank(server);
    return rank.term > 0 && !rank_is_below(rank, shard->charter.floor) &&
           (!shard->charter_revision || shard->charter.history == server->keeper.log.history);
}

static bool is_better(const struct node *a, const struct node *b)
{
    const struct ballot *first = &a->ballot, *second = &b->ballot;
    if (first->complete != second->complete)
        return first->complete;
    if (first->rank.term == 0 && second->rank.term == 0 && first->has_keys != second->has_keys)
        return first->has_keys;
    if (rank_is_below(first->rank, second->rank) || rank_is_below(second->rank, first->rank))
        return rank_is_below(second->rank, first->rank);
    return strcmp(a->id, b->id) < 0;
}

static bool has_won(const struct member *member)
{
    const struct node *self = view_node(member->view, member->self.id);
    bool won = self && self->lease == member->self.lease && self->ballot.complete;
    FOR_EACH_NODE (node, member->view) {
        if (won && strcmp(node->shard, self->shard) == 0)
            won = node->ballot.term == member->self.ballot.term && !is_better(node, self);
    }
    return won;
}

bool election_propose(struct server *server, struct proposal *proposal)
{
    struct member *member = &server->member;
    const struct shard *shard = member_shard(member);
    struct ballot *ballot = &member->self.ballot;
    struct rank rank = election_rank(server);
    uint64_t term = shard ? shard->charter.term + 1 : 1;
    bool complete = is_complete(server, shard);
    if (ballot->term != term || ballot->complete != complete)
        *ballot =
            (struct ballot){term, rank, complete, database_size(server->instance.store->databases[0]) > 0};

    bool was_primary = shard && endpoint_equal(&shard->charter.primary, &member->self.endpoint);
    bool waits = rank.term > 0 && !was_primary && round_clock_ms() - member->lease_granted_ms < GRACE_MS;
    if (!shard || !complete || waits || !has_won(member))
        return complete;

    struct charter charter = {MAX(term, rank.term + 1), server->keeper.log.history, shard->charter.floor,
                              member->self.endpoint};
    if (rank_is_below(rank, charter.floor) || charter.history != shard->charter.history)
        charter.floor = (struct rank){0};
    propose_primary(proposal, member->view, shard, &member->self);
    propose_charter(proposal, member->view, shard, &charter);
    return true;
}
