#include "table/merge.h"

enum {
    /* Pages end where the device's do, so that most reads take one of those. */
    DEVICE_PAGE_SIZE = 4096,
    MOST_PADDING = 256,
    /* Wide rows make longer pages, so that the index stays below a tenth of a byte for each. */
    LEAST_PAGE_ROWS = 256,
    LONGEST_PAGE_SIZE = 64 * 1024,
};

/* Rows in order of id: of a run, and then of the pages that follow it in a file. */
struct source {
    struct bytes run, image;
    uint64_t file_id, offset, columns;
    const struct block *block;
    unsigned row;
    struct loose_rows rows; /* of that */
};

struct merge {
    struct merge_job *job;
    struct source hot, old, masks;
    struct loose_rows rows; /* of the next block */

    struct extent *extent; /* that is being written, or NULL */
    struct buffer image;
    size_t part_size, page_rows;
};

/* Whether the source has a row left, which is then `row` of its `rows`. */
static bool has_row(struct source *source)
{
    if (source->row < source->rows.count)
        return true;
    if (source->run.length == 0 && source->offset < source->image.length)
        source->offset += cold_page_open(bytes_slice(source->image, source->offset, source->image.length),
                                         source->file_id, source->offset, &source->run);
    source->block = run_next(&source->run);
    if (source->block) {
        rows_unpack(&source->rows, source->block, source->columns);
        source->row = 0;
    }
    return source->block;
}

static uint64_t next_id(const struct source *source)
{
    return source->rows.ids[source->row];
}

static void end_page(struct merge *merge, size_t padding)
{
    const struct extent *extent = merge->extent;
    cold_page_end(&merge->image, extent->file.id, extent->pages.items[extent->pages.count - 1].offset,
                  padding);
    merge->page_rows = 0;
}

static void end_file(struct merge *merge, uint64_t last_id)
{
    struct extent *extent = merge->extent;
    if (merge->page_rows > 0)
        end_page(merge, 0);
    cold_image_end(&merge->image, extent->file.id);
    extent->file.size = merge->image.length;
    extent->last_id = last_id;
    VECTOR_FIT(&extent->pages);
    VECTOR_FIT(&extent->tallies);
    merge->job->write_error = cold_file_store(merge->job->home, extent->file.id, buffer_bytes(&merge->image));
    merge->extent = NULL;
}

static void start_file(struct merge *merge, uint64_t first_id)
{
    struct merge_job *job = merge->job;
    merge->extent = memory_allocate(sizeof *merge->extent);
    *merge->extent = (struct extent){{job->first_file_id + job->extents.count},
                                     .first_id = job->extents.count ? first_id : job->first_id,
                                     .columns = BLOCK_ALL_COLUMNS};
    VECTOR_PUSH(&job->extents, merge->extent);
    cold_image_start(&merge->image);
}

static void end_page_if_full(struct merge *merge, size_t block_size)
{
    const struct extent *extent = merge->extent;
    size_t slack = -merge->image.length % DEVICE_PAGE_SIZE,
           size = merge->image.length - extent->pages.items[extent->pages.count - 1].offset;
    if (block_size > slack && (merge->page_rows >= LEAST_PAGE_ROWS || size >= LONGEST_PAGE_SIZE))
        end_page(merge, slack <= MOST_PADDING ? slack : 0);
}

static void write_block(struct merge *merge, const struct block *block, const struct loose_rows *rows)
{
    uint64_t first_id = rows->ids[0];
    if (merge->page_rows > 0)
        end_page_if_full(merge, run_stride(block));
    if (merge->extent && merge->page_rows == 0 && merge->image.length >= merge->part_size &&
        merge->job->extents.count < MERGE_MAX_FILES)
        end_file(merge, first_id - 1);
    if (!merge->extent)
        start_file(merge, first_id);

    struct extent *extent = merge->extent;
    if (merge->page_rows == 0) {
        struct cold_page page = {extent->pages.count ? first_id : extent->first_id,
                                 (uint32_t)merge->image.length};
        VECTOR_PUSH(&extent->pages, page);
        cold_page_start(&merge->image);
    }
    run_add_block(&merge->image, block);
    merge->page_rows += rows->count;
    extent_count(extent, rows);
}

static void write_gathered_rows(struct merge *merge)
{
    union block_draft draft;
    write_block(merge, rows_pack(&draft, &merge->rows), &merge->rows);
    rows_clear(&merge->rows);
}

static bool is_masked(struct source *masks, uint64_t id)
{
    while (has_row(masks) && next_id(masks) < id)
        masks->row++;
    return has_row(masks) && next_id(masks) == id;
}

/* NULL at the end. */
static struct source *next_source(struct merge *merge)
{
    struct source *hot = &merge->hot, *old = &merge->old;
    while (has_row(old) &&
           (is_masked(&merge->masks, next_id(old)) || (has_row(hot) && next_id(hot) == next_id(old))))
        old->row++;
    if (!has_row(old))
        return has_row(hot) ? hot : NULL;
    return has_row(hot) && next_id(hot) < next_id(old) ? hot : old;
}

static bool has_row_up_to(struct source *source, uint64_t id)
{
    return has_row(source) && next_id(source) <= id;
}

/* Whether the next block to be written is the source's own. Most are, so that is worth not packing again. */
static bool keeps_block(struct merge *merge, const struct source *source)
{
    if (source->row > 0 || merge->rows.count > 0 || source->rows.count < BLOCK_ROWS ||
        bits_mask(source->block->columns) & ~source->columns)
        return false;
    /* In a file, a block's base is its first id. */
    if (source->block->base_id != source->rows.ids[0])
        return false;
    uint64_t last_id = source->rows.ids[BLOCK_ROWS - 1];
    return source == &merge->hot
               ? !has_row_up_to(&merge->old, last_id)
               : !has_row_up_to(&merge->hot, last_id) && !has_row_up_to(&merge->masks, last_id);
}

static void write_files(struct merge *merge)
{
    struct merge_job *job = merge->job;
    for (struct source *source; !job->write_error && (source = next_source(merge));) {
        if (keeps_block(merge, source)) {
            write_block(merge, source->block, &source->rows);
            source->row = BLOCK_ROWS;
            continue;
        }
        rows_add(&merge->rows, &source->rows, source->row++);
        if (merge->rows.count == BLOCK_ROWS)
            write_gathered_rows(merge);
    }
    if (merge->rows.count > 0 && !job->write_error)
        write_gathered_rows(merge);
    if (merge->extent && !job->write_error)
        end_file(merge, job->last_id);
}

static void merge_with(struct merge_job *job, struct bytes old_image)
{
    struct merge *merge = memory_allocate_zeroed(sizeof *merge);
    merge->job = job;
    merge->hot.run = buffer_bytes(&job->hot);
    merge->hot.columns = BLOCK_ALL_COLUMNS;
    merge->masks.run = buffer_bytes(&job->masks);
    merge->old.image = old_image;
    merge->old.file_id = job->old.id;
    merge->old.offset = COLD_HEADER_SIZE;
    merge->old.columns = job->old_columns;

    /* Even parts, with a margin, so that the last is not a scrap. */
    size_t total = old_image.length + job->hot.length, even = total / (total / job->file_size + 1);
    merge->part_size = even + even / 8;
    buffer_reserve(&merge->image, merge->part_size + 2 * (size_t)DEVICE_PAGE_SIZE);
    write_files(merge);
    buffer_free(&merge->image);
    memory_free(merge);
}

static void discard_extents(struct merge_job *job)
{
    while (job->extents.count > 0)
        extent_free(job->extents.items[--job->extents.count]);
}

void merge_job_run(struct merge_job *job)
{
    for (size_t i = 0; i < job->doomed.count; i++)
        cold_file_remove(job->home, job->doomed.items[i].id);

    struct buffer old_image = {0};
    job->read_error = job->old.size ? cold_file_load(job->home, job->old, &old_image) : 0;
    if (!job->read_error && old_image.length + job->hot.length > 0)
        merge_with(job, buffer_bytes(&old_image));
    buffer_free(&old_image);
    if (!job->write_error)
        return;
    for (size_t i = 0; i < job->extents.count; i++)
        cold_file_remove(job->home, job->extents.items[i]->file.id);
    discard_extents(job);
}

void merge_job_free(struct merge_job *job)
{
    discard_extents(job);
    VECTOR_FREE(&job->extents);
    VECTOR_FREE(&job->doomed);
    buffer_free(&job->hot);
    buffer_free(&job->masks);
    *job = (struct merge_job){0};
}
