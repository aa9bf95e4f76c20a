#include "workload.h"

#include "base/digest.h"
#include "base/random.h"
#include "base/score.h"
#include "store/change.h"
#include "store/field_expiry.h"
#include "store/hll.h"
#include "store/list.h"
#include "store/set.h"
#include "store/string.h"
#include "store/tables.h"
#include "store/zset.h"
#include "streams.h"

/* Families of keys, each with the type that its keys mostly have. The first two can share a grid. */
static const struct family {
    const char *pattern;
    enum value_type type;
} FAMILIES[] = {
    {"*.like", TYPE_STRING}, {"*.view", TYPE_STRING}, {"post:*", TYPE_HASH},   {"feed:*", TYPE_LIST},
    {"fans:*", TYPE_SET},    {"rank:*", TYPE_ZSET},   {"jobs:*", TYPE_STREAM},
};

enum {
    MAX_ITEMS = 4096
};

static uint64_t roll(struct workload *workload, uint64_t bound)
{
    return random_below(&workload->dice, bound);
}

/* Mostly one. */
static size_t roll_count(struct workload *workload)
{
    return roll(workload, 6) ? 1 : 1 + roll(workload, MIN(workload->scale, MAX_ITEMS / 2));
}

/* Neighbours from a range that is narrow if they are few, so that they meet those of other changes. They last
 * until the next call. */
static const struct bytes *roll_items(struct workload *workload, size_t count)
{
    static char rooms[MAX_ITEMS][48];
    static struct bytes items[MAX_ITEMS];
    bool text = roll(workload, 8) == 0;
    int64_t first = (int64_t)roll(workload, 2 + 2 * count);
    for (size_t i = 0; i < count; i++) {
        items[i] = i64_to_bytes(rooms[i], first + (int64_t)i);
        if (text) {
            memmove(rooms[i], items[i].data, items[i].length);
            memset(rooms[i] + items[i].length, 'x', 20);
            items[i] = (struct bytes){rooms[i], items[i].length + 20};
        }
    }
    return items;
}

static void expect_no_surprise(enum status status)
{
    ASSERT(status == STATUS_OK || status == STATUS_WRONG_TYPE || status == STATUS_NOT_INTEGER ||
           status == STATUS_FIELD_NOT_INTEGER);
}

static uint64_t digest_scalar(struct scalar scalar, uint64_t seed)
{
    char room[INTEGER_TEXT_SIZE];
    return digest_plain(scalar_bytes(scalar, room), seed);
}

static void change_string(struct workload *workload, struct key *key)
{
    struct store *store = workload->store;
    uint64_t choice = roll(workload, 10), offset = roll_count(workload) * 100 - 100;
    if (choice < 6)
        expect_no_surprise(
            store_add(store, key, (int64_t)roll(workload, 1U << roll(workload, 30)), &(int64_t){0}));
    else if (choice < 9)
        store_set(store, key, *roll_items(workload, 1), choice == 6 ? DEADLINE_KEEP : DEADLINE_NONE,
                  EVENT_SET);
    else
        expect_no_surprise(
            store_set_range(store, key, offset + 20, *roll_items(workload, 1), EVENT_SETRANGE, &(size_t){0}));
}

/* Mixes splices with writes at an offset, which they move. */
static void change_sketch(struct workload *workload, struct key *key)
{
    struct store *store = workload->store;
    size_t choice = roll(workload, 8), count = roll_count(workload);
    enum status status = choice == 0 ? store_set_range(store, key, roll(workload, 2) ? 6 : 20, BYTES("\x81"),
                                                       EVENT_SETRANGE, &(size_t){0})
                         : choice == 1
                             ? store_hll_count(store, key, true, &(uint64_t){0})
                             : store_hll_add(store, key, roll_items(workload, count), count, &(bool){0});
    if (status != STATUS_OK)
        store_delete(store, key);
}

static uint64_t digest_string(const struct key *key)
{
    return digest_scalar(store_string(key), 0);
}

static void change_hash(struct workload *workload, struct key *key)
{
    struct store *store = workload->store;
    size_t choice = roll(workload, 5), count = roll_count(workload);
    const struct bytes *items = roll_items(workload, 2 * count);
    int64_t deadline_ms = roll(workload, 4) ? store->now_ms + (1 << roll(workload, 20)) : DEADLINE_NONE;
    if (choice == 4 && store_find(store, key) == TYPE_HASH)
        store_set_field_deadlines(store, key, items, count, deadline_ms);
    else if (choice == 0)
        expect_no_surprise(store_hash_set(store, key, items, 2 * count, EVENT_HSET, &(size_t){0}));
    else if (choice == 1)
        expect_no_surprise(store_hash_delete(store, key, items, 2 * count, &(size_t){0}));
    else
        expect_no_surprise(store_hash_add(store, key, items[0], (int64_t)roll(workload, 99), &(int64_t){0}));
}

static uint64_t digest_hash(const struct key *key)
{
    uint64_t sum = 0;
    struct hash_pair fields[STORE_STEP_FIELDS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        for (size_t i = store_hash_next(key, &cursor, 32, fields); i-- > 0;) {
            char room[INTEGER_TEXT_SIZE];
            struct bytes field = scalar_bytes(fields[i].field, room);
            sum += digest_scalar(fields[i].value,
                                 digest_plain(field, (uint64_t)store_field_deadline_ms(key, field)));
        }
    }
    return sum;
}

static void change_list(struct workload *workload, struct key *key)
{
    struct store *store = workload->store;
    if (store_find_list(store, key) != STATUS_OK)
        return;
    uint64_t length = store_list_length(key), index = roll(workload, length), count = roll_count(workload);
    enum list_end end = (enum list_end)roll(workload, 2);
    const struct bytes *items = roll_items(workload, count);
    switch (length ? roll(workload, 9) : 8) {
    case 0:
        store_list_pop(store, key, end, MIN(count, length));
        break;
    case 1:
        store_list_trim(store, key, index / 4, length - index / 2);
        break;
    case 2:
        store_list_insert(store, key, index, items[0]);
        break;
    case 3:
        store_list_set(store, key, index, items[0]);
        break;
    case 4:
        store_list_remove(store, key, end, count, items[0]);
        break;
    default:
        store_list_push(store, key, end, items, count);
    }
}

static uint64_t digest_list(const struct key *key)
{
    uint64_t digest = 0, length = store_list_length(key);
    struct scalar members[STORE_STEP_MEMBERS];
    for (uint64_t first = 0; first < length; first += STORE_STEP_MEMBERS) {
        size_t count = MIN(length - first, STORE_STEP_MEMBERS);
        store_list_read(key, first, count, members);
        for (size_t i = 0; i < count; i++)
            digest = digest_scalar(members[i], digest);
    }
    return digest;
}

static void change_set(struct workload *workload, struct key *key)
{
    size_t count = roll_count(workload);
    const struct bytes *items = roll_items(workload, count);
    expect_no_surprise((roll(workload, 3) ? store_set_add : store_set_remove)(workload->store, key, items,
                                                                              count, &(size_t){0}));
}

static uint64_t digest_set(const struct key *key)
{
    uint64_t sum = 0;
    struct scalar members[SET_STEP_MEMBERS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        for (size_t i = store_set_next(key, &cursor, 32, members); i-- > 0;)
            sum += digest_scalar(members[i], 0);
    }
    return sum;
}

static void change_zset(struct workload *workload, struct key *key)
{
    struct store *store = workload->store;
    const struct entry *zset;
    if (store_find_zset(store, key, &zset) != STATUS_OK)
        return;
    size_t length = zset_length(zset), first = roll(workload, length), count = roll_count(workload);
    const struct bytes *members = roll_items(workload, count);
    static struct zset_item items[MAX_ITEMS];
    for (size_t i = 0; i < count; i++)
        items[i] = (struct zset_item){zset_member_of_text(members[i]), (double)roll(workload, 100) / 2};
    uint64_t choice = length ? roll(workload, 6) : 2;
    if (choice == 0)
        store_zset_delete_ranks(store, key, first, MIN(count, length - first), EVENT_ZREMRANGEBYRANK);
    else if (choice == 1)
        expect_no_surprise(store_zset_delete(store, key, members, count, &(size_t){0}));
    else
        expect_no_surprise(store_zset_add(store, key, items, count,
                                          choice == 3 && count == 1 ? ZADD_INCREMENT : 0,
                                          &(struct zadd_outcome){0}));
}

static void digest_zset_item(void *context, struct zset_item item)
{
    uint64_t *digest = context;
    *digest = digest_scalar(scalar_of_member(item.member), *digest + score_order(item.score));
}

static uint64_t digest_zset(const struct key *key)
{
    uint64_t digest = 0;
    zset_visit(store_zset(key), 0, zset_length(store_zset(key)), false, digest_zset_item, &digest);
    return digest;
}

static void change_stream(struct workload *workload, struct key *key)
{
    stream_change_at_random(workload->store, key, &workload->dice, roll_count(workload));
}

static const struct {
    void (*change)(struct workload *workload, struct key *key); /* of any type, or missing */
    uint64_t (*digest)(const struct key *key);
} TYPES[] = {
    [TYPE_STRING] = {change_string, digest_string}, [TYPE_HASH] = {change_hash, digest_hash},
    [TYPE_LIST] = {change_list, digest_list},       [TYPE_SET] = {change_set, digest_set},
    [TYPE_ZSET] = {change_zset, digest_zset},       [TYPE_STREAM] = {change_stream, stream_digest},
};

struct named_key {
    struct key key;
    char room[PATTERN_KEY_SIZE];
};

static void name_key(struct store *store, unsigned database, const struct family *family, uint64_t id,
                     struct named_key *named)
{
    struct pattern pattern;
    bool valid = pattern_parse(bytes_of(family->pattern), &pattern);
    ASSERT(valid);
    store_resolve(store, database, pattern_key(&pattern, id * 37, named->room), &named->key);
}

static const struct family *roll_key(struct workload *workload, struct named_key *named)
{
    const struct family *family = &FAMILIES[roll(workload, COUNT_OF(FAMILIES))];
    /* Collections are few, so that each sees many changes. */
    uint64_t id = roll(workload, family->type > TYPE_HASH || roll(workload, 2) ? 2 : workload->ids);
    name_key(workload->store, roll(workload, 4) == 0, family, id, named);
    return family;
}

static void transfer(struct workload *workload, struct key *from)
{
    struct named_key to;
    roll_key(workload, &to);
    bool same_database = from->database_index == to.key.database_index;
    if (store_find(workload->store, from) == TYPE_NONE ||
        (same_database && bytes_equal(from->name, to.key.name)))
        return;
    store_find(workload->store, &to.key);
    store_transfer(workload->store, from, &to.key, roll(workload, 2) ? TRANSFER_COPY : TRANSFER_RENAME);
}

static void change_table(struct workload *workload, unsigned database, const struct family *family)
{
    struct table_request request = {bytes_of(family->pattern),
                                    family->type == TYPE_STRING ? TYPE_STRING : TYPE_HASH, true};
    struct table *table = tables_find(workload->store, database, request.pattern);
    if (table && !table->dropped && roll(workload, 2)) {
        tables_drop(workload->store, database, table);
        return;
    }
    enum status status = tables_create(workload->store, database, &request);
    ASSERT(status == STATUS_OK || status == STATUS_NOT_YET || status == STATUS_TABLE_OF_OTHER_TYPE);
}

static void change_everything(struct workload *workload, unsigned database)
{
    uint64_t choice = roll(workload, 8);
    if (choice == 0)
        store_flush_all(workload->store);
    else if (choice < 3)
        store_flush(workload->store, database);
    else
        store_swap(workload->store, 0, 1);
}

static void change_once(struct workload *workload)
{
    struct store *store = workload->store;
    struct named_key named;
    const struct family *family = roll_key(workload, &named);
    struct key *key = &named.key;
    uint64_t choice = roll(workload, 100);
    if (choice < 35 && family->type == TYPE_STRING && key->name.data[0] == '0')
        change_sketch(workload, key);
    else if (choice < 70)
        TYPES[family->type].change(workload, key);
    else if (choice < 76)
        TYPES[FAMILIES[roll(workload, COUNT_OF(FAMILIES))].type].change(workload, key);
    else if (choice < 82)
        store_delete(store, key);
    else if (choice < 89)
        store_set_deadline(store, key,
                           choice == 82 ? DEADLINE_NONE : store->now_ms + (1 << roll(workload, 20)));
    else if (choice < 95)
        transfer(workload, key);
    else if (choice < 99)
        change_table(workload, key->database_index, family);
    else if (roll(workload, workload->ids) < 16)
        change_everything(workload, key->database_index);
}

void workload_change(struct workload *workload)
{
    workload->store->writing = true;
    do
        change_once(workload);
    while (roll(workload, 4) == 0);
    workload->store->writing = false;
    store_end_group(workload->store);
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
    return random_next(&(uint64_t){digest ^ value});
}

uint64_t workload_digest_key(const struct key *key)
{
    return mix(mix(mix(0, key->type), TYPES[key->type].digest(key)), (uint64_t)store_deadline_ms(key));
}

static uint64_t digest_family(const struct workload *workload, unsigned database, const struct family *family)
{
    const struct table *table = tables_find(workload->store, database, bytes_of(family->pattern));
    uint64_t digest = table && table->declared && !table->dropped;
    for (uint64_t id = 0; id < (family->type > TYPE_HASH ? 2 : workload->ids); id++) {
        struct named_key named;
        name_key(workload->store, database, family, id, &named);
        enum value_type type = key_find(workload->store, &named.key);
        digest = mix(digest, type == TYPE_NONE ? 0 : workload_digest_key(&named.key));
    }
    return digest;
}

uint64_t workload_digest(const struct workload *workload)
{
    uint64_t digest = 0;
    for (unsigned i = 0; i < WORKLOAD_DATABASES; i++) {
        const struct database *database = workload->store->databases[i];
        digest = mix(mix(digest, database_size(database)), database->deadlines.count);
        for (const struct family *family = FAMILIES; family < FAMILIES + COUNT_OF(FAMILIES); family++)
            digest = mix(digest, digest_family(workload, i, family));
    }
    return digest;
}
