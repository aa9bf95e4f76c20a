/* What a server does for being one part of a data set, in a cluster or by `shard-modulo`. Command thread
 * only. */
#pragma once

#include "server/handover.h"
#include "server/member.h"
#include "server/taker.h"

MUST_USE bool sharding_open(struct server *server, struct failure *failure);
void sharding_close(struct server *server);

/* Once the data is loaded: whether it is the part that the settings name. */
MUST_USE bool sharding_check_data(struct server *server, struct failure *failure);

/* Once in each turn, between groups. Returns the microseconds until more is due. */
int64_t sharding_advance(const struct call *outer, int64_t budget_us);

/* Has clients that wait for keys, or listen to shard channels, looked at again before the end of the turn. */
void sharding_reroute(struct server *server);

/* In modulo.c. */

struct modulo {
    bool overrides;        /* CONFIG SET has changed it, and the share has yet to follow */
    bool is_shown;         /* the setting has been made to show the share */
    uint64_t handing_over; /* the token of a split that SHARD HANDOVER waits for */
    int64_t asked_us;      /* when it last did */
};

MUST_USE bool modulo_check_setting(const struct server *server, bool changes, struct failure *failure);
MUST_USE bool modulo_check_data(const struct server *server, struct failure *failure);
void modulo_advance(struct server *server);

/* Whether the share holds all keys that pass the filter. */
bool share_covers(const struct share *share, const struct key_filter *filter);
