#include "server/taker.h"

#include "base/clock.h"
#include "server/server.h"
#include "store/eviction.h"
#include "store/upkeep.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    IDLE_US = 100 * 1000,
    WAIT_US = 200,
    KEEPALIVE_MS = 500,
    /* So that the sync at the hand-over has little left to do. */
    UNSYNCED_BYTES = 8 * 1024 * 1024,
};

void taker_stop(struct server *server)
{
    struct taker *taker = &server->taker;
    outbound_close(server, &taker->link);
    wire_reader_clear(&taker->wire);
    if (taker->replay)
        replay_free(taker->replay);
    memory_free(taker->replay);
    taker->replay = NULL;
    taker->untaken.length = 0;
    taker->phase = TAKER_IDLE;
}

static void PRINTF_LIKE(2) give_up(struct server *server, const char *format, ...)
{
    struct taker *taker = &server->taker;
    struct failure trouble;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trouble.message, sizeof trouble.message, format, arguments);
    va_end(arguments);
    /* A giver also hangs up when it has committed the move, which the map then tells. */
    bool may_be_done = taker->phase == TAKER_FOLLOWS;
    server->instance.routes.wants_round |= may_be_done;
    if (strcmp(trouble.message, taker->trouble.message) != 0)
        notice(may_be_done ? NOTICE_VERBOSE : NOTICE_WARNING,
               "Taking keys from %s:%" PRId64 " has stopped: %s", taker->giver.host, taker->giver.port,
               trouble.message);
    taker->trouble = trouble;
    taker_stop(server);
    taker->phase = TAKER_FAILED;
}

void taker_start(struct server *server, const struct endpoint *giver, const struct key_filter *filter,
                 uint64_t attempt)
{
    struct taker *taker = &server->taker;
    taker_stop(server);
    taker->phase = TAKER_CLEARS;
    taker->giver = *giver;
    taker->filter = *filter;
    taker->attempt = attempt;
    taker->permille = taker->acknowledged = 0;
    taker->latest = taker->awaited = (struct taken){0};
    server->keeper.replicates = true;
}

static void stop_purging(struct server *server)
{
    if (server->taker.purges)
        slice_stop(&server->taker.purge, server->instance.store);
    server->taker.purges = false;
}

void taker_purge(struct server *server)
{
    struct taker *taker = &server->taker;
    struct store *store = server->instance.store;
    if (taker->purges || taker->phase > TAKER_CLEARS || !store->share.has_strays)
        return;
    taker->purges = true;
    taker->database_serials = store->database_serials;
    slice_start(&taker->purge, store, &(struct key_filter){store->share.modulus, store->share.strays});
}

void taker_abandon(struct server *server)
{
    taker_stop(server);
    stop_purging(server);
}

static int64_t purge(struct server *server, int64_t end_us)
{
    struct taker *taker = &server->taker;
    struct store *store = server->instance.store;
    const struct key_filter *filter = &taker->purge.filter;
    /* Slots may have become this server's since it began. */
    if (filter->modulus != store->share.modulus || !slot_set_includes(&store->share.strays, &filter->slots) ||
        taker->database_serials != store->database_serials) {
        stop_purging(server);
        taker_purge(server);
        return 0;
    }
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !taker->purge.is_done && clock_steady_us() < end_us)
        status = slice_purge_some(&taker->purge, store);
    if (status == STATUS_OK && taker->purge.is_done) {
        struct share share = store->share;
        slot_set_subtract(&share.strays, &filter->slots);
        status = store_set_share(store, &share);
    }
    if (status == STATUS_OK && taker->purge.is_done) {
        notice(NOTICE_NORMAL, "The keys of %u slots that are not this server's are purged",
               slot_set_count(&filter->slots));
        stop_purging(server);
        upkeep_compact(store);
        server->instance.routes.wants_round = true;
    }
    return status == STATUS_OK ? 0 : status == STATUS_NOT_YET ? WAIT_US : IDLE_US;
}

static void greet(struct server *server)
{
    struct taker *taker = &server->taker;
    struct store *store = server->instance.store;
    taker_purge(server);
    if (taker->purges || server->keeper.log.mode != LOG_ON)
        return;
    struct share share = store->share;
    share.modulus = taker->filter.modulus;
    share.strays = taker->filter.slots;
    share.version = share.modulus == BY_CHECKSUM ? share.version : taker->attempt;
    if (store_set_share(store, &share) != STATUS_OK)
        return;

    char room[2][INTEGER_TEXT_SIZE];
    struct buffer slots = {0};
    slot_set_write(&share.strays, &slots);
    struct bytes arguments[] = {BYTES("REPLICATE"), BYTES("SLICE"), i64_to_bytes(room[0], share.modulus),
                                buffer_bytes(&slots), i64_to_bytes(room[1], (int64_t)taker->attempt)};
    taker->replies_due = outbound_open(server, &taker->link, &taker->giver) + 1;
    outbound_ask(server, &taker->link, arguments, COUNT_OF(arguments));
    buffer_free(&slots);
    taker->replay = memory_allocate_zeroed(sizeof *taker->replay);
    taker->replay->store = store;
    taker->database_serials = store->database_serials;
    taker->heard_ms = clock_steady_ms();
    taker->phase = TAKER_GREETS;
    notice(NOTICE_NORMAL, "Taking the keys of %u slots from %s:%" PRId64, slot_set_count(&share.strays),
           taker->giver.host, taker->giver.port);
}

/* Returns how long to wait. */
static int64_t receive(struct server *server)
{
    struct taker *taker = &server->taker;
    size_t count = outbound_receive(&taker->link, wire_room(&taker->wire, WIRE_PART_SIZE), WIRE_PART_SIZE);
    taker->wire.input.length += count;
    if (count > 0)
        taker->heard_ms = clock_steady_ms();
    else if (outbound_trouble(&taker->link))
        give_up(server, "%s", outbound_trouble(&taker->link));
    else if ((clock_steady_ms() - taker->heard_ms) / 1000 >= server->instance.settings.repl_timeout)
        give_up(server, "it has been silent for repl-timeout");
    return count > 0 ? 0 : IDLE_US;
}

static int64_t take_reply(struct server *server)
{
    struct taker *taker = &server->taker;
    struct bytes line;
    if (!wire_take_line(&taker->wire, &line))
        return receive(server);
    if (line.length == 0 || line.data[0] != '+')
        give_up(server, "it answers: %.*s",
                BYTES_ARGS(bytes_slice(line, MIN(line.length, 1), MIN(line.length, 256))));
    else if (--taker->replies_due == 0)
        taker->phase = TAKER_COPIES;
    return 0;
}

static int64_t take_message(struct server *server)
{
    struct taker *taker = &server->taker;
    struct wire_message message;
    struct failure failure;
    enum wire_outcome outcome = wire_read(&taker->wire, &message, &failure);
    if (outcome == WIRE_INCOMPLETE)
        return receive(server);
    if (outcome == WIRE_DAMAGED)
        give_up(server, "%s", failure.message);
    else if (message.kind == WIRE_SLICE && message.payload.length >= sizeof(struct wire_slice))
        taker->untaken = message.payload;
    else if (message.kind == WIRE_FAULT)
        give_up(server, "%.*s", BYTES_ARGS(message.payload));
    else if (message.kind != WIRE_BEAT)
        give_up(server, "the stream has a message out of place");
    return 0;
}

static int64_t take_records(struct server *server)
{
    struct taker *taker = &server->taker;
    struct store *store = server->instance.store;
    struct wire_slice head;
    memcpy(&head, taker->untaken.data, sizeof head);
    struct bytes records = bytes_slice(taker->untaken, sizeof head, taker->untaken.length);
    enum status status = capacity_is_exceeded(&store->capacity) ? eviction_make_room(store) : STATUS_OK;
    status = status == STATUS_OK ? log_admit(store->log, records.length) : status;
    if (status == STATUS_NOT_YET)
        return WAIT_US;

    struct failure failure;
    if (status != STATUS_OK) {
        give_up(server, "%s", status_message(status));
    } else if (records.length > 0 && !slice_take(taker->replay, records, &failure)) {
        give_up(server, "%s", failure.message);
    } else {
        uint64_t ours = records.length > 0 || !taker->latest.ours ? log_end(store->log) : taker->latest.ours;
        taker->latest = (struct taken){head.position, ours};
        taker->permille = head.permille;
        taker->phase = head.position ? TAKER_FOLLOWS : TAKER_COPIES;
        taker->trouble.message[0] = '\0';
        taker->untaken.length = 0;
    }
    return 0;
}

static bool is_safe(struct server *server, uint64_t position)
{
    struct log *log = &server->keeper.log;
    if (log->synced < position)
        log->sync_wanted = MAX(log->sync_wanted, position);
    return log->synced >= position && log->settled >= position && !server->keeper.needs_snapshot &&
           replicas_all_hold(&server->replicas, position);
}

static void acknowledge(struct server *server)
{
    struct taker *taker = &server->taker;
    struct log *log = &server->keeper.log;
    int64_t now_ms = clock_steady_ms();
    if (log->sync_wanted <= log->synced && log_end(log) - log->synced >= UNSYNCED_BYTES)
        log_request_sync(log);

    struct taken safe = {0};
    while (taker->latest.theirs > taker->acknowledged) {
        if (taker->awaited.theirs <= taker->acknowledged)
            taker->awaited = taker->latest;
        if (!is_safe(server, taker->awaited.ours))
            break;
        safe = taker->awaited;
        taker->acknowledged = safe.theirs;
    }
    if (!safe.theirs && now_ms - taker->told_ms < KEEPALIVE_MS)
        return;
    char room[2][INTEGER_TEXT_SIZE];
    struct bytes arguments[] = {BYTES("REPLCONF"), BYTES("ACK"), i64_to_bytes(room[0], (int64_t)safe.theirs),
                                BYTES("FACK"), i64_to_bytes(room[1], (int64_t)safe.ours)};
    outbound_ask(server, &taker->link, arguments, COUNT_OF(arguments));
    taker->told_ms = now_ms;
}

int64_t taker_advance(struct server *server, int64_t budget_us)
{
    struct taker *taker = &server->taker;
    int64_t end_us = clock_steady_us() + budget_us, pause_us = 0;
    if (taker->phase == TAKER_CLEARS)
        greet(server);
    if (taker->purges)
        return purge(server, end_us);
    if (taker->phase > TAKER_CLEARS && taker->database_serials != server->instance.store->database_serials)
        give_up(server, "there was a flush here meanwhile");

    while (taker->phase > TAKER_CLEARS && pause_us == 0 && clock_steady_us() < end_us)
        pause_us = taker->phase == TAKER_GREETS ? take_reply(server)
                   : taker->untaken.length > 0  ? take_records(server)
                                                : take_message(server);
    if (taker->phase >= TAKER_COPIES)
        acknowledge(server);
    return taker->phase > TAKER_CLEARS ? pause_us : taker->phase == TAKER_CLEARS ? WAIT_US : IDLE_US;
}
