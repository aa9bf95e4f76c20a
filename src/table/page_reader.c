#include "table/page_reader.h"

#include "base/disk.h"

#include <errno.h>

enum {
    /* How many reads the disk is given at once. Each holds a descriptor. */
    DEPTH = 32
};

struct opened {
    int fd, error;
};

struct reader {
    struct opened files[DEPTH];
    struct buffer page, repacked;
    struct bytes run;
    int error;
};

static bool is_same_page(const struct page_read *read, const struct page_read *other)
{
    return read->wanted->file_id == other->wanted->file_id && read->offset == other->offset;
}

/* Sets the disk to work, and does not wait. */
static struct opened announce(int home, const struct page_read *read)
{
    struct opened file;
    file.error = disk_open(home, cold_file_path(read->wanted->file_id).text, DISK_READ, &file.fd);
    if (!file.error)
        disk_expect(file.fd, read->offset, read->size);
    return file;
}

static int load_page(struct reader *reader, struct opened file, const struct page_read *read)
{
    if (file.error)
        return file.error;
    int error = cold_file_read(file.fd, read->offset, read->size, &reader->page);
    disk_close(file.fd);
    if (error)
        return error;
    size_t size =
        cold_page_open(buffer_bytes(&reader->page), read->wanted->file_id, read->offset, &reader->run);
    return size == read->size ? 0 : EBADMSG;
}

static struct piece *add_piece(struct page_read *read, uint64_t first_id, uint64_t last_id, size_t extra)
{
    struct piece *piece = memory_allocate(sizeof *piece + extra);
    *piece = (struct piece){read->pieces, read->wanted->file_id, first_id, last_id, read->wanted->page};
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
        uint64_t last_id = next ? next->base_id - 1 : read->last_id;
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
    struct page_read *reads = job->reads.items;
    for (size_t i = 0, announced = 0; i < job->reads.count; i++) {
        for (; announced < MIN(job->reads.count, i + DEPTH); announced++) {
            if (announced == 0 || !is_same_page(&reads[announced], &reads[announced - 1]))
                reader.files[announced % DEPTH] = announce(job->home, &reads[announced]);
        }
        if (i == 0 || !is_same_page(&reads[i], &reads[i - 1]))
            reader.error = load_page(&reader, reader.files[i % DEPTH], &reads[i]);
        if (reader.error)
            add_piece(&reads[i], reads[i].first_id, reads[i].last_id, 0)->error = reader.error;
        else
            cut_pieces(&reader, &reads[i]);
    }
    buffer_free(&reader.page);
    buffer_free(&reader.repacked);
}
