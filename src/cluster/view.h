/* A cluster as etcd held it at one revision. docs/formats.md gives the keys. One thread at a time. */
#pragma once

#include "base/slots.h"
#include "base/vector.h"
#include "cluster/etcd.h"
#include "net/endpoint.h"

enum {
    CLUSTER_NAME_SIZE = 64, /* of a cluster or a shard */
    NODE_ID_SIZE = 41,
    NODE_TROUBLE_SIZE = 256,
};

/* Up to 63 letters, digits, dots, dashes and underscores. */
bool cluster_name_is_valid(const char *name);

/* How far a copy of a shard's data has come. A later term always counts for more. */
struct rank {
    uint64_t term, position;
};

static inline bool rank_is_below(struct rank a, struct rank b)
{
    return a.term != b.term ? a.term < b.term : a.position < b.position;
}

/* It is there for as long as its lease. */
struct node {
    char id[NODE_ID_SIZE]; /* made from its endpoint */
    char shard[CLUSTER_NAME_SIZE];
    struct endpoint endpoint;
    int64_t lease;
    bool wants_lead; /* it asks its primary to change places */

    /* For the tool. */
    uint64_t settled_version; /* of the last map that it has seen with no move, and has purged for */
    uint64_t taken_percent;
    char trouble[NODE_TROUBLE_SIZE]; /* in ASCII: why it is not following its primary, or not taking slots */

    /* What it holds, as it said when the shard had no primary. */
    struct ballot {
        uint64_t term; /* that is to be given out */
        struct rank rank;
        bool complete, has_keys;
    } ballot;
};

void node_make_id(const struct endpoint *endpoint, char id[NODE_ID_SIZE]);
void node_set_trouble(struct node *node, const char *text);

struct shard {
    char name[CLUSTER_NAME_SIZE];
    struct slot_set slots;
    bool drained;

    /* Kept by its primaries. */
    struct charter {
        uint64_t term, history;
        struct rank floor;       /* a copy below this is not complete */
        struct endpoint primary; /* the present one, or the last */
    } charter;
    int64_t charter_revision;

    int64_t primary_lease, primary_revision; /* 0 if it has no primary */
};

/* Slots on their way. Until it is committed, they belong to `from`. */
struct move {
    char from[CLUSTER_NAME_SIZE], to[CLUSTER_NAME_SIZE]; /* empty if there is none */
    struct slot_set slots;
    uint64_t attempt, term; /* chosen by a primary of `to`, in that term, each time that it starts afresh */
};

struct view {
    char cluster[CLUSTER_NAME_SIZE];
    int64_t revision;

    /* The map, which also has each shard's `slots` and `drained`. All 0 until slots are first assigned. */
    uint64_t id, version;
    int64_t map_revision;
    struct move move;

    VECTOR(struct shard) shards; /* by name */
    VECTOR(struct node) nodes;
    int64_t turn_lease, turn_revision; /* of the node that has the turn at heavy jobs, or 0 */
    uint16_t owners[SLOT_COUNT];       /* one more than the shard's index */
};

/* NULL if etcd cannot be read, or holds something else under that name. */
struct view *view_read(struct etcd *etcd, const char *cluster, struct failure *failure);
void view_free(struct view *view);

/* These return NULL if there is none. */
struct shard *view_shard(const struct view *view, const char *name);
const struct node *view_node(const struct view *view, const char *id);

static inline const struct shard *view_owner(const struct view *view, unsigned slot)
{
    return view->owners[slot] ? &view->shards.items[view->owners[slot] - 1] : NULL;
}

static inline bool node_is_primary(const struct node *node, const struct shard *shard)
{
    return shard && shard->primary_lease == node->lease && node->lease != 0;
}

#define FOR_EACH_SHARD(item, view) VECTOR_FOR_EACH (item, &(view)->shards)
#define FOR_EACH_NODE(item, view) VECTOR_FOR_EACH (item, &(view)->nodes)

/* Changes to make together, provided that what they rest on is still as the view has it. Zeroed, there are
 * none.
 */
struct proposal {
    json_t *conditions, *changes;
    json_t *regardless; /* changes that rest on nothing */
};

/* Each rests on the key that it changes. */
void propose_map(struct proposal *proposal, const struct view *view, const struct move *move,
                 const struct shard shards[]); /* in place of the view's */
void propose_charter(struct proposal *proposal, const struct view *view, const struct shard *shard,
                     const struct charter *charter); /* NULL to remove it */
void propose_primary(struct proposal *proposal, const struct view *view, const struct shard *shard,
                     const struct node *node);
void propose_turn(struct proposal *proposal, const struct view *view, const struct node *node); /* or NULL */

/* Has it rest on a shard's primary too. */
void propose_if_led(struct proposal *proposal, const struct view *view, const struct shard *shard);

/* Unless the view has that already. */
void propose_node(struct proposal *proposal, const struct view *view, const struct node *node);

static inline bool proposal_is_empty(const struct proposal *proposal)
{
    return !proposal->changes && !proposal->regardless;
}

enum proposal_outcome {
    PROPOSAL_ACCEPTED,
    PROPOSAL_OUTDATED,
    PROPOSAL_IN_DOUBT,
};

/* Both leave it empty. */
enum proposal_outcome proposal_submit(struct proposal *proposal, struct etcd *etcd, struct failure *failure);
void proposal_clear(struct proposal *proposal);
