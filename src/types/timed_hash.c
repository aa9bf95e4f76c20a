#include "types/timed_hash.h"

#include "base/cache.h"
#include "base/memory.h"
#include "types/zset.h"

static const struct entry *deadlines_of(const struct entry *hash)
{
    return hash_is_timed(hash) ? timed_hash_of(hash)->deadlines : NULL;
}

int64_t hash_field_deadline_ms(const struct entry *hash, struct bytes field)
{
    struct zset_lookup lookup;
    bool found = hash_is_timed(hash) && zset_find(deadlines_of(hash), zset_member_of_text(field), &lookup);
    return found ? (int64_t)lookup.score : DEADLINE_NONE;
}

int64_t hash_earliest_deadline_ms(const struct entry *hash)
{
    struct zset_item first = {.score = DEADLINE_NONE};
    if (zset_length(deadlines_of(hash)) > 0)
        zset_read(deadlines_of(hash), 0, 1, &first);
    return (int64_t)first.score;
}

size_t hash_count_due(const struct entry *hash, int64_t time_ms)
{
    return zset_count_below_score(deadlines_of(hash), (double)time_ms, false);
}

static struct timed_hash *allocate(struct entry *fields, struct entry *deadlines)
{
    struct timed_hash *timed = bulk_allocate(sizeof *timed);
    *timed = (struct timed_hash){fields, deadlines};
    return timed;
}

static void make_timed(struct entry **hash)
{
    struct entry *fields = entry_create(BYTES(""), TYPE_HASH, entry_value(*hash), DEADLINE_NONE);
    entry_set_object(hash, HASH_TIMED, allocate(fields, zset_create(BYTES(""))));
}

static void make_ordinary(struct entry **hash)
{
    struct timed_hash *timed = timed_hash_of(*hash);
    entry_set_value(hash, entry_value(timed->fields));
    entry_free(timed->fields);
    value_free(timed->deadlines);
    bulk_free(timed, sizeof *timed);
}

void hash_set_field_deadline(struct entry **hash, struct bytes field, int64_t deadline_ms)
{
    if (!hash_is_timed(*hash) && deadline_ms == DEADLINE_NONE)
        return;
    if (!hash_is_timed(*hash))
        make_timed(hash);
    struct timed_hash *timed = timed_hash_of(*hash);
    struct zset_lookup lookup;
    bool found = zset_find(timed->deadlines, zset_member_of_text(field), &lookup);
    if (deadline_ms != DEADLINE_NONE)
        zset_put(&timed->deadlines, &lookup, (double)deadline_ms);
    else if (found)
        zset_remove(&timed->deadlines, &lookup);
    if (zset_length(timed->deadlines) == 0 && !value_is_large(timed->fields))
        make_ordinary(hash);
}

static const char *encoding_name(const struct entry *hash)
{
    return value_is_large(timed_hash_of(hash)->fields) ? "hashtable" : "listpackex";
}

static bool is_large(const struct entry *hash)
{
    (void)hash;
    return true;
}

static size_t memory(const struct entry *hash)
{
    const struct timed_hash *timed = timed_hash_of(hash);
    return bulk_footprint(sizeof *timed) + value_memory(timed->fields) + value_memory(timed->deadlines);
}

static void *copy(const struct entry *hash)
{
    const struct timed_hash *timed = timed_hash_of(hash);
    return allocate(value_copy(timed->fields, BYTES("")), value_copy(timed->deadlines, BYTES("")));
}

/* The cursor's first inner number says whether the fields are done. */
static void compact(struct entry *hash, struct cursor *cursor)
{
    entry_set_object(&hash, HASH_TIMED, bulk_compact(timed_hash_of(hash), sizeof(struct timed_hash)));
    struct timed_hash *timed = timed_hash_of(hash);
    bool in_deadlines = cursor->within[0];
    value_compact_whole(in_deadlines ? &timed->deadlines : &timed->fields, cursor);
    *cursor = !in_deadlines && cursor->done ? (struct cursor){.within = {true}}
                                            : (struct cursor){cursor->position, cursor->done, {in_deadlines}};
}

static bool free_some(struct entry *hash)
{
    struct timed_hash *timed = timed_hash_of(hash);
    if (timed->deadlines && value_free_some(timed->deadlines))
        return true;
    timed->deadlines = NULL;
    if (value_free_some(timed->fields))
        return true;
    bulk_free(timed, sizeof *timed);
    return false;
}

static bool approach(struct approach *approach)
{
    const struct timed_hash *timed = timed_hash_of(approach->entry);
    cache_fetch_range(timed->deadlines, CACHE_LINE_SIZE);
    cache_fetch(timed->fields);
    *approach = (struct approach){timed->fields, approach->member};
    return true;
}

const struct value_methods timed_hash_methods = {encoding_name, is_large,  memory,  copy,
                                                 compact,       free_some, approach};
