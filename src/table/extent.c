#include "table/extent.h"

#include "base/search.h"
#include "base/varint.h"

void extent_free(struct extent *extent)
{
    VECTOR_FREE(&extent->pages);
    VECTOR_FREE(&extent->tallies);
    memory_free(extent);
}

size_t extent_memory(const struct extent *extent)
{
    return sizeof *extent + extent->pages.capacity * sizeof(struct cold_page) +
           extent->tallies.capacity * sizeof(struct column_tally);
}

/* In a large table each step of a search misses the cache. Ids are spread about evenly over one file, so the
 * search starts from a guess, and widens only as far as that is off. */
size_t extent_page(const struct extent *extent, uint64_t id)
{
    const struct cold_page *pages = extent->pages.items;
    size_t count = extent->pages.count;
    double share = (double)(id - extent->first_id) / ((double)(extent->last_id - extent->first_id) + 1);
    size_t first = MIN((size_t)(share * (double)count), count - 1), end = first + 1;
    for (size_t step = 1; pages[first].first_id > id; step *= 2)
        first -= MIN(step, first);
    for (size_t step = 1; end < count && pages[end].first_id <= id; step *= 2)
        end = MIN(end + step, count);
    return first + SEARCH_FIRST(i, end - first, pages[first + i].first_id <= id) - 1;
}

uint64_t extent_page_last_id(const struct extent *extent, size_t page)
{
    return page + 1 < extent->pages.count ? extent->pages.items[page + 1].first_id - 1 : extent->last_id;
}

size_t extent_page_size(const struct extent *extent, size_t page)
{
    uint64_t end = page + 1 < extent->pages.count ? extent->pages.items[page + 1].offset : extent->file.size;
    return end - extent->pages.items[page].offset;
}

void extent_count(struct extent *extent, const struct loose_rows *rows)
{
    extent->rows += rows->count;
    extent->file_rows += rows->count;
    while (extent->tallies.count < rows->columns)
        VECTOR_PUSH(&extent->tallies, (struct column_tally){.least = INT64_MAX, .most = INT64_MIN});
    for (unsigned i = 0; i < rows->columns; i++) {
        struct column_tally tally = extent->tallies.items[i];
        for (uint64_t rest = rows->cells[i].present; rest; rest &= rest - 1) {
            int64_t value = rows->cells[i].values[bits_lowest(rest)];
            tally = (struct column_tally){tally.cells + 1, MIN(tally.least, value), MAX(tally.most, value),
                                          tally.sum + (uint128_t)value};
        }
        extent->tallies.items[i] = tally;
    }
}

void extent_uncount(struct extent *extent, const struct block *block, unsigned row)
{
    extent->rows--;
    for (unsigned i = 0; i < MIN(block->columns, extent->tallies.count); i++) {
        int64_t value;
        if (rows_get(block, row, i, &value)) {
            extent->tallies.items[i].cells--;
            extent->tallies.items[i].sum -= (uint128_t)value;
        }
    }
}

static void put(struct buffer *description, uint64_t number)
{
    buffer_commit(description, varint_write(buffer_reserve(description, VARINT_MAX_SIZE), number));
}

void extent_describe(const struct extent *extent, uint64_t columns, struct buffer *description)
{
    columns &= extent->columns & bits_mask((unsigned)extent->tallies.count);
    put(description, extent->first_id);
    put(description, extent->last_id);
    put(description, extent->file_rows);
    put(description, extent->rows);
    put(description, columns);
    for (; columns; columns &= columns - 1) {
        const struct column_tally *tally = &extent->tallies.items[bits_lowest(columns)];
        put(description, tally->cells);
        put(description, zigzag(tally->least));
        put(description, zigzag(tally->most));
        put(description, (uint64_t)tally->sum);
        put(description, (uint64_t)(tally->sum >> 64));
    }
    for (size_t i = 0; i < extent->pages.count; i++) {
        put(description, extent->pages.items[i].first_id - extent->pages.items[i - (i > 0)].first_id);
        put(description, extent_page_size(extent, i));
    }
}

static bool take_tallies(struct extent *extent, struct bytes *input)
{
    size_t count = bits_needed(extent->columns);
    extent->tallies.items = memory_allocate_zeroed(MAX(count, 1) * sizeof(struct column_tally));
    extent->tallies.count = extent->tallies.capacity = count;
    for (uint64_t rest = extent->columns; rest; rest &= rest - 1) {
        uint64_t cells, least, most, low, high;
        if (!varint_take(input, &cells) || !varint_take(input, &least) || !varint_take(input, &most) ||
            !varint_take(input, &low) || !varint_take(input, &high) || cells > extent->rows)
            return false;
        extent->tallies.items[bits_lowest(rest)] =
            (struct column_tally){cells, unzigzag(least), unzigzag(most), (uint128_t)high << 64 | low};
    }
    return true;
}

static bool take_pages(struct extent *extent, struct bytes input)
{
    uint64_t id = extent->first_id, offset = COLD_HEADER_SIZE, step, size;
    for (; input.length > 0; offset += size) {
        if (!varint_take(&input, &step) || !varint_take(&input, &size) || step > extent->last_id - id ||
            (step == 0) != (extent->pages.count == 0) || size == 0 || size > COLD_MAX_FILE_SIZE - offset)
            return false;
        id += step;
        VECTOR_PUSH(&extent->pages, (struct cold_page){id, (uint32_t)offset});
    }
    VECTOR_FIT(&extent->pages);
    return extent->pages.count > 0 && offset == extent->file.size;
}

struct extent *extent_from(struct cold_file file, struct bytes description)
{
    struct extent *extent = memory_allocate(sizeof *extent);
    *extent = (struct extent){file, .listed = true};
    if (varint_take(&description, &extent->first_id) && varint_take(&description, &extent->last_id) &&
        varint_take(&description, &extent->file_rows) && varint_take(&description, &extent->rows) &&
        varint_take(&description, &extent->columns) && extent->first_id <= extent->last_id &&
        extent->rows <= extent->file_rows && take_tallies(extent, &description) &&
        take_pages(extent, description))
        return extent;
    extent_free(extent);
    return NULL;
}
