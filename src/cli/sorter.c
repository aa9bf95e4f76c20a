#include "cli/sorter.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/radix.h"
#include "cli/cell.h"
#include "cli/packed.h"
#include "cli/temporary.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RUN_BYTES = 32 * MIB, /* of records and their entries */
    READ_BYTES = 32 * KIB,
    PREFETCH_DISTANCE = 16,
    /* Fewer entries than this, or ids that agree for longer, are sorted by comparing them. */
    LEAST_RADIX_ENTRIES = 256,
    MOST_LEVELS = 32,
    LEVEL_BYTES = 7,
};

struct run {
    off_t start, end; /* in the file */

    /* During a pass: */
    off_t position;
    struct buffer window;
    size_t window_used;
    struct record head;
    uint64_t head_rank;
};

struct sorter {
    FILE *file;
    char file_buffer[256 * KIB];

    /* The run being gathered. A record is its packed id, then its packed payload. Its rank decides most
     * comparisons without a look at the id. */
    struct buffer records;
    struct ranked *entries, *spare_entries;
    size_t entry_count;
    bool in_order;

    struct run *runs;
    size_t run_count;

    /* The runs that have records left, with the least head on top. */
    struct run **heap;
    size_t heap_count;
    bool top_delivered;
};

struct sorter *sorter_create(void)
{
    struct sorter *sorter = memory_allocate_zeroed(sizeof *sorter);
    sorter->entries = memory_allocate(RUN_BYTES);
    sorter->spare_entries = memory_allocate(RUN_BYTES);
    sorter->in_order = true;

    sorter->file = fdopen(temporary_open(), "w");
    if (!sorter->file)
        temporary_fail(errno);
    setvbuf(sorter->file, sorter->file_buffer, _IOFBF, sizeof sorter->file_buffer);
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    for (size_t i = 0; i < sorter->run_count; i++)
        buffer_free(&sorter->runs[i].window);
    fclose(sorter->file);
    buffer_free(&sorter->records);
    memory_free(sorter->entries);
    memory_free(sorter->spare_entries);
    memory_free(sorter->runs);
    memory_free(sorter->heap);
    memory_free(sorter);
}

static uint64_t rank_of(struct bytes id)
{
    uint64_t value;
    return digits_to_u64(id, &value) ? value : UINT64_MAX;
}

static int compare_equal_ranks(struct bytes a, struct bytes b)
{
    bool a_digits = all_digits(a), b_digits = all_digits(b);
    if (a_digits != b_digits)
        return a_digits ? -1 : 1;
    if (a_digits && a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return bytes_compare(a, b);
}

static int compare_entries(const void *left, const void *right, void *records)
{
    const struct ranked *a = left, *b = right;
    if (LIKELY(a->rank != b->rank))
        return a->rank < b->rank ? -1 : 1;
    int order =
        compare_equal_ranks(packed_at((char *)records + a->offset), packed_at((char *)records + b->offset));
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

/* What orders ids that are equal at each level before. rank_of is level 0. */
static uint64_t rank_at_level(struct bytes id, unsigned level)
{
    if (level == 1)
        return all_digits(id) ? id.length : UINT64_MAX;
    struct bytes rest = bytes_slice(id, MIN((size_t)(level - 2) * LEVEL_BYTES, id.length), id.length);
    rest = bytes_head(rest, LEVEL_BYTES);
    return __builtin_bswap64(bytes_to_word(rest)) | rest.length;
}

/* The entries have their ranks of that level. */
static void sort_entries(struct sorter *sorter, struct ranked *entries, size_t count, unsigned level)
{
    char *records = sorter->records.data;
    radix_sort(entries, sorter->spare_entries, count);
    for (struct ranked *first = entries, *next = first, *end = entries + count; first < end; first = next) {
        while (next < end && next->rank == first->rank)
            next++;
        size_t equal = (size_t)(next - first);
        if (equal >= LEAST_RADIX_ENTRIES && level < MOST_LEVELS) {
            for (struct ranked *entry = first; entry < next; entry++)
                entry->rank = rank_at_level(packed_at(records + entry->offset), level + 1);
            sort_entries(sorter, first, equal, level + 1);
        } else if (equal > 1) {
            qsort_r(first, equal, sizeof *first, compare_entries, records);
        }
    }
}

static void write_bytes(struct sorter *sorter, const char *start, const char *end)
{
    if (fwrite_unlocked(start, (size_t)(end - start), 1, sorter->file) != 1)
        temporary_fail(errno);
}

static const char *packed_end(const char *start)
{
    struct bytes item = packed_at(start);
    return item.data + item.length;
}

static void write_run(struct sorter *sorter)
{
    char *records = sorter->records.data;
    if (sorter->in_order) {
        write_bytes(sorter, records, records + sorter->records.length);
    } else {
        sort_entries(sorter, sorter->entries, sorter->entry_count, 0);
        for (size_t i = 0; i < sorter->entry_count; i++) {
            if (i + PREFETCH_DISTANCE < sorter->entry_count)
                cache_fetch(records + sorter->entries[i + PREFETCH_DISTANCE].offset);
            const char *start = records + sorter->entries[i].offset;
            write_bytes(sorter, start, packed_end(packed_end(start)));
        }
    }
    if (fflush(sorter->file) != 0)
        temporary_fail(errno);

    off_t end = ftello(sorter->file);
    sorter->runs = memory_resize(sorter->runs, (sorter->run_count + 1) * sizeof *sorter->runs);
    sorter->runs[sorter->run_count++] =
        (struct run){.start = end - (off_t)sorter->records.length, .end = end};
    sorter->records.length = sorter->entry_count = 0;
    sorter->in_order = true;
}

void sorter_add(struct sorter *sorter, struct record record)
{
    if (sorter->records.length + (sorter->entry_count + 1) * sizeof(struct ranked) > RUN_BYTES)
        write_run(sorter);

    struct ranked *entry = &sorter->entries[sorter->entry_count++];
    *entry = (struct ranked){rank_of(record.id), sorter->records.length};
    packed_append(&sorter->records, record.id);
    packed_append(&sorter->records, record.payload);
    if (sorter->in_order && sorter->entry_count > 1)
        sorter->in_order = compare_entries(entry - 1, entry, sorter->records.data) < 0;
}

/* Brings the run's next `count` bytes into its window, or as many as are left, and returns their start. */
static const char *look_ahead(const struct sorter *sorter, struct run *run, size_t count)
{
    while (UNLIKELY(run->window.length - run->window_used < count) && run->position < run->end) {
        buffer_consume(&run->window, run->window_used);
        run->window_used = 0;

        size_t wanted = MIN(MAX(count, READ_BYTES) - run->window.length, (size_t)(run->end - run->position));
        ssize_t got =
            pread(fileno(sorter->file), buffer_reserve(&run->window, wanted), wanted, run->position);
        if (got <= 0)
            temporary_fail(errno);
        run->window.length += (size_t)got;
        run->position += got;
    }
    return run->window.data + run->window_used;
}

/* Where the packed string that starts `offset` bytes ahead in the run ends. */
static size_t measure(const struct sorter *sorter, struct run *run, size_t offset)
{
    const char *start = look_ahead(sorter, run, offset + PACKED_PREFIX_MAX);
    return (size_t)(packed_end(start + offset) - start);
}

static bool read_head(const struct sorter *sorter, struct run *run)
{
    if (run->window_used == run->window.length && run->position == run->end)
        return false;

    size_t id_size = measure(sorter, run, 0), size = measure(sorter, run, id_size);
    const char *start = look_ahead(sorter, run, size);
    run->head = (struct record){packed_at(start), packed_at(start + id_size)};
    run->head_rank = rank_of(run->head.id);
    run->window_used += size;
    return true;
}

static bool comes_before(const struct run *a, const struct run *b)
{
    if (LIKELY(a->head_rank != b->head_rank))
        return a->head_rank < b->head_rank;
    int order = compare_equal_ranks(a->head.id, b->head.id);
    return order ? order < 0 : a->start < b->start;
}

static void sift_down(struct sorter *sorter, size_t slot)
{
    struct run **heap = sorter->heap, *run = heap[slot];
    for (size_t child; (child = 2 * slot + 1) < sorter->heap_count; slot = child) {
        if (child + 1 < sorter->heap_count && comes_before(heap[child + 1], heap[child]))
            child++;
        if (!comes_before(heap[child], run))
            break;
        heap[slot] = heap[child];
    }
    heap[slot] = run;
}

void sorter_rewind(struct sorter *sorter)
{
    if (sorter->entry_count > 0)
        write_run(sorter);

    sorter->heap = memory_resize(sorter->heap, (sorter->run_count + 1) * sizeof(struct run *));
    sorter->heap_count = 0;
    sorter->top_delivered = false;
    for (size_t i = 0; i < sorter->run_count; i++) {
        struct run *run = &sorter->runs[i];
        run->position = run->start;
        run->window.length = run->window_used = 0;
        if (read_head(sorter, run))
            sorter->heap[sorter->heap_count++] = run;
    }
    for (size_t slot = sorter->heap_count / 2; slot-- > 0;)
        sift_down(sorter, slot);
}

bool sorter_next(struct sorter *sorter, struct record *record)
{
    if (sorter->top_delivered) {
        if (!read_head(sorter, sorter->heap[0]))
            sorter->heap[0] = sorter->heap[--sorter->heap_count];
        sift_down(sorter, 0);
    }
    sorter->top_delivered = sorter->heap_count > 0;
    if (sorter->top_delivered)
        *record = sorter->heap[0]->head;
    return sorter->top_delivered;
}
