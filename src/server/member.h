/* A node's part in a cluster. etcd does all the agreeing: the node keeps a lease there, reads what holds,
 * acts on that, and proposes each change as a transaction on what it read. Command thread only.
 *
 * Invariants:
 *  1. A node leads only while etcd has it as its shard's primary, under a lease that its own clock says
 * cannot have lapsed. So a shard never has two that acknowledge writes.
 *  2. A slot changes owner in one transaction, which the giver proposes from behind a fence that stays until
 * that transaction can no longer succeed. The same holds when a primary gives way to a replica.
 *  3. A shard's floor never passes what its primary has synced, and covers every slot that it has taken. No
 * node below the floor is elected. */
#pragma once

#include "cluster/round.h"
#include "commands/call.h"

struct server;

/* What a fence waits for. */
struct pledge {
    enum {
        PLEDGE_NONE,
        PLEDGE_SLOTS,
        PLEDGE_LEAD,
    } kind;
    int64_t map_revision, other_revision; /* of the taker's primary */
    int64_t successor_lease;
    struct rank floor; /* for the shard that takes over */
};

struct member {
    struct round round;
    struct view *view;
    struct node self;       /* as it is to be in etcd */
    struct failure trouble; /* of the last round, or nothing */
    bool is_refused;        /* its data is not this shard's, so the server stops */

    /* By round_clock_ms. */
    int64_t held_until_ms, lease_granted_ms, next_round_ms;
    int64_t wants_lead_until_ms, forced_until_ms;
    int64_t sampled_ms, next_attempt_ms;
    int64_t moved_ms; /* when its shard was last seen to give or take slots */

    uint64_t released;  /* how far replies may have been sent under the lease */
    struct rank sample; /* the next floor */
    struct pledge pledge;
    uint64_t attempt; /* the last that it has proposed for a move to its shard, or 0 once it has begun that */
    bool wants_turn;
    VECTOR(struct peer *) peers;
};

/* Joins the cluster that the settings name, if they name one. */
MUST_USE bool member_open(struct server *server, struct failure *failure);
void member_close(struct server *server);

/* Once the data is loaded: whether it can be this shard's. */
MUST_USE bool member_check_data(const struct server *server, struct failure *failure);

/* Once in each turn, between groups. Returns the microseconds until more is due. */
int64_t member_advance(const struct call *outer);

/* Before commands run, and before replies leave. */
void member_check_lease(struct server *server);

/* NULL if the view has no such shard. */
struct shard *member_shard(const struct member *member);

/* For a replica: asks its primary to change places; or, if forced, stands for election though incomplete. */
void member_ask_to_lead(struct server *server, bool forced);

/* Whether this node has the cluster's turn at heavy jobs, which it asks for while `wanted`. */
bool member_take_turn(struct server *server, bool wanted);

/* In election.c: for a shard that has no primary. Returns whether the next round is soon to matter. */
bool election_propose(struct server *server, struct proposal *proposal);

/* In moves.c: what a primary does with slots that come or go, and with a replica that asks to lead. */
void moves_advance(struct server *server);
void moves_propose(struct server *server, struct proposal *proposal);
void moves_abandon(struct server *server);

/* In peers.c: sends the outbox to all other nodes. */
void peers_advance(struct server *server, bool view_is_new);
void peers_close(struct server *server);
