/* Shards by the remainder of the id, for sites that route in the client: `shard-modulo`, and SHARD, by which
 * the tool splits one.
 *
 * A split is a move of one slot, after doubling the modulus. It is committed by the giver's log, which then
 * has a share with the split's token. The taker has logged the same token with its strays, and is told to own
 * them only once the tool has seen both. */
#include "base/clock.h"
#include "server/clients.h"
#include "table/shelf.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

enum {
    /* A hand-over is given up once its command has not been run again for this long. */
    ABANDONED_US = 1000 * 1000
};

static struct key_filter one_remainder(unsigned modulus, unsigned remainder)
{
    struct key_filter filter = {modulus};
    slot_set_add(&filter.slots, remainder, remainder);
    return filter;
}

static bool read_remainder(struct bytes modulus_text, struct bytes remainder_text, struct key_filter *filter)
{
    uint64_t modulus, remainder;
    if (!digits_to_u64(modulus_text, &modulus) || !digits_to_u64(remainder_text, &remainder) ||
        modulus > SLOT_COUNT || remainder >= modulus)
        return false;
    *filter = one_remainder((unsigned)modulus, (unsigned)remainder);
    return true;
}

/* Its modulus is 0 if the setting is empty. */
static bool read_setting(const struct settings *settings, struct key_filter *wanted)
{
    const char *text = settings->shard_modulo, *space = strchr(text, ' ');
    wanted->modulus = 0;
    return !text[0] || (space && read_remainder((struct bytes){text, (size_t)(space - text)},
                                                bytes_of(space + 1), wanted));
}

bool modulo_check_setting(const struct server *server, bool changes, struct failure *failure)
{
    if (!read_setting(&server->instance.settings, &(struct key_filter){0}))
        return failure_set(failure,
                           "shard-modulo takes a number of shards up to %d, and a remainder below that",
                           SLOT_COUNT);
    const struct share *share = &server->instance.store->share;
    bool is_free = !server->instance.routes.clustered && server->follower.phase == FOLLOWER_OFF &&
                   !server->instance.loading && (!share->is_set || share->modulus != BY_CHECKSUM) &&
                   server->taker.phase <= TAKER_FAILED;
    return !changes || is_free ||
           failure_set(failure,
                       "only a primary that is in no cluster, and is taking no keys, can change its part");
}

bool share_covers(const struct share *share, const struct key_filter *filter)
{
    if (!share->is_set || filter->modulus == BY_CHECKSUM || share->modulus == BY_CHECKSUM)
        return share->is_set
                   ? share->modulus == filter->modulus && slot_set_includes(&share->owned, &filter->slots)
                   : filter->modulus != BY_CHECKSUM;
    unsigned remainder = slot_set_first(&filter->slots);
    return slot_set_count(&filter->slots) == 1 && filter->modulus % share->modulus == 0 &&
           slot_set_has(&share->owned, remainder % share->modulus);
}

/* The data may have been split since the setting was written, and never the other way round. */
bool modulo_check_data(const struct server *server, struct failure *failure)
{
    const struct share *share = &server->instance.store->share;
    struct key_filter wanted;
    if (!share->is_set || !read_setting(&server->instance.settings, &wanted) || !wanted.modulus)
        return true;
    if (share->modulus == BY_CHECKSUM)
        return failure_set(failure,
                           "this data belongs to the shard %s of a cluster, so shard-modulo does not apply",
                           share->name);
    unsigned remainder = slot_set_first(slot_set_count(&share->owned) ? &share->owned : &share->strays);
    return (share->modulus % wanted.modulus == 0 &&
            remainder % wanted.modulus == slot_set_first(&wanted.slots)) ||
           failure_set(
               failure,
               "this data is that of shard-modulo %u %u. To change that, start with it and use CONFIG SET",
               share->modulus, remainder);
}

/* Whatever else the server holds becomes strays. */
static enum status own_only(struct server *server, const struct key_filter *kept, uint64_t token)
{
    struct store *store = server->instance.store;
    struct share share = {.modulus = kept->modulus, .owned = kept->slots, .version = token};
    if (replication_offer(server).has_keys) {
        slot_set_add(&share.strays, 0, kept->modulus - 1);
        slot_set_subtract(&share.strays, &share.owned);
    }
    TRY(store_set_share(store, &share));
    replicas_end_slices(&server->replicas);
    sharding_reroute(server);
    return STATUS_OK;
}

static void show_share(struct server *server)
{
    struct settings *settings = &server->instance.settings;
    const struct share *share = &server->instance.store->share;
    unsigned remainder = slot_set_first(&share->owned);
    char text[32];
    snprintf(text, sizeof text, "%u %u", share->modulus, remainder);
    server->modulo.is_shown = share->modulus == BY_CHECKSUM ? share->is_set : remainder < SLOT_COUNT;
    if (share->modulus == BY_CHECKSUM || remainder == SLOT_COUNT || strcmp(text, settings->shard_modulo) == 0)
        return;
    memory_free(settings->shard_modulo);
    settings->shard_modulo = bytes_duplicate(bytes_of(text));
    config_saver_note(server, "shard-modulo");
    notice(NOTICE_NORMAL, "This server now has shard-modulo %s", text);
}

static void take_setting(struct server *server)
{
    struct key_filter wanted;
    if (!read_setting(&server->instance.settings, &wanted) || !wanted.modulus)
        wanted = one_remainder(1, 0);
    if (own_only(server, &wanted, 0) == STATUS_OK)
        server->modulo.overrides = false;
}

static void hand_over(struct server *server)
{
    struct modulo *modulo = &server->modulo;
    const struct replica *taker = replicas_find_taker(&server->replicas, modulo->handing_over);
    bool goes_on =
        taker && !server->instance.store->following && clock_steady_us() - modulo->asked_us < ABANDONED_US;
    if (goes_on && !handover_advance(server, taker, taker->keys))
        return;
    if (goes_on) {
        unsigned modulus = taker->keys->modulus;
        struct key_filter kept =
            one_remainder(modulus, (slot_set_first(&taker->keys->slots) + modulus / 2) % modulus);
        if (own_only(server, &kept, modulo->handing_over) == STATUS_NOT_YET)
            return;
        log_request_sync(&server->keeper.log);
    }
    modulo->handing_over = 0;
    handover_end(server);
    clients_retry(&server->instance);
}

void modulo_advance(struct server *server)
{
    struct modulo *modulo = &server->modulo;
    struct instance *instance = &server->instance;
    const struct share *share = &instance->store->share;
    if (instance->loading)
        return;
    if (modulo->handing_over)
        hand_over(server);
    bool is_wanted = modulo->overrides || (!share->is_set && instance->settings.shard_modulo[0]);
    if (is_wanted && !instance->store->following)
        take_setting(server);
    if (!modulo->overrides &&
        (server->routed_version != share->version || server->reroutes || !modulo->is_shown))
        show_share(server);
    instance_set_concern(instance, CONCERN_ROUTES,
                         instance->routes.is_fenced || share->has_strays || share->modulus > 1);
}

static void reply_slots(struct reply *reply, const char *name, const struct slot_set *slots)
{
    struct buffer text = {0};
    slot_set_write(slots, &text);
    reply_named_text(reply, name, text.data);
    buffer_free(&text);
}

/* Five pairs, by which the tool tells whether a move would fit. */
static void reply_sizes(struct reply *reply, const struct server *server)
{
    const struct store *store = server->instance.store;
    uint64_t keys = 0, hot_bytes = 0, cold_bytes = 0;
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        keys += database_size(store->databases[i]);
        for (size_t j = 0; j < catalog->tables.count; j++)
            hot_bytes += table_bytes(catalog->tables.items[j]);
    }
    for (struct link *link = store->depot->shelves.first; link; link = link->next)
        cold_bytes += LINK_OWNER(link, struct shelf, link)->disk_bytes;
    uint64_t bytes = dump_total_bytes();
    struct statvfs disk = {0};
    fstatvfs(server->keeper.folder, &disk);
    reply_named_integer(reply, "keys", (int64_t)keys);
    reply_named_integer(reply, "bytes", (int64_t)(bytes + cold_bytes));
    reply_named_integer(reply, "fixed_bytes", (int64_t)(bytes - MIN(hot_bytes, bytes)));
    /* Its own rows can make way. */
    reply_named_integer(reply, "memory_room",
                        MIN(capacity_room_bytes(&store->capacity), INT64_MAX / 2) + (int64_t)hot_bytes);
    reply_named_integer(reply, "disk_room", (int64_t)(disk.f_bavail * disk.f_frsize));
}

static enum status shard_info(struct call *call)
{
    static const char *const phases[] = {
        [TAKER_IDLE] = "no",           [TAKER_FAILED] = "failed",  [TAKER_CLEARS] = "clearing",
        [TAKER_GREETS] = "connecting", [TAKER_COPIES] = "copying", [TAKER_FOLLOWS] = "following"};
    const struct server *server = server_of(call);
    const struct share *share = &call->store->share;
    const struct taker *taker = &server->taker;
    struct reply *reply = call->reply;
    reply_map(reply, 17);
    reply_sizes(reply, server);
    reply_named_text(reply, "name", share->name);
    reply_named_integer(reply, "cluster_id", (int64_t)share->cluster_id);
    reply_named_integer(reply, "modulus", share->modulus);
    reply_slots(reply, "owned", &share->owned);
    reply_slots(reply, "strays", &share->strays);
    reply_named_integer(reply, "term", (int64_t)share->term);
    reply_named_integer(reply, "version", (int64_t)share->version);
    reply_named_text(reply, "taking", phases[taker->phase]);
    reply_named_integer(reply, "taken_permille", (int64_t)taker->permille);
    reply_named_text(reply, "trouble", taker->trouble.message);
    reply_named_integer(reply, "purging", taker->purges);
    return reply_named_integer(reply, "last_pause_us", server->handover.last_pause_us);
}

static enum status check_splits(struct call *call, uint64_t *token)
{
    int64_t given = 0;
    if (call->instance->routes.clustered)
        return reply_error(call->reply, "ERR in a cluster, slots are moved by `suanpan cluster`");
    if (call->store->share.is_set && call->store->share.modulus == BY_CHECKSUM)
        return reply_error(call->reply, "ERR this data belongs to a cluster");
    if (call->store->following)
        return STATUS_READ_ONLY;
    if (token) {
        TRY(call_integer_between(call, 2, 1, INT64_MAX, &given));
        *token = (uint64_t)given;
    }
    return STATUS_OK;
}

static enum status shard_take(struct call *call)
{
    struct server *server = server_of(call);
    const struct share *share = &call->store->share;
    struct endpoint giver;
    struct key_filter filter;
    uint64_t token = 0;
    TRY(check_splits(call, &token));
    if (!endpoint_read(call->args[3], call->args[4], &giver) ||
        !read_remainder(call->args[5], call->args[6], &filter) || filter.modulus % 2 != 0)
        return STATUS_SYNTAX;
    bool holds_keys = replication_offer(server).has_keys;
    if (holds_keys && (!share->is_set || slot_set_count(&share->owned) > 0))
        return reply_error(call->reply, "ERR this server is not empty");

    /* From here on it refuses every key. */
    struct share waiting = {.modulus = share->has_strays ? share->modulus : filter.modulus,
                            .strays = share->strays};
    TRY(store_set_share(call->store, &waiting));
    server->modulo.is_shown = false;
    taker_start(server, &giver, &filter, token);
    modulo_advance(server);
    return reply_ok(call->reply);
}

/* Whether the share will outlast this server. */
static enum status await_safety(struct call *call)
{
    struct server *server = server_of(call);
    struct client *client = call->client;
    struct log *log = &server->keeper.log;
    if (!client->awaited_position)
        client->awaited_position = log_end(log);
    log->sync_wanted = MAX(log->sync_wanted, client->awaited_position);
    if (MIN(log->synced, log->settled) < client->awaited_position ||
        !replicas_all_hold(&server->replicas, client->awaited_position))
        return STATUS_NOT_YET;
    client->awaited_position = 0;
    return reply_ok(call->reply);
}

static enum status shard_handover(struct call *call)
{
    struct server *server = server_of(call);
    const struct share *share = &call->store->share;
    uint64_t token = 0;
    TRY(check_splits(call, &token));
    if (share->is_set && share->version == token)
        return await_safety(call);
    const struct replica *taker = replicas_find_taker(&server->replicas, token);
    if (!taker || taker->keys->modulus != 2 * MAX(share->modulus, 1))
        return reply_error(call->reply, "ERR no server is taking half of these keys under that token");
    if (server->modulo.handing_over && server->modulo.handing_over != token)
        return reply_error(call->reply, "ERR another hand-over is under way");
    server->modulo.handing_over = token;
    server->modulo.asked_us = clock_steady_us();
    return STATUS_NOT_YET;
}

static enum status shard_adopt(struct call *call)
{
    struct server *server = server_of(call);
    struct share share = call->store->share;
    uint64_t token = 0;
    TRY(check_splits(call, &token));
    if (!share.is_set || share.version != token)
        return reply_error(call->reply, "ERR this server has taken no keys under that token");
    if (slot_set_count(&share.owned) == 0) {
        taker_abandon(server);
        share_assign(&share, &call->store->share.strays);
        TRY(store_set_share(call->store, &share));
        server->taker.trouble.message[0] = '\0';
        modulo_advance(server);
    }
    return await_safety(call);
}

static enum status shard_purge(struct call *call)
{
    TRY(check_splits(call, NULL));
    if (call->store->share.is_set && slot_set_count(&call->store->share.owned) == 0)
        return reply_error(call->reply,
                           "ERR this server is in the middle of a split, which `suanpan split` finishes");
    taker_purge(server_of(call));
    return call->store->share.has_strays ? STATUS_NOT_YET : reply_ok(call->reply);
}

enum {
    SPLITS = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_MULTI
};

static const struct command SUBCOMMANDS[] = {
    {"info", shard_info, 2, COMMAND_STALE, NO_KEYS, "",
     "Tells which keys this server holds, and which it is taking."},
    {"take", shard_take, 7, SPLITS, NO_KEYS, "token host port modulus remainder",
     "Has this empty server copy and follow those keys of that one."},
    {"handover", shard_handover, 3, SPLITS, NO_KEYS, "token",
     "Gives up the keys that are being taken under the token."},
    {"adopt", shard_adopt, 3, SPLITS, NO_KEYS, "token",
     "Starts serving the keys that have been handed over."},
    {"purge", shard_purge, 2, SPLITS, NO_KEYS, "", "Removes the keys that are not this server's."},
    {0},
};

static const struct command COMMANDS[] = {
    {"shard", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages this server's part of a larger data set.",
     SUBCOMMANDS},
    {0},
};

const struct command_family shard_commands = {"cluster", NULL, COMMANDS};
