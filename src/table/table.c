#include "table/table.h"

#include "base/memory.h"
#include "table/shelf.h"

NEVER_INLINE void sheet_measure(struct sheet *sheet)
{
    uint64_t full_size = sheet->grid.block_bytes * BLOCK_ROWS / (sheet->grid.rows + BLOCK_ROWS);
    sheet->typical_block_size = (uint32_t)MIN(full_size, KIB);
    sheet->measured_version = sheet->grid.tree.version;
}

bool sheet_accepts(const struct sheet *sheet, const struct block *block)
{
    if (sheet->lexicon ? !lexicon_accepts(sheet->lexicon, block) : block_has_bytes(block))
        return false;
    /* Of the ids of one width, the valid ones come first. */
    uint64_t last_id = block_last_id(block);
    if (LIKELY(last_id < FIRST_PADDED_ID))
        return true;
    bool valid = pattern_id_is_valid(last_id),
         has_one_width = !((block_id(block, 0) ^ last_id) >> PADDED_VALUE_BITS);
    for (unsigned row = 0; row < block->rows && !has_one_width; row++)
        valid &= pattern_id_is_valid(block_id(block, row));
    return valid;
}

struct table *table_create(struct bytes text, uint64_t serial)
{
    struct table *table = memory_allocate_zeroed(sizeof *table);
    table->text = (struct bytes){bytes_duplicate(text), text.length};
    table->serial = serial;
    bool valid = pattern_parse(table->text, &table->pattern);
    ASSERT(valid);
    return table;
}

void table_free(struct table *table)
{
    ASSERT(!table->sheet && !table->roster);
    memory_free((char *)table->text.data);
    memory_free(table);
}

static uint64_t own_columns(const struct table *table)
{
    return table->type == TYPE_HASH || table->sheet->lexicon ? BLOCK_ALL_COLUMNS
                                                             : (uint64_t)3 << table->value_column;
}

bool table_has_room_for(const struct table *table, const struct pattern *sibling, unsigned *column)
{
    if (table->sheet->used_columns == BLOCK_ALL_COLUMNS ||
        !bytes_equal(table->pattern.prefix, sibling->prefix))
        return false;
    *column = bits_lowest(~table->sheet->used_columns);
    return true;
}

void table_attach(struct table *table, enum value_type type, const struct table *sibling, unsigned column,
                  uint64_t sheet_serial)
{
    table->type = type;
    table->value_column = column;
    table->deadline_column = type == TYPE_HASH ? 0 : column + 1;
    table->sheet = sibling ? sibling->sheet : memory_allocate_zeroed(sizeof *table->sheet);
    if (!sibling)
        table->sheet->serial = sheet_serial;
    ASSERT(!(table->sheet->used_columns & own_columns(table)));
    table->sheet->used_columns |= own_columns(table);
}

struct sheet *table_detach(struct table *table)
{
    struct sheet *sheet = table->sheet;
    sheet->used_columns &= ~own_columns(table);
    sheet->settled_columns &= ~own_columns(table);
    table->sheet = NULL;
    VECTOR_FREE(&table->fields);
    memset(table->log_slots, 0, sizeof table->log_slots);
    return sheet->used_columns ? NULL : sheet;
}

void table_settle_columns(struct table *table)
{
    table->sheet->settled_columns |=
        table->type == TYPE_HASH ? bits_mask((unsigned)table->fields.count + 1) : own_columns(table);
}

unsigned table_add_field(struct table *table, struct bytes name)
{
    ASSERT(table->fields.count < TABLE_MAX_FIELDS && name.length <= TABLE_FIELD_MAX_LENGTH);
    struct table_field field = {.length = (uint8_t)name.length};
    memcpy(field.name, name.data, name.length);
    VECTOR_PUSH(&table->fields, field);
    return (unsigned)table->fields.count;
}

uint64_t table_rows_in(const struct table *table, const struct block *block)
{
    if (table->type == TYPE_HASH)
        return bits_mask(block->rows);
    return block_rows_with(block, (uint64_t)1 << table->value_column);
}

uint64_t table_bytes(const struct table *table)
{
    if (table->sheet->lexicon)
        return grid_bytes(table_grid(table)) + lexicon_bytes(table->sheet->lexicon);
    return grid_bytes(table_grid(table)) * bits_count(own_columns(table)) /
           bits_count(table->sheet->used_columns);
}

uint64_t table_bytes_as_keys(const struct table *table)
{
    /* A header, a slot, the id's digits and a short value. */
    uint64_t row_bytes = 40 + table->text.length;
    for (size_t i = 0; i < table->fields.count; i++)
        row_bytes += table->fields.items[i].length + 4U;
    const struct sheet *sheet = table->sheet;
    uint64_t packed_bytes = grid_bytes(&sheet->grid) + (sheet->shelf ? sheet->shelf->disk_bytes : 0);
    return table->rows * row_bytes + (sheet->lexicon ? 2 * packed_bytes : 0);
}
