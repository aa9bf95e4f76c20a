#include "table/page_reader.h"

#include "base/disk.h"

#include <errno.h>

enum {
    /* A group of reads ends once it has this much. */
    GROUP_BYTES = DISK_MAX_REQUESTS * DISK_ALIGNMENT
};

/* Reads that go to the device together. Neighbours that are for one page share a request. */
struct group {
    size_t count, bytes;
    struct disk_request requests[DISK_MAX_REQUESTS];
    struct cold_path paths[DISK_MAX_REQUESTS];
};

struct reader {
    struct buffer pages, repacked;
    struct bytes run;
};

static bool is_same_page(const struct page_read *read, const struct page_read *other)
{
    return read->file_id == other->file_id && read->offset == other->offset;
}

/* Returns the first read that is left out. */
static struct page_read *gather(struct group *group, struct page_read *first, const struct page_read *end)
{
    group->count = group->bytes = 0;
    struct page_read *read = first;
    for (; read < end; read++) {
        if (read > first && is_same_page(read, read - 1))
            continue;
        if (group->bytes >= GROUP_BYTES)
            break;
        size_t lead = read->offset % DISK_ALIGNMENT, size = lead + read->size;
        size += -size % DISK_ALIGNMENT;
        group->paths[group->count] = cold_file_path(read->file_id);
        group->requests[group->count] =
            (struct disk_request){group->paths[group->count].text, read->offset - lead, size};
        group->count++;
        group->bytes += size;
    }
    return read;
}

static void read_group(struct reader *reader, struct group *group, int home)
{
    char *to = buffer_reserve(&reader->pages, group->bytes + DISK_ALIGNMENT + BULK_PADDING);
    to += -(uintptr_t)to % DISK_ALIGNMENT;
    for (size_t i = 0; i < group->count; to += group->requests[i++].size)
        group->requests[i].to = to;
    disk_read_together(home, group->requests, group->count);
}

static int open_page(struct reader *reader, const struct disk_request *request, const struct page_read *read)
{
    size_t lead = read->offset - request->offset;
    if (request->error || request->got < lead + read->size)
        return request->error ? request->error : EBADMSG;
    struct bytes page = {request->to + lead, read->size};
    bool valid = cold_page_open(page, read->file_id, read->offset, &reader->run) == read->size &&
                 run_lies_in(reader->run, (struct id_span){read->first_id, read->last_id});
    return valid ? 0 : EBADMSG;
}

static struct piece *add_piece(struct page_read *read, uint64_t first_id, uint64_t last_id, size_t extra)
{
    struct piece *piece = memory_allocate(sizeof *piece + extra);
    *piece = (struct piece){read->pieces, read->wanted->serial, first_id, last_id, read->wanted->page};
    return read->pieces = piece;
}

static const struct block *with_columns(struct reader *reader, const struct block *block, uint64_t columns)
{
    if ((bits_mask(block->columns) & ~columns) == 0)
        return block;
    struct loose_rows rows;
    rows_unpack(&rows, block, columns);
    reader->repacked.length = 0;
    run_add_rows(&reader->repacked, &rows);
    return (const struct block *)reader->repacked.data;
}

/* A block stands for the ids up to the next one's. */
static void cut_pieces(struct reader *reader, struct page_read *read)
{
    struct bytes run = reader->run;
    uint64_t first_id = read->first_id;
    for (const struct block *block = run_next(&run), *next; block; block = next) {
        next = run_next(&run);
        uint64_t last_id = next ? block_id(next, 0) - 1 : read->last_id;
        if (first_id <= read->wanted->last_id && last_id >= read->wanted->first_id) {
            block = with_columns(reader, block, read->columns);
            struct piece *piece = add_piece(read, first_id, last_id, block_size(block) + BULK_PADDING);
            piece->block = memcpy(piece + 1, block, block_size(block) + BULK_PADDING);
        }
        first_id = last_id + 1;
    }
}

void read_job_run(struct read_job *job)
{
    struct reader reader = {0};
    struct group group;
    job->page_count = 0;
    for (struct page_read *read = job->reads.items, *end = read + job->reads.count; read < end;) {
        struct page_read *first = read, *group_end = gather(&group, first, end);
        read_group(&reader, &group, job->home);
        const struct disk_request *request = group.requests;
        const struct piece *last = NULL; /* which often has the next id too */
        job->page_count += group.count;
        for (int error = 0; read < group_end; read++) {
            if (read == first || !is_same_page(read, read - 1)) {
                error = open_page(&reader, request++, read);
                last = NULL;
            }
            if (last && last->first_id <= read->wanted->first_id && read->wanted->last_id <= last->last_id)
                continue;
            if (error)
                add_piece(read, read->first_id, read->last_id, 0)->error = error;
            else
                cut_pieces(&reader, read);
            last = read->pieces;
        }
    }
    buffer_free(&reader.pages);
    buffer_free(&reader.repacked);
}
