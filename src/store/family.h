/* Reading all keys that fit a pattern, in whatever form they are. Command thread only. It changes no key.
 *
 * A member of a family is a string or a hash, and is in one of three places: it is a row of the pattern's
 * table; a straggler, which is an ordinary key; or a foreigner, the one key that an older table also fits,
 * and owns. Each step of a walk takes all three for its ids at once, so that a key which changes its form
 * between steps is still met exactly once. */
#pragma once

#include "store/store.h"
#include "table/extent.h"
#include "table/roster.h"

/* A string's only column. */
#define FAMILY_VALUE_NAME BYTES("value")

enum {
    FAMILY_NO_COLUMN = BLOCK_COLUMNS,
    FAMILY_STEP_KEYS = 64,
    FAMILY_STEP_BLOCKS = 64,
};

/* Good until the store changes. */
struct family {
    struct store *store;
    struct database *database;
    const struct pattern *pattern;
    struct table *table;   /* or NULL */
    struct roster *roster; /* the table's; if there is none, the caller's own */
};

/* Gives the table a roster, if it has none. */
struct family family_of_table(struct store *store, struct database *database, struct table *table);

/* Where a column lies in the table's blocks, or FAMILY_NO_COLUMN. The table may be NULL. */
unsigned family_column(const struct table *table, struct bytes name);
struct bytes family_column_name(const struct table *table, unsigned column);

/* Looks for stragglers among a few more ordinary keys. A walk needs that to be done. */
void family_survey(const struct family *family);

/* False if no member, and no field of one, can be past its deadline. */
bool family_may_have_expired(const struct family *family);

/* NULL unless the column has an index that is built, and can be believed. */
const struct index *family_index(const struct family *family, struct bytes column);

/* The next id that would be a foreigner's. Start with `*at` zero; false at the end. */
bool family_next_foreigner(const struct family *family, size_t *at, uint64_t *id);

/* Values that a row must have to be of use, by which whole cold files are passed over. */
struct column_bounds {
    unsigned column;
    int64_t low, high;
};

struct family_walk {
    struct id_span span; /* what it has yet to cover */
    bool backward;
    bool may_wait;
    size_t step_blocks; /* at most FAMILY_STEP_BLOCKS; with none it leaves out the rows */
    const struct column_bounds *bounds;
    size_t bounds_count;
    bool takes_tallies; /* every row within the bounds is of use, and only to be counted or added up */
};

/* All members with ids in some span, expired ones too. Looking up a key ends the use of the blocks. */
struct stretch {
    const struct extent
        *tallied; /* or NULL: a cold file that is not read, since all its rows are within bounds */
    size_t batch_count, id_count;
    struct row_batch batches[FAMILY_STEP_BLOCKS]; /* in the order of the walk */
    uint64_t ids[2 * FAMILY_STEP_KEYS]; /* to be looked up: the others, and the rows of a text table */
};

/* Takes a stretch off the span. STATUS_OK; or, with the span unchanged, STATUS_COLD_FAILED, or STATUS_NOT_YET
 * while a read is under way in LANE_BULK. */
MUST_USE enum status family_step(const struct family *family, struct family_walk *walk,
                                 struct stretch *stretch);

/* The rows of a cold file that are the table's. */
uint64_t family_rows_in_file(const struct table *table, const struct extent *extent);

/* Keys that are looked up together. Only `count` has to start as zero. */
struct members {
    size_t count;
    struct key keys[FAMILY_STEP_KEYS];
    char names[FAMILY_STEP_KEYS][PATTERN_KEY_SIZE];
};

/* Adds the key that a pattern, which need not be the family's, gives for an id. */
void members_add(struct members *members, const struct family *family, const struct pattern *pattern,
                 uint64_t id);

/* Finds them all, as store_find would, but leaves those that have expired, and cold rows stay cold. Texts
 * that were read before are gone. It fares as family_step does. */
MUST_USE enum status members_find(struct members *members, const struct family *family, bool may_wait);

/* Both steps, for ids of the family. */
MUST_USE enum status family_find(const struct family *family, const uint64_t ids[], size_t count,
                                 bool may_wait, struct members *members);

bool member_has_expired(const struct store *store, const struct key *key);

/* Whether a key that was found is a string or a hash that has not expired, and is not another server's. */
static inline bool member_is_live(const struct store *store, const struct key *key)
{
    return (key->type == TYPE_STRING || key->type == TYPE_HASH) && !member_has_expired(store, key) &&
           !share_hides(&store->share, key->name);
}

/* False if the key, which may have any type, has nothing in that column; or, for the second, no integer. */
bool member_get(const struct key *key, struct bytes column, struct scalar *value);
bool member_get_integer(const struct key *key, struct bytes column, int64_t *value);
