/* suanpan cluster: looks at a cluster, and changes its map. The nodes do the rest. */
#include "base/clock.h"
#include "cli/rebalance.h"
#include "cli/report.h"
#include "cli/shard_facts.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FLAG_DRY_RUN,
    FLAG_TO,
    FLAG_FORCE,
    FLAG_UNDO,
};

enum {
    FAILOVER_PATIENCE_MS = 8000
};

static void print_node(const struct node *node, const struct shard *shard)
{
    printf("  %s:%" PRId64 " %s", node->endpoint.host, node->endpoint.port,
           node_is_primary(node, shard) ? "primary" : "replica");
    if (!shard->primary_lease && node->ballot.term == shard->charter.term + 1)
        printf(", at position %" PRIu64 " of term %" PRIu64 "%s", node->ballot.rank.position,
               node->ballot.rank.term, node->ballot.complete ? "" : ", not complete");
    printf("%s%s\n", node->trouble[0] ? ": " : "", node->trouble);
}

static void print_status(const struct view *view)
{
    unsigned served = 0;
    FOR_EACH_SHARD (shard, view) {
        struct buffer slots = {0};
        unsigned count = slot_set_count(&shard->slots);
        slot_set_write(&shard->slots, &slots);
        printf("%s: %u slots%s%s%s, term %" PRIu64 "%s%s\n", shard->name, count, count ? " (" : "",
               slots.data, count ? ")" : "", shard->charter.term, shard->drained ? ", drained" : "",
               shard->primary_lease ? "" : ", NO PRIMARY");
        buffer_free(&slots);
        served += shard->primary_lease ? count : 0;
        FOR_EACH_NODE (node, view) {
            if (strcmp(node->shard, shard->name) == 0)
                print_node(node, shard);
        }
    }
    if (view->move.from[0])
        printf("Moving %u slots from %s to %s\n", slot_set_count(&view->move.slots), view->move.from,
               view->move.to);
    fflush(stdout);
    if (!view->id)
        fail("no slots have been given out; run suanpan cluster rebalance");
    if (served < SLOT_COUNT)
        fail("%u slots are not served", SLOT_COUNT - served);
    printf("All %d slots are served\n", SLOT_COUNT);
}

static const struct node *choose_successor(const struct view *view, const struct shard *shard,
                                           const char *wanted)
{
    const struct node *best = NULL;
    FOR_EACH_NODE (node, view) {
        char address[HOST_TEXT_SIZE + 16];
        snprintf(address, sizeof address, "%s:%" PRId64, node->endpoint.host, node->endpoint.port);
        bool fits = wanted ? strcmp(address, wanted) == 0 : !shard->primary_lease || !node->trouble[0];
        if (fits && strcmp(node->shard, shard->name) == 0 && !node_is_primary(node, shard) &&
            (!best || (!shard->primary_lease && rank_is_below(best->ballot.rank, node->ballot.rank))))
            best = node;
    }
    if (!best)
        fail("the shard %s has no %s", shard->name, wanted ? "such replica" : "replica that can take over");
    return best;
}

static void fail_over(struct registrar *registrar, const char *name, const struct invocation *invocation)
{
    const struct shard *shard = registrar_shard(registrar, name);
    bool forced = invocation->values[FLAG_FORCE];
    if (!shard->primary_lease && !forced)
        fail("the shard %s has no primary. If no node is complete, --force takes the furthest, and gives up "
             "the "
             "writes that it lacks",
             name);
    struct endpoint successor =
        choose_successor(registrar->view, shard, invocation->values[FLAG_TO])->endpoint;
    redisContext *connection = registrar_connect(registrar, &successor);
    freeReplyObject(connection_call(connection, forced ? "CLUSTER FAILOVER FORCE" : "CLUSTER FAILOVER"));
    connection_close(connection);

    for (int64_t end_ms = clock_steady_ms() + FAILOVER_PATIENCE_MS;
         !shard->primary_lease || !endpoint_equal(&shard->charter.primary, &successor);) {
        if (clock_steady_ms() > end_ms)
            fail("%s:%" PRId64 " has not caught up in time, and is still a replica", successor.host,
                 successor.port);
        pause_briefly();
        registrar_refresh(registrar);
        shard = registrar_shard(registrar, name);
    }
    printf("%s:%" PRId64 " is the primary of %s\n", successor.host, successor.port, name);
}

static void cancel_move(struct registrar *registrar)
{
    if (!registrar->view->move.from[0])
        fail("no move is under way");
    struct move move = registrar->view->move;
    while (slot_set_equal(&registrar->view->move.slots, &move.slots)) {
        struct proposal proposal = {0};
        propose_map(&proposal, registrar->view, NULL, registrar->view->shards.items);
        registrar_submit(registrar, &proposal);
    }
    if (!slot_set_includes(&registrar_shard(registrar, move.from)->slots, &move.slots))
        fail("too late: the slots have moved to %s", move.to);
    printf("The slots stay with %s\n", move.from);
}

static void forget_shard(struct registrar *registrar, const char *name)
{
    for (struct shard *shard = registrar_shard(registrar, name); shard;
         shard = view_shard(registrar->view, name)) {
        const struct view *view = registrar->view;
        if (slot_set_count(&shard->slots) > 0 || view->move.from[0])
            fail("the shard %s has slots, or a move is under way; drain it first", name);
        FOR_EACH_NODE (node, view) {
            if (strcmp(node->shard, shard->name) == 0)
                fail("%s:%" PRId64 " is still a node of %s; stop it first", node->endpoint.host,
                     node->endpoint.port, name);
        }
        struct proposal proposal = {0};
        shard->drained = false;
        if (view->id)
            propose_map(&proposal, view, NULL, view->shards.items);
        propose_charter(&proposal, view, shard, NULL);
        registrar_submit(registrar, &proposal);
    }
    printf("The shard %s is forgotten\n", name);
}

static const struct action {
    const char *name;
    bool takes_shard;
    unsigned flags;
} ACTIONS[] = {
    {"status"},
    {"rebalance", false, 1 << FLAG_DRY_RUN},
    {"drain", true, 1 << FLAG_DRY_RUN | 1 << FLAG_UNDO},
    {"failover", true, 1 << FLAG_TO | 1 << FLAG_FORCE},
    {"cancel"},
    {"forget", true},
};

static void check_usage(const struct invocation *invocation)
{
    const struct action *action = ACTIONS;
    while (action < ACTIONS + COUNT_OF(ACTIONS) &&
           (invocation->operand_count == 0 || strcmp(action->name, invocation->operands[0]) != 0))
        action++;
    if (action == ACTIONS + COUNT_OF(ACTIONS))
        fail_usage("cluster takes status, rebalance, drain SHARD, failover SHARD, cancel or forget SHARD");
    if (invocation->operand_count != 1U + action->takes_shard)
        fail_usage("cluster %s takes %s", action->name, action->takes_shard ? "one shard" : "no operand");
    for (int flag = 0; flag <= FLAG_UNDO; flag++) {
        if (invocation->values[flag] && !(action->flags >> flag & 1))
            fail_usage("cluster %s does not take --%s", action->name,
                       invocation->subcommand->flags[flag].name);
    }
    if (!invocation->cluster.etcd.urls)
        fail_usage("cluster needs --etcd URL");
}

static void run_cluster(const struct invocation *invocation)
{
    check_usage(invocation);
    const char *action = invocation->operands[0],
               *shard = invocation->operand_count > 1 ? invocation->operands[1] : NULL;
    struct registrar registrar;
    registrar_open(&registrar, &invocation->cluster, &invocation->server);
    if (strcmp(action, "status") == 0)
        print_status(registrar.view);
    else if (strcmp(action, "failover") == 0)
        fail_over(&registrar, shard, invocation);
    else if (strcmp(action, "cancel") == 0)
        cancel_move(&registrar);
    else if (strcmp(action, "forget") == 0)
        forget_shard(&registrar, shard);
    else
        rebalance(&registrar, &(struct rebalancing){shard, !invocation->values[FLAG_UNDO],
                                                    invocation->values[FLAG_DRY_RUN]});
    registrar_close(&registrar);
}

const struct subcommand cluster_subcommand = {
    .name = "cluster",
    .synopsis =
        "status | rebalance | drain SHARD | failover SHARD | cancel | forget SHARD  --etcd URL [OPTION...]",
    .summary = "Show a cluster, spread its slots, empty a shard, or change a shard's primary",
    .uses_server = true,
    .uses_cluster = true,
    .flags =
        {
            [FLAG_DRY_RUN] = {"dry-run", NULL, "rebalance, drain: only tell what would move"},
            [FLAG_TO] = {"to", "HOST:PORT", "failover: the replica that is to take over"},
            [FLAG_FORCE] = {"force", NULL,
                            "failover: if there is no primary, take a node that is not complete"},
            [FLAG_UNDO] = {"undo", NULL, "drain: let the shard take slots again"},
        },
    .run = run_cluster,
};
