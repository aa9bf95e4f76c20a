#include "log/frames.h"

#include "base/digest.h"
#include "base/disk.h"
#include "base/varint.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FORMAT_VERSION = 1,
    BYTE_ORDER_MARK = 0x0102,
    FLAG_AFTER_GAP = 1,
    FRAME_MAX_PAYLOAD = 32 * 1024,
    FRAME_MAX_HEAD = 3 + 4,
    FRAME_MAX_SIZE = FRAME_MAX_HEAD + FRAME_MAX_PAYLOAD,
    TRANSFER_SIZE = 256 * 1024,
    /* The mark of a note: a frame before a batch, which says how much of the file had been synced. */
    NOTE_MARK = 2 * sizeof(uint64_t),
    SECTOR_SIZE = 512,
};

static const char MAGICS[][9] = {[FILE_SEGMENT] = "SUANPLOG", [FILE_SNAPSHOT] = "SUANSNAP"};

struct packed_header {
    char magic[8];
    uint32_t version;
    uint16_t byte_order, flags;
    uint64_t history, sequence, position;
    int64_t time_ms;
    uint64_t salt, checksum;
};

_Static_assert(sizeof(struct packed_header) == FILE_HEADER_SIZE, "the header has no padding");

static uint64_t header_checksum(const struct packed_header *packed)
{
    return digest_plain((struct bytes){(const char *)packed, offsetof(struct packed_header, checksum)}, 0);
}

void file_header_pack(char to[FILE_HEADER_SIZE], enum file_kind kind, const struct file_header *header)
{
    struct packed_header packed = {.version = FORMAT_VERSION,
                                   .byte_order = BYTE_ORDER_MARK,
                                   .flags = header->after_gap ? FLAG_AFTER_GAP : 0,
                                   .history = header->history,
                                   .sequence = header->sequence,
                                   .position = header->position,
                                   .time_ms = header->time_ms,
                                   .salt = header->salt};
    memcpy(packed.magic, MAGICS[kind], sizeof packed.magic);
    packed.checksum = header_checksum(&packed);
    memcpy(to, &packed, sizeof packed);
}

int frame_writer_create(struct frame_writer *writer, int folder, const char *name, enum file_kind kind,
                        const struct file_header *header)
{
    *writer = (struct frame_writer){.salt = header->salt, .size = FILE_HEADER_SIZE};
    int error = disk_open(folder, name, DISK_CREATE, &writer->fd);
    if (error)
        return error;
    char packed[FILE_HEADER_SIZE];
    file_header_pack(packed, kind, header);
    error = disk_write(writer->fd, 0, (struct bytes){packed, sizeof packed});
    if (error) {
        disk_close(writer->fd);
        disk_remove(folder, name);
        writer->fd = -1;
    }
    return error;
}

/* A frame's `mark` is twice its length, plus one if it ends its batch. */
static uint32_t frame_checksum(uint64_t salt, uint64_t offset, uint64_t mark, struct bytes payload)
{
    return (uint32_t)digest_plain(payload, salt + (offset << 17) + mark);
}

uint64_t frames_size(uint64_t length)
{
    return length + (length / FRAME_MAX_PAYLOAD + 1) * FRAME_MAX_HEAD;
}

/* `scratch` is to go into the file at `offset`. */
static void pack_frame(struct buffer *scratch, uint64_t salt, uint64_t offset, struct bytes payload,
                       bool last)
{
    uint64_t mark = 2 * payload.length + last;
    char *to = varint_write(buffer_reserve(scratch, FRAME_MAX_HEAD + payload.length), mark);
    save_u32(to, frame_checksum(salt, offset + scratch->length, mark, payload));
    buffer_commit(scratch, bytes_copy(to + 4, payload));
}

int frame_writer_add(struct frame_writer *writer, struct bytes batch, struct buffer *scratch)
{
    uint64_t size = writer->size;
    scratch->length = 0;
    if (writer->size_to_note > writer->noted_size)
        pack_frame(scratch, writer->salt, size,
                   (struct bytes){(const char *)&writer->size_to_note, NOTE_MARK / 2}, false);
    for (bool last = false; !last;) {
        struct bytes payload = bytes_head(batch, FRAME_MAX_PAYLOAD);
        batch = bytes_slice(batch, payload.length, batch.length);
        last = batch.length == 0;
        pack_frame(scratch, writer->salt, size, payload, last);

        if (last || scratch->length >= TRANSFER_SIZE) {
            int error = disk_write(writer->fd, size, buffer_bytes(scratch));
            if (error)
                return error;
            size += scratch->length;
            scratch->length = 0;
        }
    }
    writer->size = size;
    writer->noted_size = writer->size_to_note;
    return 0;
}

static enum frames_outcome unreadable(const struct frame_reader *reader, int error, struct failure *failure)
{
    failure_set_errno(failure, error, "%s cannot be read at offset %" PRIu64, reader->name, reader->offset);
    return FRAMES_UNREADABLE;
}

static enum frames_outcome check_header(const struct frame_reader *reader, const struct packed_header *packed,
                                        enum file_kind kind, struct failure *failure)
{
    /* Every version keeps the magic, the version and the checksum where they are. */
    if (memcmp(packed->magic, MAGICS[kind], sizeof packed->magic) != 0 ||
        packed->checksum != header_checksum(packed)) {
        failure_set(failure, "%s is damaged at offset 0: its header is not valid", reader->name);
        return FRAMES_DAMAGED;
    }
    if (packed->version != FORMAT_VERSION || packed->byte_order != BYTE_ORDER_MARK ||
        packed->flags > FLAG_AFTER_GAP) {
        failure_set(failure, "%s has format version %" PRIu32 ", and this release reads only version %d",
                    reader->name, packed->version, FORMAT_VERSION);
        return FRAMES_UNKNOWN_VERSION;
    }
    return FRAMES_READ;
}

enum frames_outcome frame_reader_open(struct frame_reader *reader, int folder, const char *name,
                                      enum file_kind kind, struct failure *failure)
{
    *reader = (struct frame_reader){.fd = -1, .may_have_holes = kind == FILE_SEGMENT};
    snprintf(reader->name, sizeof reader->name, "%s", name);
    struct disk_facts facts;
    struct packed_header packed;
    size_t got = 0;
    int error = disk_open(folder, name, DISK_READ, &reader->fd);
    error = error ? error : disk_describe(folder, name, &facts);
    error = error ? error : disk_read(reader->fd, 0, &packed, sizeof packed, &got);
    if (error)
        return unreadable(reader, error, failure);
    reader->size = facts.size;
    if (got < sizeof packed) {
        failure_set(failure, "%s is cut short at offset %zu, within its header", name, got);
        return FRAMES_TORN;
    }

    reader->offset = FILE_HEADER_SIZE;
    reader->header = (struct file_header){packed.history, packed.sequence, packed.position,
                                          packed.time_ms, packed.salt,     packed.flags & FLAG_AFTER_GAP};
    return check_header(reader, &packed, kind, failure);
}

/* The file's bytes from `offset` on: enough for any frame, or all that is left. */
static int view(struct frame_reader *reader, uint64_t offset, struct bytes *bytes)
{
    struct buffer *window = &reader->window;
    uint64_t wanted_end = MIN(offset + FRAME_MAX_SIZE, reader->size);
    if (offset < reader->window_offset || wanted_end > reader->window_offset + window->length ||
        !window->data) {
        size_t size = MIN(TRANSFER_SIZE, reader->size - offset);
        window->length = 0;
        reader->window_offset = offset;
        int error = disk_read(reader->fd, offset, buffer_reserve(window, size), size, &window->length);
        if (error)
            return error;
    }
    *bytes = bytes_slice(buffer_bytes(window), offset - reader->window_offset, window->length);
    return 0;
}

struct frame {
    struct bytes payload;
    size_t size;
    bool last, is_note;
};

static bool parse_frame(const struct frame_reader *reader, uint64_t offset, struct bytes bytes,
                        struct frame *frame)
{
    struct bytes rest = bytes;
    uint64_t mark;
    if (!varint_take(&rest, &mark) || mark / 2 > FRAME_MAX_PAYLOAD || rest.length < 4 + mark / 2)
        return false;
    *frame = (struct frame){bytes_slice(rest, 4, 4 + mark / 2), bytes.length - rest.length + 4 + mark / 2,
                            mark % 2, mark == NOTE_MARK};
    return (frame->last || frame->is_note || mark / 2 == FRAME_MAX_PAYLOAD) &&
           load_u32(rest.data) == frame_checksum(reader->header.salt, offset, mark, frame->payload);
}

/* How much of the file a frame says was synced. */
static uint64_t vouched_size(const struct frame *frame, uint64_t offset)
{
    return frame->is_note ? load_u64(frame->payload.data) : frame->payload.length == 0 ? offset : 0;
}

/* Tells damage from what a crash leaves. A write that was cut short has nothing valid after it. A power cut
 * or a failed sync may also keep a later write and lose an earlier one, or some sectors of it, which then
 * read as zeros; but never what was synced. */
static enum frames_outcome diagnose(struct frame_reader *reader, uint64_t bad_offset, struct failure *failure)
{
    bool all_is_blank = true, sector_is_blank = true, found_hole = false;
    for (uint64_t offset = bad_offset; offset < reader->size;) {
        struct bytes bytes;
        struct frame frame;
        int error = view(reader, offset, &bytes);
        if (error)
            return unreadable(reader, error, failure);
        if (bytes.length == 0)
            break;
        if (!parse_frame(reader, offset, bytes, &frame)) {
            sector_is_blank &= bytes.data[0] == 0;
            all_is_blank &= sector_is_blank;
            if (++offset % SECTOR_SIZE == 0) {
                found_hole |= sector_is_blank;
                sector_is_blank = true;
            }
        } else if (reader->may_have_holes && (found_hole || all_is_blank) &&
                   vouched_size(&frame, offset) <= bad_offset) {
            found_hole = true;
            offset += frame.size;
        } else {
            failure_set(failure, "%s is damaged at offset %" PRIu64 ": a checksum does not match",
                        reader->name, bad_offset);
            reader->resumes_at = offset;
            return FRAMES_DAMAGED;
        }
    }
    failure_set(failure, "%s is torn at offset %" PRIu64 ": its last %" PRIu64 " bytes are incomplete",
                reader->name, reader->offset, reader->size - reader->offset);
    return FRAMES_TORN;
}

enum frames_outcome frame_reader_next(struct frame_reader *reader, struct bytes *batch,
                                      struct failure *failure)
{
    if (reader->offset >= reader->size)
        return FRAMES_ENDED;
    reader->batch.length = 0;
    for (uint64_t offset = reader->offset;;) {
        struct bytes bytes;
        struct frame frame;
        int error = view(reader, offset, &bytes);
        if (error)
            return unreadable(reader, error, failure);
        if (!parse_frame(reader, offset, bytes, &frame))
            return diagnose(reader, offset, failure);

        bool alone = frame.last && reader->batch.length == 0;
        reader->noted_size = MAX(reader->noted_size, vouched_size(&frame, offset));
        if (!alone && !frame.is_note)
            buffer_append(&reader->batch, frame.payload);
        offset += frame.size;
        if (frame.last) {
            *batch = alone ? frame.payload : buffer_bytes(&reader->batch);
            reader->offset = offset;
            return FRAMES_READ;
        }
    }
}

void frame_reader_close(struct frame_reader *reader)
{
    if (reader->name[0] && reader->fd >= 0)
        disk_close(reader->fd);
    reader->fd = -1;
    buffer_free(&reader->window);
    buffer_free(&reader->batch);
}
