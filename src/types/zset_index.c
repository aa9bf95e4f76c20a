#include "types/zset_index.h"

#include "base/score.h"

/* An id has a cell in one of these. Whole scores are kept apart because they pack so much better. */
enum {
    WHOLE_COLUMN,
    BITS_COLUMN,
};

/* A walk takes the text first: its positions are the dict's, less the low bits, which are zero. */
enum {
    TEXT_POSITION_BITS = 48,
    /* Large ids share a position with their neighbours, which is how 63 bits fit in 52. */
    EXACT_ID_BITS = 51,
    COARSE_SHIFT = 11,
};

static const uint64_t FIRST_ID_POSITION = (uint64_t)1 << TEXT_POSITION_BITS;
static const uint64_t EXACT_IDS = (uint64_t)1 << EXACT_ID_BITS;

static double score_in(const struct block *block, unsigned row)
{
    int64_t cell = 0;
    if (block_get(block, row, WHOLE_COLUMN, &cell))
        return (double)cell;
    block_get(block, row, BITS_COLUMN, &cell);
    return score_of_bits((uint64_t)cell);
}

bool zindex_find(const struct zindex *index, struct zset_member member, struct zindex_place *place,
                 double *score)
{
    if (member.data) {
        place->hash = digest_keyed(zset_member_text(member));
        place->slot = dict_find(&index->texts, zset_member_text(member), place->hash);
        place->found = place->slot != NULL;
    } else {
        place->found = grid_find(&index->ids, member.id, &place->row);
    }
    if (place->found)
        *score = member.data ? zindex_score_of(dict_entry(place->slot))
                             : score_in(*place->row.slot, place->row.row);
    return place->found;
}

const struct entry *zindex_put(struct zindex *index, struct zset_member member,
                               const struct zindex_place *place, double score)
{
    if (!member.data) {
        struct grid_place row = place->found ? place->row : grid_insert(&index->ids, place->row, member.id);
        bool is_whole = score_is_integer(score, 0x1p53);
        unsigned column = is_whole ? WHOLE_COLUMN : BITS_COLUMN,
                 other = is_whole ? BITS_COLUMN : WHOLE_COLUMN;
        if (block_has_cell(*row.slot, row.row, other))
            grid_unset(&index->ids, row, other);
        grid_set(&index->ids, row, column, is_whole ? (int64_t)score : (int64_t)score_bits(score));
        return NULL;
    }
    struct bytes value = {(const char *)&score, sizeof score};
    if (place->found) {
        bytes_copy(entry_value_data(dict_entry(place->slot)), value);
        return dict_entry(place->slot);
    }
    struct entry *entry = entry_create(zset_member_text(member), TYPE_STRING, value, DEADLINE_NONE);
    dict_insert(&index->texts, entry, place->hash);
    return entry;
}

void zindex_remove(struct zindex *index, struct zset_member member)
{
    struct zindex_place place;
    bool found = zindex_find(index, member, &place, &(double){0});
    ASSERT(found);
    if (member.data)
        entry_free(dict_remove(&index->texts, place.slot, place.hash));
    else
        grid_remove(&index->ids, place.row);
}

static uint64_t position_of_id(uint64_t id)
{
    return FIRST_ID_POSITION + (id < EXACT_IDS ? id : EXACT_IDS + ((id - EXACT_IDS) >> COARSE_SHIFT));
}

static uint64_t first_id_at(uint64_t position)
{
    uint64_t code = position - FIRST_ID_POSITION;
    return code < EXACT_IDS ? code : EXACT_IDS + ((code - EXACT_IDS) << COARSE_SHIFT);
}

static void walk_ids(const struct grid *grid, struct cursor *cursor, size_t wanted, zset_visitor *visit,
                     void *context)
{
    struct cursor blocks = {first_id_at(cursor->position)};
    size_t visited = 0;
    unsigned row;
    for (const struct block *block; (block = grid_next(grid, &blocks, &row));) {
        uint64_t ids[BLOCK_ROWS];
        block_ids(block, ids);
        for (; row < block->rows; row++, visited++) {
            bool is_beyond = position_of_id(ids[row]) != cursor->position;
            cursor->position = position_of_id(ids[row]);
            if (visited >= wanted && is_beyond)
                return;
            visit(context, (struct zset_item){zset_member_of_id(ids[row]), score_in(block, row)});
        }
    }
    cursor->done = true;
}

void zindex_walk(const struct zindex *index, struct cursor *cursor, size_t wanted, zset_visitor *visit,
                 void *context)
{
    while (cursor->position < FIRST_ID_POSITION) {
        if (wanted == 0)
            return;
        struct cursor texts = {cursor->position << (64 - TEXT_POSITION_BITS)};
        struct entry *entries[DICT_STEP_SLOTS];
        size_t count = dict_next_entries(&index->texts, &texts, wanted, entries);
        for (size_t i = 0; i < count; i++)
            visit(context, (struct zset_item){zset_member_of_text(entry_key(entries[i])),
                                              zindex_score_of(entries[i])});
        wanted -= MIN(wanted, count);
        cursor->position = texts.done ? FIRST_ID_POSITION : texts.position >> (64 - TEXT_POSITION_BITS);
    }
    walk_ids(&index->ids, cursor, wanted, visit, context);
}
