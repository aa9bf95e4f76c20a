#include "table/catalog.h"

#include "base/search.h"
#include "table/shelf.h"

static struct table **bucket_of(const struct catalog *catalog, const struct pattern *pattern)
{
    return (struct table **)&catalog->buckets[pattern_digest(pattern) % CATALOG_BUCKETS];
}

struct table *catalog_find(const struct catalog *catalog, const struct pattern *pattern)
{
    struct table *table = *bucket_of(catalog, pattern);
    while (table && !pattern_equal(&table->pattern, pattern))
        table = table->next_in_bucket;
    return table;
}

static NEVER_INLINE struct table *search_owner(struct catalog *catalog, struct bytes key, uint64_t *id)
{
    struct table *owner = catalog->recent[1];
    if (owner && pattern_match(&owner->pattern, key, id))
        return owner;
    /* Both were tried, so with no others there is nothing to search. */
    if (catalog->tables.count == (size_t)(catalog->recent[0] != NULL) + (owner != NULL))
        return NULL;

    owner = NULL;
    struct pattern pattern;
    uint64_t found_id;
    for (size_t at = 0; pattern_next_of(key, &at, &pattern, &found_id);) {
        struct table *table = catalog_find(catalog, &pattern);
        if (table && (!owner || table->serial < owner->serial)) {
            owner = table;
            *id = found_id;
        }
    }
    if (owner && owner->unrivalled) {
        catalog->recent[1] = catalog->recent[0];
        catalog->recent[0] = owner;
    }
    return owner;
}

struct table *catalog_owner(struct catalog *catalog, struct bytes key, uint64_t *id)
{
    struct table *recent = catalog->recent[0];
    if (recent && pattern_match(&recent->pattern, key, id))
        return recent;
    return catalog->tables.count ? search_owner(catalog, key, id) : NULL;
}

static size_t index_from(const struct catalog *catalog, uint64_t serial)
{
    return SEARCH_FIRST(i, catalog->tables.count, catalog->tables.items[i]->serial < serial);
}

struct table *catalog_table_from(const struct catalog *catalog, uint64_t serial)
{
    size_t index = index_from(catalog, serial);
    return index < catalog->tables.count ? catalog->tables.items[index] : NULL;
}

struct sheet *catalog_sheet_from(const struct catalog *catalog, uint64_t serial)
{
    struct sheet *oldest = NULL;
    for (size_t i = 0; i < catalog->tables.count; i++) {
        struct sheet *sheet = catalog->tables.items[i]->sheet;
        if (sheet->serial >= serial && (!oldest || sheet->serial < oldest->serial))
            oldest = sheet;
    }
    return oldest;
}

struct table *catalog_add(struct catalog *catalog, struct bytes text)
{
    ASSERT(catalog->tables.count < CATALOG_MAX_TABLES);
    struct table *table = table_create(text, ++catalog->serials);
    table->unrivalled = true;
    for (size_t i = 0; i < catalog->tables.count; i++)
        table->unrivalled &= !pattern_overlaps(&catalog->tables.items[i]->pattern, &table->pattern);

    struct table **bucket = bucket_of(catalog, &table->pattern);
    table->next_in_bucket = *bucket;
    *bucket = table;
    VECTOR_PUSH(&catalog->tables, table);
    return table;
}

static void detach(struct catalog *catalog, struct table *table)
{
    struct sheet *sheet = table->sheet ? table_detach(table) : NULL;
    if (sheet)
        VECTOR_PUSH(&catalog->abandoned, sheet);
}

void catalog_place_at(struct catalog *catalog, struct table *table, enum value_type type,
                      const struct table *sibling, unsigned column)
{
    table_attach(table, type, sibling, column, ++catalog->serials);
}

void catalog_place(struct catalog *catalog, struct table *table, enum value_type type)
{
    ASSERT(table->rows == 0);
    detach(catalog, table);
    const struct table *sibling = NULL;
    unsigned column = 0;
    for (size_t i = 0; type == TYPE_STRING && !sibling && i < catalog->tables.count; i++) {
        const struct table *other = catalog->tables.items[i];
        if (other != table && table_has_room_for(other, &table->pattern, &column))
            sibling = other;
    }
    catalog_place_at(catalog, table, type, sibling, column);
}

void catalog_place_texts(struct catalog *catalog, struct table *table, struct coder *coder)
{
    ASSERT(table->rows == 0);
    detach(catalog, table);
    catalog_place_at(catalog, table, TYPE_STRING, NULL, 0);
    table->sheet->lexicon = lexicon_create(coder, table->sheet);
    table->sheet->used_columns = BLOCK_ALL_COLUMNS;
}

void catalog_remove(struct catalog *catalog, struct table *table)
{
    struct table **link = bucket_of(catalog, &table->pattern);
    while (*link != table)
        link = &(*link)->next_in_bucket;
    *link = table->next_in_bucket;
    size_t index = index_from(catalog, table->serial);
    VECTOR_REMOVE(&catalog->tables, index);
    if (catalog->tables.count == 0)
        VECTOR_FREE(&catalog->tables);
    catalog->recent[0] = catalog->recent[1] = NULL;
    detach(catalog, table);
    table_free(table);
}

bool catalog_free_some(struct catalog *catalog)
{
    if (catalog->abandoned.count == 0)
        return false;
    struct sheet *sheet = catalog->abandoned.items[catalog->abandoned.count - 1];
    if ((sheet->shelf && shelf_free_some(sheet)) || grid_free_some(&sheet->grid))
        return true;
    lexicon_free(sheet->lexicon);
    memory_free(sheet);
    if (--catalog->abandoned.count == 0)
        VECTOR_FREE(&catalog->abandoned);
    return catalog->abandoned.count > 0;
}
