#include "probe.h"

#include "base/digest.h"
#include "base/varint.h"
#include "fuzz.h"
#include "simulation/workload.h"
#include "store/change.h"
#include "store/family.h"
#include "store/hash.h"
#include "store/list.h"
#include "store/scan.h"
#include "store/set.h"
#include "store/zset.h"
#include "table/depot.h"
#include "table/ordinal.h"

enum {
    /* Of each database, spread over all. */
    PROBED_KEYS = 6
};

static const char *const KEY_PROBES[] = {
    [TYPE_STRING] = "GET ?\n BITCOUNT ?\n PFCOUNT ?\n INCRBY ? 70000\n DECRBY ? 5000000000\n",
    [TYPE_HASH] = "HGETALL ?\n HRANDFIELD ? 2\n HSCAN ? 0\n HINCRBY ? likes 70000\n HSET ? new 1\n"
                  "HPEXPIRE ? 5 FIELDS 1 new\n HDEL ? likes\n",
    [TYPE_LIST] = "LRANGE ? 0 -1\n LPOS ? 7\n RPUSH ? 7 -9000000\n LSET ? 1 text\n LINSERT ? BEFORE 7 8\n"
                  "LREM ? 0 7\n LPOP ?\n LTRIM ? 1 -2\n",
    [TYPE_SET] = "SMEMBERS ?\n SRANDMEMBER ? 3\n SRANDMEMBER ?\n SINTERCARD 2 ? ?\n SADD ? 7 -9000000 text\n"
                 "SREM ? 1 2 7\n SPOP ?\n",
    [TYPE_ZSET] = "ZRANGE ? 0 -1 WITHSCORES\n ZRANDMEMBER ?\n ZCOUNT ? 1 9\n ZADD ? 1 7 2.5 text\n"
                  "ZINCRBY ? 9 1\n ZRANK ? 7\n ZPOPMIN ?\n ZREMRANGEBYRANK ? 1 2\n",
    [TYPE_STREAM] =
        "XINFO STREAM ? FULL\n XREVRANGE ? + -\n XADD ? * a 1\n XREADGROUP GROUP g c STREAMS ? >\n"
        "XREADGROUP GROUP g c STREAMS ? 0\n XAUTOCLAIM ? g d 0 0\n XINFO GROUPS ?\n"
        "XINFO CONSUMERS ? g\n XTRIM ? MAXLEN 2\n",
};

static const char ANY_KEY_PROBE[] = "DUMP ?\n MEMORY USAGE ?\n PTTL ?\n COPY ? ?0\n PEXPIRE ? 100000\n";

static const char TABLE_PROBE[] = "TABLE INFO ?\n TABLE QUERY ? DESC LIMIT 0 70 FETCH ?\n"
                                  "TABLE QUERY ? WHERE value > 1 SUM value MAX value\n TABLE TOP ? likes 3\n"
                                  "TABLE INDEX ? ADD value\n TABLE TOP ? value 3\n";

/* With those whose time is up. */
static struct key_list list_keys(struct store *store, unsigned database)
{
    struct key_list keys = {0};
    struct census *census = census_start(store, database);
    while (census_step(store, census, &(struct scan_filter){0}, &keys) && keys.status == STATUS_OK)
        ;
    census_end(store, census);
    return keys;
}

static uint64_t digest_database(struct store *store, unsigned database)
{
    struct key_list keys = list_keys(store, database);
    uint64_t sum = 0;
    for (const char *at = keys.names.data; keys.count > 0; keys.count--) {
        struct key key;
        store_resolve(store, database, prefixed_read(&at), &key);
        enum value_type type = key_peek(store, &key);
        ASSERT(type != TYPE_NONE || store->depot->faulted);
        if (type != TYPE_NONE)
            sum += digest_plain(key.name, workload_digest_key(&key));
    }
    buffer_free(&keys.names);
    return sum + database_size(store->databases[database]);
}

uint64_t probe_digest(struct rig *rig)
{
    struct store *store = rig->store;
    int64_t now_ms = store->now_ms;
    store->now_ms = 1;
    uint64_t digest = 0;
    for (unsigned i = 0; i < store->database_count; i++)
        digest = 31 * digest + digest_database(store, i);
    VECTOR_FOR_EACH (library, &store->libraries.all)
        digest = digest_plain(library->code, digest);
    store->now_ms = now_ms;
    return digest;
}

static void compare_with_copy(struct rig *rig, struct bytes snapshot, size_t log_start)
{
    struct bytes log = buffer_bytes(&rig->log.records.output);
    struct rig *copy = rig_create();
    ASSERT(rig_replay(copy, snapshot, true));
    ASSERT(rig_replay(copy, bytes_slice(log, log_start, log.length), false));
    ASSERT(probe_digest(copy) == probe_digest(rig) || rig->store->depot->counts.read_errors > 0);
    rig_free(copy);
}

void probe_snapshot(struct rig *rig)
{
    if (!rig->snapshot.now_ms)
        rig_start_snapshot(rig);
    rig_finish_snapshot(rig);
    compare_with_copy(rig, buffer_bytes(&rig->snapshot.output), rig->snapshot_start);
}

static void check_index(const struct family *family, struct bytes column)
{
    const struct index *index = family_index(family, column);
    struct key_list keys = list_keys(family->store, family->database->index);
    uint64_t entries = 0;
    for (const char *at = keys.names.data; index && keys.count > 0; keys.count--) {
        struct key key;
        int64_t value;
        store_resolve(family->store, family->database->index, prefixed_read(&at), &key);
        key_peek(family->store, &key);
        if (key.table != family->table || !member_get_integer(&key, column, &value))
            continue;
        index_entry entry = index_entry_of(value, ordinal_of_id(key.id));
        ASSERT(index_read(index, (struct index_range){entry, entry}, false, &entry, 1) == 1);
        entries++;
    }
    ASSERT(!index || index->entries == entries);
    buffer_free(&keys.names);
}

void probe_indexes(struct rig *rig)
{
    struct store *store = rig->store;
    int64_t now_ms = store->now_ms;
    store->now_ms = 1;
    for (unsigned i = 0; i < store->database_count; i++) {
        VECTOR_FOR_EACH (table, &store->databases[i]->catalog.tables) {
            for (uint64_t rest = (*table)->indexed_columns; rest; rest &= rest - 1) {
                struct family family = family_of_table(store, store->databases[i], *table);
                check_index(&family, family_column_name(*table, bits_lowest(rest)));
            }
        }
    }
    store->now_ms = now_ms;
}

void probe_log(struct rig *rig)
{
    compare_with_copy(rig, BYTES(""), 0);
}

static bool is_emptied(const struct key *key)
{
    return key->type == TYPE_HASH   ? store_hash_length(key) == 0
           : key->type == TYPE_LIST ? store_list_length(key) == 0
           : key->type == TYPE_SET  ? store_set_length(key) == 0
                                    : key->type == TYPE_ZSET && zset_length(store_zset(key)) == 0;
}

/* Replay trusts that a collection which a record empties is deleted by a later one. This stands in for that.
 */
static void delete_emptied(struct store *store, unsigned database)
{
    struct key_list keys = list_keys(store, database);
    for (const char *at = keys.names.data; keys.count > 0; keys.count--) {
        struct key key;
        store_resolve(store, database, prefixed_read(&at), &key);
        if (key_peek(store, &key) != TYPE_NONE && is_emptied(&key))
            store_delete(store, &key);
    }
    buffer_free(&keys.names);
}

static void probe_database(struct rig *rig, unsigned database)
{
    struct store *store = rig->store;
    rig->clients[rig->speaker]->database = database;
    int64_t now_ms = store->now_ms;
    store->now_ms = 1;
    delete_emptied(store, database);
    store->now_ms = now_ms;
    struct key_list keys = list_keys(store, database);
    const char *at = keys.names.data;
    for (size_t i = 0; i < keys.count; i++) {
        struct key key;
        store_resolve(store, database, prefixed_read(&at), &key);
        enum value_type type = i % (keys.count / PROBED_KEYS + 1) == 0 ? key_peek(store, &key) : TYPE_NONE;
        if (type == TYPE_NONE)
            continue;
        rig_run(rig, bytes_of(ANY_KEY_PROBE), key.name);
        rig_run(rig, bytes_of(KEY_PROBES[type]), key.name);
        if (i % 2)
            rig_run(rig, BYTES("DEL ?"), key.name);
    }
    if (keys.count > 0)
        rig_run(rig, BYTES("RANDOMKEY\n SCAN 0"), BYTES(""));
    buffer_free(&keys.names);

    const struct catalog *catalog = &store->databases[database]->catalog;
    for (size_t i = 0; i < MIN(catalog->tables.count, PROBED_KEYS); i++) {
        char room[PATTERN_MAX_LENGTH];
        rig_run(rig, bytes_of(TABLE_PROBE), pattern_text(&catalog->tables.items[i]->pattern, room));
    }
}

void probe_use(struct rig *rig)
{
    for (unsigned i = 0; i < rig->store->database_count; i++)
        probe_database(rig, i);
    bool is_cold = rig->store->depot->shelves.first;
    rig_run(rig, is_cold ? BYTES("@sleep 200000\n @spill") : BYTES("@sleep 2000"), BYTES(""));
}
