/* Making, dropping and forgetting tables. Command thread only. None of it changes what any key holds.
 *
 * A dropped table stays in the catalog, without rows, so that its family is not found again, and so that no
 * key passes to another owner while it is a row. */
#pragma once

#include "store/store.h"

struct table_request {
    struct bytes pattern;
    enum value_type type;
    bool declared;
    const struct bytes *fields;
    size_t field_count;
    bool holds_texts; /* its type is TYPE_STRING */
};

/* Makes the table, or adds what it lacks to the one that there is. Existing keys become rows in the
 * background. STATUS_NOT_YET while a dropped table with that pattern still has rows. */
MUST_USE enum status tables_create(struct store *store, unsigned database,
                                   const struct table_request *request);

/* NULL if there is none. It may be a dropped one. */
struct table *tables_find(const struct store *store, unsigned database, struct bytes pattern);

/* Its rows become ordinary keys in the background. */
void tables_drop(struct store *store, unsigned database, struct table *table);

/* Writes the TABLE_CREATE record that describes a table. */
void tables_describe(struct record_writer *records, unsigned database, const struct table *table);

/* The rest is private to the store. */

void tables_add_found(struct store *store, struct database *database, const struct pattern *pattern,
                      enum value_type type, const struct bytes fields[], size_t field_count);

/* Adds those that the table lacks: all of them or, if they do not fit, none. */
MUST_USE bool tables_add_fields(struct store *store, struct database *database, struct table *table,
                                const struct bytes fields[], size_t count);

/* Makes some rows of dropped tables ordinary keys, and clears `draining` once there are none. False if it
 * has to wait for cold ones. */
bool tables_drain_some(struct store *store, struct database *database);

/* The same for all rows of one table, now. */
void tables_drain(struct store *store, struct database *database, struct table *table);

/* Takes a table that has no rows out of the catalog. */
void tables_forget(struct store *store, struct database *database, struct table *table);

/* Forgets the tables that were found by the server and have long been empty. */
void tables_forget_idle(struct store *store, struct database *database);

/* Gives an empty database the tables that users declared in another. */
void tables_carry_over(struct database *to, const struct database *from);
