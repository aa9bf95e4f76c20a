#include "rdb/gathering.h"

#include "base/digest.h"
#include "base/radix.h"
#include "base/varint.h"
#include "store/rows_record.h"

#include <stdlib.h>

enum {
    MAX_FAMILIES = GATHERING_PLACES / 2,
    /* Sorting this much takes a few milliseconds. */
    LOOSE_BYTES = 2 * 1024 * 1024,
    PACKED_BYTES = 64 * 1024 * 1024,
};

struct gathered_family {
    struct buffer signature; /* the database, the type, the pattern, and the fields */
    unsigned width;
    uint64_t keys;
    VECTOR(struct ranked) ids; /* of the loose rows, with where their cells start */
    VECTOR(int64_t) cells;
    VECTOR(struct buffer) runs;
};

struct run_reader {
    uint64_t id; /* of that row */
    unsigned row;
    struct bytes rest;
    struct loose_rows rows;
};

static void append_prefixed(struct buffer *buffer, struct bytes text)
{
    buffer_commit(buffer, prefixed_write(buffer_reserve(buffer, prefixed_size(text)), text));
}

bool gathering_begin_key(struct gathering *gathering, unsigned database, struct bytes key,
                         enum value_type type, int64_t deadline_ms)
{
    /* Which of several numbers is the id is for the server to find. */
    struct pattern pattern;
    if ((type != TYPE_STRING && type != TYPE_HASH) ||
        !pattern_next_of(key, &(size_t){0}, &pattern, &gathering->id) || pattern_has_digits(&pattern) ||
        memchr(key.data, '*', key.length))
        return false;
    char room[PATTERN_MAX_LENGTH];
    struct buffer *signature = &gathering->signature;
    signature->length = 0;
    buffer_commit(
        signature,
        varint_write(varint_write(buffer_reserve(signature, (size_t)2 * VARINT_MAX_SIZE), database), type));
    append_prefixed(signature, pattern_text(&pattern, room));
    gathering->fields_start = signature->length;
    gathering->cells[0] = deadline_ms;
    gathering->width = 1;
    return true;
}

bool gathering_add_value(struct gathering *gathering, struct bytes field, int64_t value)
{
    if (gathering->width == BLOCK_COLUMNS || field.length > TABLE_FIELD_MAX_LENGTH)
        return false;
    append_prefixed(&gathering->signature, field);
    gathering->cells[gathering->width++] = value;
    return true;
}

/* NULL if there are too many. */
static struct gathered_family *find_family(struct gathering *gathering)
{
    struct bytes signature = buffer_bytes(&gathering->signature);
    size_t place = digest_plain(signature, 0) % GATHERING_PLACES;
    for (; gathering->places[place]; place = (place + 1) % GATHERING_PLACES) {
        struct gathered_family *family = &gathering->families.items[gathering->places[place] - 1];
        if (bytes_equal(buffer_bytes(&family->signature), signature))
            return family;
    }
    if (gathering->families.count == MAX_FAMILIES)
        return NULL;
    struct gathered_family family = {.width = gathering->width};
    buffer_append(&family.signature, signature);
    VECTOR_PUSH(&gathering->families, family);
    gathering->places[place] = (uint16_t)gathering->families.count;
    return &gathering->families.items[gathering->families.count - 1];
}

static void pack_rows(const struct gathered_family *family, const struct ranked ids[], unsigned count,
                      struct buffer *run)
{
    struct loose_rows rows;
    rows_clear(&rows);
    rows.count = count;
    rows.columns = family->width;
    rows.cells[0].present = 0;
    for (unsigned column = 1; column < family->width; column++)
        rows.cells[column].present = bits_mask(count);
    for (unsigned row = 0; row < count; row++) {
        const int64_t *cells = &family->cells.items[ids[row].offset];
        rows.ids[row] = ids[row].rank;
        rows.cells[0].present |= (uint64_t)(cells[0] != DEADLINE_NONE) << row;
        for (unsigned column = 0; column < family->width; column++)
            rows.cells[column].values[row] = cells[column];
    }
    run_add_rows(run, &rows);
}

/* Makes a run of the loose rows, and returns its size. No Redis saves a key twice, but a file may have it so.
 */
static size_t seal(struct gathered_family *family)
{
    struct ranked *ids = family->ids.items;
    size_t count = 0;
    if (family->ids.count == 0)
        return 0;
    struct ranked *spare = memory_allocate(family->ids.count * sizeof *spare);
    radix_sort(ids, spare, family->ids.count);
    memory_free(spare);
    for (size_t i = 0; i < family->ids.count; i++) {
        count -= count > 0 && ids[count - 1].rank == ids[i].rank;
        ids[count++] = ids[i];
    }
    struct buffer run = {0};
    for (size_t first = 0; first < count; first += BLOCK_ROWS)
        pack_rows(family, ids + first, (unsigned)MIN(count - first, BLOCK_ROWS), &run);
    VECTOR_PUSH(&family->runs, run);
    VECTOR_FREE(&family->ids);
    VECTOR_FREE(&family->cells);
    return run.capacity;
}

bool gathering_end_key(struct gathering *gathering)
{
    struct gathered_family *family = gathering->width > 1 ? find_family(gathering) : NULL;
    if (!family)
        return false;
    VECTOR_PUSH(&family->ids, (struct ranked){gathering->id, family->cells.count});
    VECTOR_RESERVE(&family->cells, family->width);
    memcpy(family->cells.items + family->cells.count, gathering->cells, family->width * sizeof(int64_t));
    family->cells.count += family->width;
    family->keys++;

    gathering->loose_bytes += sizeof(struct ranked) + family->width * sizeof(int64_t);
    if (gathering->loose_bytes >= LOOSE_BYTES) {
        VECTOR_FOR_EACH (each, &gathering->families)
            gathering->packed_bytes += seal(each);
        gathering->loose_bytes = 0;
    }
    return true;
}

bool gathering_is_full(const struct gathering *gathering)
{
    return gathering->packed_bytes >= PACKED_BYTES;
}

/* False at the end of the run. */
static bool read_block(struct run_reader *reader)
{
    const struct block *block = run_next(&reader->rest);
    if (!block)
        return false;
    rows_unpack(&reader->rows, block, BLOCK_ALL_COLUMNS);
    reader->row = 0;
    reader->id = reader->rows.ids[0];
    return true;
}

static void sift_down(struct gathering *gathering, size_t place)
{
    struct run_reader **heap = gathering->heap.items, *reader = heap[place];
    for (size_t child; (child = 2 * place + 1) < gathering->heap.count; place = child) {
        child += child + 1 < gathering->heap.count && heap[child + 1]->id < heap[child]->id;
        if (reader->id <= heap[child]->id)
            break;
        heap[place] = heap[child];
    }
    heap[place] = reader;
}

static void open_runs(struct gathering *gathering, struct gathered_family *family)
{
    seal(family);
    VECTOR_FOR_EACH (run, &family->runs) {
        struct run_reader *reader = memory_allocate(sizeof *reader);
        reader->rest = buffer_bytes(run);
        read_block(reader);
        VECTOR_PUSH(&gathering->heap, reader);
    }
    for (size_t place = gathering->heap.count / 2; place-- > 0;)
        sift_down(gathering, place);
}

static void merge_rows(struct gathering *gathering, struct loose_rows *rows)
{
    struct run_reader **heap = gathering->heap.items;
    rows_clear(rows);
    while (rows->count < BLOCK_ROWS && gathering->heap.count > 0) {
        struct run_reader *top = heap[0];
        if (rows->count == 0 || rows->ids[rows->count - 1] != top->id)
            rows_add(rows, &top->rows, top->row);
        if (++top->row < top->rows.count) {
            top->id = top->rows.ids[top->row];
        } else if (!read_block(top)) {
            heap[0] = heap[--gathering->heap.count];
            memory_free(top);
        }
        if (gathering->heap.count > 0)
            sift_down(gathering, 0);
    }
}

static void write_rows(const struct gathered_family *family, const struct loose_rows *rows,
                       struct record_writer *records)
{
    const char *at = family->signature.data;
    struct record_head head = {RECORD_ROWS, (unsigned)varint_read(&at)};
    head.numbers[0] = (int64_t)varint_read(&at);
    head.key = prefixed_read(&at);
    struct bytes fields[TABLE_MAX_FIELDS];
    for (unsigned i = 0; i + 1 < family->width; i++)
        fields[i] = prefixed_read(&at);
    rows_record_write_as(records, &head, fields, rows);
    record_end_group(records);
}

static void free_family(struct gathered_family *family)
{
    VECTOR_FOR_EACH (run, &family->runs)
        buffer_free(run);
    VECTOR_FREE(&family->runs);
    VECTOR_FREE(&family->ids);
    VECTOR_FREE(&family->cells);
    buffer_free(&family->signature);
}

static int compare_keys(const void *left, const void *right)
{
    const struct gathered_family *a = left, *b = right;
    return (a->keys < b->keys) - (a->keys > b->keys);
}

bool gathering_drain_some(struct gathering *gathering, struct record_writer *records)
{
    if (gathering->drained_families == gathering->families.count) {
        gathering_free(gathering);
        return false;
    }
    /* The largest first, since the first of a pattern decides its table's type and the order of its columns.
     */
    if (gathering->drained_families == 0 && gathering->heap.count == 0)
        qsort(gathering->families.items, gathering->families.count, sizeof(struct gathered_family),
              compare_keys);
    struct gathered_family *family = &gathering->families.items[gathering->drained_families];
    if (gathering->heap.count == 0)
        open_runs(gathering, family);
    struct loose_rows rows;
    merge_rows(gathering, &rows);
    write_rows(family, &rows, records);
    if (gathering->heap.count == 0) {
        free_family(family);
        gathering->drained_families++;
    }
    return true;
}

void gathering_free(struct gathering *gathering)
{
    VECTOR_FOR_EACH (family, &gathering->families)
        free_family(family);
    VECTOR_FOR_EACH (reader, &gathering->heap)
        memory_free(*reader);
    VECTOR_FREE(&gathering->families);
    VECTOR_FREE(&gathering->heap);
    buffer_free(&gathering->signature);
    *gathering = (struct gathering){0};
}
