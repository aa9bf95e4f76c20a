/* Strings as rows of text tables, and those tables' records. Private to the store. */
#pragma once

#include "store/store.h"

static ALWAYS_INLINE bool text_table_owns(const struct key *key)
{
    return key->table && key->table->sheet->lexicon;
}

/* Sets the text and deadline of a key that is a row of its text table, or is missing and welcome in it.
 * Memory only. */
void text_put(struct key *key, const struct coded_text *coded, int64_t deadline_ms);

/* For a snapshot, in place of TABLE_PLACE. */
void text_write_table(struct record_writer *records, unsigned database, const struct table *table);

/* Applies a TEXT_DICTIONARY record. `table` may be NULL. */
MUST_USE bool text_load_dictionary(struct table *table, const struct record_head *head, struct bytes bytes);
