#include "rdb/input.h"

#include "base/disk.h"

#include <lzf.h>

enum {
    FILL_SIZE = 256 * 1024,
    SHOWN_KEY_LENGTH = 64,
    /* Three bytes of LZF stand for at most 264. */
    MAX_EXPANSION = 88,
};

/* A payload has no key. */
static void name_key(const struct rdb_reader *reader, struct buffer *text)
{
    buffer_printf(text, reader->key.data ? "the key " : "the value");
    if (!reader->key.data)
        return;
    buffer_append_quoted(text, bytes_head(reader->key, SHOWN_KEY_LENGTH));
    buffer_printf(text, "%s in database %u", reader->key.length > SHOWN_KEY_LENGTH ? "..." : "",
                  reader->database);
}

static bool fail_with(struct rdb_reader *reader, struct buffer *text)
{
    failure_set(&reader->failure, "at offset %" PRIu64 ", %s", reader->step_offset, text->data);
    buffer_free(text);
    return false;
}

bool rdb_refuse_key(struct rdb_reader *reader, const char *format, ...)
{
    struct buffer text = {0};
    name_key(reader, &text);
    buffer_append_byte(&text, ' ');
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return fail_with(reader, &text);
}

bool rdb_refuse(struct rdb_reader *reader, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (reader->place == RDB_IN_VALUE && reader->key.data) {
        buffer_printf(&text, ", in ");
        name_key(reader, &text);
    }
    return fail_with(reader, &text);
}

NEVER_INLINE bool rdb_starve(struct rdb_reader *reader)
{
    reader->starved = !reader->input_ends;
    return !reader->starved &&
           rdb_refuse(reader, "it is cut short (it ends at %" PRIu64 ")", reader->received);
}

NEVER_INLINE bool rdb_take_compressed(struct rdb_reader *reader, struct buffer *room, struct bytes *text)
{
    uint64_t packed_length, length;
    struct bytes packed;
    if (!rdb_take_length(reader, &packed_length) || !rdb_take_length(reader, &length) ||
        !rdb_check_string_length(reader, MAX(length, packed_length)) ||
        !rdb_take(reader, packed_length, &packed))
        return false;
    if (length > 0 && length <= packed_length * MAX_EXPANSION) {
        *text = (struct bytes){buffer_reserve(room, length), length};
        if (lzf_decompress(packed.data, (unsigned)packed_length, room->data, (unsigned)length) == length)
            return true;
    }
    return rdb_refuse(reader, "a compressed string is malformed");
}

bool rdb_take_text(struct rdb_reader *reader, struct buffer *room, struct bytes *text)
{
    struct scalar string;
    if (!rdb_take_string(reader, room, &string))
        return false;
    *text = scalar_bytes(string, string.data ? NULL : buffer_reserve(room, INTEGER_TEXT_SIZE));
    return true;
}

/* A module's id has its name in the top 54 bits. */
bool rdb_take_module_name(struct rdb_reader *reader, char name[RDB_MODULE_NAME_LENGTH + 1])
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint64_t id;
    if (!rdb_take_length(reader, &id))
        return false;
    for (unsigned i = 0; i < RDB_MODULE_NAME_LENGTH; i++)
        name[i] = alphabet[id >> (58 - 6 * i) & 63];
    name[RDB_MODULE_NAME_LENGTH] = '\0';
    return true;
}

uint64_t rdb_checksum_so_far(const struct rdb_reader *reader)
{
    return rdb_checksum(reader->checksum, bytes_head(buffer_bytes(&reader->window),
                                                     reader->window.length - reader->input.length));
}

static char *make_room(struct rdb_reader *reader, size_t size)
{
    if (reader->window.length > reader->input.length) {
        reader->checksum = rdb_checksum_so_far(reader);
        buffer_consume(&reader->window, reader->window.length - reader->input.length);
    }
    return buffer_reserve(&reader->window, size);
}

static void add_input(struct rdb_reader *reader, size_t size, bool is_last)
{
    reader->window.length += size;
    reader->received += size;
    reader->input = buffer_bytes(&reader->window);
    reader->input_ends = is_last;
    reader->starved = false;
}

void rdb_reader_feed(struct rdb_reader *reader, struct bytes bytes, bool is_last)
{
    bytes_copy(make_room(reader, bytes.length), bytes);
    add_input(reader, bytes.length, is_last);
}

bool rdb_reader_fill(struct rdb_reader *reader, int fd)
{
    size_t got;
    int error = disk_read(fd, reader->received, make_room(reader, FILL_SIZE), FILL_SIZE, &got);
    add_input(reader, got, got < FILL_SIZE);
    return !error || failure_set_errno(&reader->failure, error, "at offset %" PRIu64 ", it cannot be read",
                                       reader->received);
}
