/* The tables of one database, and which of them owns a key. Command thread only.
 *
 * Ownership goes by the key's name alone: the oldest table whose pattern fits. */
#pragma once

#include "table/table.h"

enum {
    CATALOG_MAX_TABLES = 1024,
    CATALOG_BUCKETS = 256,
};

/* A zeroed catalog is empty. */
struct catalog {
    VECTOR(struct table *) tables; /* oldest first */
    struct table *recent[2];       /* the latest unrivalled owners, which are tried first */
    struct table *buckets[CATALOG_BUCKETS];
    uint64_t serials;
    VECTOR(struct sheet *) abandoned; /* sheets with no table, which catalog_free_some frees */
};

/* NULL if no table fits. */
struct table *catalog_owner(struct catalog *catalog, struct bytes key, uint64_t *id);

struct table *catalog_find(const struct catalog *catalog, const struct pattern *pattern);

/* The oldest table that is not older than `serial`, or NULL; and the same for sheets. */
struct table *catalog_table_from(const struct catalog *catalog, uint64_t serial);
struct sheet *catalog_sheet_from(const struct catalog *catalog, uint64_t serial);

/* A table for a new, valid pattern, for which there is room. One of the next two functions must follow. */
struct table *catalog_add(struct catalog *catalog, struct bytes text);

/* Gives an empty table a type, and a place beside its siblings if it has any. */
void catalog_place(struct catalog *catalog, struct table *table, enum value_type type);

/* The same for a text table. */
void catalog_place_texts(struct catalog *catalog, struct table *table, struct coder *coder);

/* The same, with the place given. */
void catalog_place_at(struct catalog *catalog, struct table *table, enum value_type type,
                      const struct table *sibling, unsigned column);

/* Frees a table, whose rows, if it has any, are nobody's from then on. */
void catalog_remove(struct catalog *catalog, struct table *table);

/* Frees some of the rows of removed tables. Returns whether any are left. */
bool catalog_free_some(struct catalog *catalog);
