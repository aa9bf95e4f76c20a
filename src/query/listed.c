#include "query/listed.h"

#include "query/query.h"
#include "store/list.h"
#include "store/set.h"
#include "store/zset.h"

static bool parse_id(struct bytes text, uint64_t *id)
{
    return pattern_match(&(struct pattern){BYTES(""), BYTES("")}, text, id);
}

bool listed_add(struct number_set *numbers, bool of_ids, struct scalar member)
{
    uint64_t id = 0;
    int64_t value = 0;
    char room[INTEGER_TEXT_SIZE];
    if (of_ids && !member.data && member.integer >= 0)
        id = (uint64_t)member.integer;
    else if (of_ids ? !parse_id(scalar_bytes(member, room), &id) : !scalar_to_i64(member, &value))
        return false;
    numbers->items[numbers->count++] = of_ids ? ordinal_of_id(id) : value_ordinal(value);
    return true;
}

size_t listed_length(const struct key *key)
{
    return key->type == TYPE_SET    ? store_set_length(key)
           : key->type == TYPE_LIST ? store_list_length(key)
                                    : zset_length(store_zset(key));
}

_Static_assert((int)STORE_STEP_MEMBERS <= SET_STEP_MEMBERS && (int)ZSET_STEP_ITEMS <= SET_STEP_MEMBERS, "");

/* The members of a set, a list or a sorted set that come after the `done` that have been read. */
static size_t next_members(const struct key *key, struct cursor *cursor, size_t done, size_t length,
                           struct scalar members[SET_STEP_MEMBERS])
{
    if (key->type == TYPE_SET)
        return store_set_next(key, cursor, SET_STEP_MEMBERS, members);
    size_t count = MIN(length - done, key->type == TYPE_LIST ? (size_t)STORE_STEP_MEMBERS : ZSET_STEP_ITEMS);
    if (key->type == TYPE_LIST) {
        store_list_read(key, done, count, members);
        return count;
    }
    struct zset_item items[ZSET_STEP_ITEMS];
    zset_read(store_zset(key), done, count, items);
    for (size_t i = 0; i < count; i++)
        members[i] = scalar_of_member(items[i].member);
    return count;
}

void listed_add_members(struct number_set *numbers, bool of_ids, const struct key *key)
{
    struct cursor cursor = {0};
    for (size_t done = 0, length = listed_length(key), count; done < length; done += count) {
        struct scalar members[SET_STEP_MEMBERS];
        count = next_members(key, &cursor, done, length, members);
        for (size_t i = 0; i < count; i++)
            listed_add(numbers, of_ids, members[i]);
    }
}
