/* A family of keys, kept as rows of a grid. Command thread only.
 *
 * A hash table has a grid to itself: a column of deadlines, then one for each field. Its key exists if its
 * row does. String tables with the same prefix (`*.like`, `*.repost`) share a grid, and so store each id
 * once. Each has a column of values and one of deadlines, and its key exists if its value does. A text
 * table is a string table with a grid to itself, whose values are coded as lexicon.h says. */
#pragma once

#include "base/vector.h"
#include "grid/grid.h"
#include "table/lexicon.h"
#include "table/pattern.h"
#include "table/spill_plan.h"
#include "types/entry.h"

enum {
    TABLE_MAX_FIELDS = BLOCK_COLUMNS - 1,
    TABLE_FIELD_MAX_LENGTH = 63,
    /* Also what table_find_field gives for an unknown field. */
    TABLE_NO_FIELD = 0,
};

/* A grid, and what its tables know of it together. */
struct sheet {
    struct grid grid;         /* its hot rows */
    struct shelf *shelf;      /* its cold ones, or NULL */
    struct lexicon *lexicon;  /* NULL unless it is a text table's */
    uint64_t serial;          /* the older, the lower */
    uint64_t used_columns;    /* it is freed with the last of these */
    uint64_t settled_columns; /* those that have kept their meaning since table_settle_columns */

    /* How much of a block to prefetch, as of a version of the grid's tree. */
    uint32_t typical_block_size, measured_version;

    uint64_t copied_below; /* where a snapshot's walk stands, if that is among its ids */
    uint64_t uses;         /* sampled, and fading */
    struct spill_hands hands;
};

void sheet_measure(struct sheet *sheet);

/* Whether a valid block from a file can be one of the sheet's. */
bool sheet_accepts(const struct sheet *sheet, const struct block *block);

struct table_field {
    uint8_t length;
    char name[TABLE_FIELD_MAX_LENGTH];
};

struct table {
    struct pattern pattern; /* into `text` */
    struct sheet *sheet;
    enum value_type type;
    unsigned value_column; /* of a string table */
    unsigned deadline_column;
    bool dropped;       /* it takes no new rows, but keeps its pattern from being found again */
    bool declared;      /* by a user, so it stays when it is empty */
    bool forgotten;     /* by the primary, while a snapshot here had to keep it */
    bool unrivalled;    /* no older table fits any of its keys */
    uint64_t rows;      /* its keys, hot or cold */
    uint64_t deadlines; /* those that have one */
    VECTOR(struct table_field) fields; /* field i is in column i + 1 */
    uint64_t indexed_columns;          /* as bits */
    struct roster *roster;             /* or NULL; the store makes and frees it */

    uint64_t serial; /* the older, the lower */
    struct table *next_in_bucket;
    int64_t empty_since_ms;
    uint64_t log_slots[BLOCK_COLUMNS]; /* the log's short name for each column */
    struct bytes text;
};

/* `text` is a valid pattern. The table has no sheet yet. */
struct table *table_create(struct bytes text, uint64_t serial);
void table_free(struct table *table);

/* Whether a string table could join this table's sheet, and in which value column. */
bool table_has_room_for(const struct table *table, const struct pattern *sibling, unsigned *column);

/* Gives a table a sheet of its own, if `sibling` is NULL, and its place in the sheet. */
void table_attach(struct table *table, enum value_type type, const struct table *sibling, unsigned column,
                  uint64_t sheet_serial);

/* Takes that away. Returns the sheet, for the caller to free, if no table is left in it. */
struct sheet *table_detach(struct table *table);

/* Marks the columns that the table has now as settled. */
void table_settle_columns(struct table *table);

static inline struct grid *table_grid(const struct table *table)
{
    return &table->sheet->grid;
}

static ALWAYS_INLINE struct bytes table_field_name(const struct table *table, unsigned column)
{
    const struct table_field *field = &table->fields.items[column - 1];
    return (struct bytes){field->name, field->length};
}

/* The field's column. */
static ALWAYS_INLINE unsigned table_find_field(const struct table *table, struct bytes name)
{
    for (unsigned column = 1; column <= table->fields.count; column++) {
        if (bytes_equal(table_field_name(table, column), name))
            return column;
    }
    return TABLE_NO_FIELD;
}

/* The field is new, and within the limits. Returns its column. */
unsigned table_add_field(struct table *table, struct bytes name);

/* The rows of a block that are keys of this table, as bits. */
uint64_t table_rows_in(const struct table *table, const struct block *block);

/* Its share of its sheet, by columns. */
uint64_t table_bytes(const struct table *table);

/* Roughly what its rows would take as ordinary keys. */
uint64_t table_bytes_as_keys(const struct table *table);
