/* Keys as rows: how they enter and leave their tables. Private to the store.
 *
 * These change memory only. A key's form is never logged, since records mean the same to either. */
#pragma once

#include "store/store.h"

/* Whether a key of this type, if its values fit, may be a new row. */
static ALWAYS_INLINE bool row_is_welcome(const struct key *key, enum value_type type)
{
    return key->table && key->table->type == type && !key->table->dropped;
}

/* Whether an existing ordinary key may become a row now. */
bool row_adoption_is_open(const struct store *store, const struct database *database);

/* Makes a key that does not exist a row. The caller sets its cells. */
void row_create(struct key *key);

void row_remove(struct key *key);

/* The row's value and deadline as a new entry, under any name. */
struct entry *row_to_entry(const struct key *key, struct bytes name);

/* Makes a row an ordinary key. */
void row_evict(struct key *key);

struct row_cells {
    size_t count;
    unsigned columns[TABLE_MAX_FIELDS];
    int64_t values[TABLE_MAX_FIELDS];
};

/* Whether fields and values, in turn, fit the key's table. If they do, it gets any columns that it lacks. */
bool row_fit_fields(struct store *store, const struct key *key, const struct bytes pairs[], size_t count,
                    struct row_cells *cells);

/* If the entry's value fits, makes a row of it for a key that does not exist. The entry stays the caller's.
 */
bool row_take_entry(struct store *store, struct key *key, const struct entry *entry);

/* Makes an ordinary key a row, if it fits. The key's name must not lie in its entry. */
void row_adopt(struct store *store, struct key *key);

/* Counts a new ordinary key towards finding its family, and makes the table when it is time. */
void row_note_candidate(struct store *store, const struct key *key, const struct entry *entry);
