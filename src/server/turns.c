#include "server/turns.h"

#include "base/clock.h"
#include "server/info.h"
#include "server/server.h"

static void note_wait(struct turns *turns, bool waits)
{
    if (waits && !turns->waits)
        notice(NOTICE_NORMAL, "The snapshot waits for its turn, after process %" PRId64,
               turns->snapshot.awaited_process_id);
    if (!waits && turns->waits) {
        turns->waits_ended++;
        turns->waited_ms += (uint64_t)(clock_steady_ms() - turns->snapshot.place.asked_ms);
    }
    turns->waits = waits;
}

void turns_advance(struct server *server)
{
    struct turns *turns = &server->turns;
    struct keeper *keeper = &server->keeper;
    const struct settings *settings = &server->instance.settings;
    keeper->takes_turns = settings->turn_file[0];
    /* One that is spread out to meet a deadline is light, and would keep its turn for hours. */
    bool is_heavy = keeper_is_saving(keeper) &&
                    (keeper->haste != HASTE_GENTLE || settings->snapshot_deadline.kind == DEADLINE_UNSET);
    if (turns->snapshot.place.asked_ms && (!is_heavy || turns->snapshot_attempt != keeper->attempts)) {
        note_wait(turns, false);
        turn_leave(&turns->snapshot);
    }
    turns->snapshot_attempt = keeper->attempts;
    /* The cluster's turn comes first, so that no machine's is held while waiting for it. */
    bool may_ask = member_take_turn(server, is_heavy) || !keeper_awaits_turn(keeper);
    if (is_heavy)
        note_wait(turns, !may_ask || !turn_take(&turns->snapshot, settings, !keeper_awaits_turn(keeper)));
    if (!turns->waits)
        keeper_give_turn(keeper);
}

void turns_add_info(const struct turns *turns, struct buffer *text)
{
    add_number(text, "snapshot_awaits_turn", turns->waits);
    add_number(text, "snapshot_awaited_process_id", turns->waits ? turns->snapshot.awaited_process_id : 0);
    add_count(text, "total_turn_waits", turns->waits_ended);
    add_count(text, "total_turn_wait_ms", turns->waited_ms);
}
