#include "server/handover.h"

#include "base/clock.h"
#include "server/clients.h"

enum {
    FIRST_PATIENCE_US = 25 * 1000,
    MOST_DOUBLINGS = 6,
    /* After this, commands get an error rather than wait. */
    OVERDUE_US = 2 * 1000 * 1000,
};

static void lift_fence(struct server *server)
{
    struct routes *routes = &server->instance.routes;
    if (routes->is_fenced)
        clients_retry(&server->instance);
    routes->is_fenced = routes->is_overdue = false;
}

static void await_log_end(struct server *server, int phase, int64_t now_us)
{
    server->handover.phase = phase;
    server->handover.position = log_end(&server->keeper.log);
    server->handover.since_us = now_us;
}

bool handover_advance(struct server *server, const struct replica *other, const struct key_filter *keys)
{
    struct handover *handover = &server->handover;
    struct routes *routes = &server->instance.routes;
    int64_t now_us = clock_steady_us();
    bool answered = other->acknowledged >= handover->position;
    bool late = now_us - handover->since_us > FIRST_PATIENCE_US << MIN(handover->misses, MOST_DOUBLINGS);
    if (handover->phase == HANDOVER_IDLE && other->acknowledged > 0) {
        await_log_end(server, HANDOVER_PROBES, now_us);
    } else if (handover->phase == HANDOVER_PROBES && answered && !late) {
        routes->is_fenced = true;
        routes->fenced = *keys;
        handover->fenced_us = now_us;
        await_log_end(server, HANDOVER_DRAINS, now_us);
    } else if (handover->phase == HANDOVER_DRAINS && answered) {
        handover->phase = HANDOVER_DRAINED;
    } else if ((handover->phase == HANDOVER_PROBES && answered) ||
               (handover->phase == HANDOVER_DRAINS && late)) {
        handover->misses++;
        lift_fence(server);
        await_log_end(server, HANDOVER_PROBES, now_us);
    }
    return handover->phase == HANDOVER_DRAINED;
}

void handover_hold(struct server *server)
{
    server->instance.routes.is_overdue = clock_steady_us() - server->handover.fenced_us > OVERDUE_US;
}

void handover_end(struct server *server)
{
    struct handover *handover = &server->handover;
    bool was_drained = handover->phase == HANDOVER_DRAINED;
    *handover = (struct handover){.last_pause_us = was_drained ? clock_steady_us() - handover->fenced_us
                                                               : handover->last_pause_us};
    lift_fence(server);
}
