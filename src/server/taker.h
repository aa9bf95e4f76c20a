/* Taking over the keys of some slots from another server, and purging strays. Command thread only.
 *
 * The keys arrive as strays, through this server's own log. An attempt that is interrupted is not resumed:
 * the next one purges what there is, and starts afresh.
 *
 * Invariant: a position of the giver's log is acknowledged only once all before it is synced here, and held
 * by every replica that is online. The giver commits on that. */
#pragma once

#include "repl/wire.h"
#include "server/outbound.h"
#include "store/slice.h"

enum taker_phase {
    TAKER_IDLE,
    TAKER_FAILED,
    TAKER_CLEARS, /* the strays of earlier attempts and hand-overs */
    TAKER_GREETS,
    TAKER_COPIES,
    TAKER_FOLLOWS,
};

struct taker {
    enum taker_phase phase;
    struct failure trouble;
    struct endpoint giver;
    struct key_filter filter;
    uint64_t attempt;
    uint64_t permille; /* of the copy */

    struct outbound link;
    size_t replies_due;
    struct wire_reader wire;
    struct bytes untaken; /* the payload of the last message */
    struct replay *replay;
    uint64_t database_serials;
    int64_t heard_ms, told_ms;

    /* Positions in the giver's log, and where this server's ended at those. */
    struct taken {
        uint64_t theirs, ours;
    } latest, awaited;
    uint64_t acknowledged;

    bool purges;
    struct slice purge;
};

void taker_start(struct server *server, const struct endpoint *giver, const struct key_filter *filter,
                 uint64_t attempt);

/* Nothing more is applied from then on. What has come stays, as strays. */
void taker_stop(struct server *server);

/* Has the strays removed in the background, unless they are arriving. */
void taker_purge(struct server *server);

/* Stops both, as when the server ceases to be a primary. */
void taker_abandon(struct server *server);

/* Between groups. Returns the microseconds until more is due. */
int64_t taker_advance(struct server *server, int64_t budget_us);
