#include "rdb/blob.h"

#include "base/varint.h"
#include "rdb/format.h"

enum {
    END_BYTE = 0xff,
    /* In a ziplist and a zipmap: the length is in the next four bytes. */
    LONG_LENGTH = 0xfe,
    ZIPLIST_HEADER_SIZE = 10,
    LISTPACK_HEADER_SIZE = 6,
    INTSET_HEADER_SIZE = 8,
};

const char *blob_kind_name(enum blob_kind kind)
{
    static const char *const names[] = {[BLOB_ZIPMAP] = "a zipmap",
                                        [BLOB_ZIPLIST] = "a ziplist",
                                        [BLOB_LISTPACK] = "a listpack",
                                        [BLOB_INTSET] = "an intset"};
    return names[kind];
}

static ALWAYS_INLINE bool take(struct blob *blob, size_t size, struct bytes *taken)
{
    if (size > blob->rest.length)
        return false;
    *taken = bytes_head(blob->rest, size);
    blob->rest = bytes_slice(blob->rest, size, blob->rest.length);
    return true;
}

/* Lowest byte first. */
static ALWAYS_INLINE bool take_number(struct blob *blob, size_t size, uint64_t *number)
{
    struct bytes bytes = {0};
    bool taken = take(blob, size, &bytes);
    *number = bytes_to_word(bytes);
    return taken;
}

static ALWAYS_INLINE bool take_integer(struct blob *blob, size_t size, struct scalar *item)
{
    struct bytes bytes;
    if (!take(blob, size, &bytes))
        return false;
    *item = scalar_of_integer(rdb_signed(bytes));
    return true;
}

static ALWAYS_INLINE bool take_text(struct blob *blob, size_t size, struct scalar *item)
{
    struct bytes text = {0};
    bool taken = take(blob, size, &text);
    *item = scalar_of_bytes(text);
    return taken;
}

static bool take_short_or_long(struct blob *blob, uint64_t *length)
{
    return take_number(blob, 1, length) && *length != END_BYTE &&
           (*length != LONG_LENGTH || take_number(blob, 4, length));
}

/* A value is led by the number of unused bytes after it. */
static bool take_from_zipmap(struct blob *blob, struct scalar *item)
{
    uint64_t length, unused = 0;
    return take_short_or_long(blob, &length) && (blob->taken % 2 == 0 || take_number(blob, 1, &unused)) &&
           take_text(blob, length, item) && take(blob, unused, &(struct bytes){0});
}

/* An item is led by the size of the one before it. */
static bool take_from_ziplist(struct blob *blob, struct scalar *item)
{
    uint64_t head, more;
    if (!take_short_or_long(blob, &more) || !take_number(blob, 1, &head))
        return false;
    if (head < 0x40)
        return take_text(blob, head, item);
    if (head < 0x80)
        return take_number(blob, 1, &more) && take_text(blob, (head & 0x3f) << 8 | more, item);
    if (head < 0xc0)
        return take_number(blob, 4, &more) && take_text(blob, __builtin_bswap32((uint32_t)more), item);
    if (head > 0xf0 && head < 0xfe) {
        *item = scalar_of_integer((int64_t)head - 0xf1);
        return true;
    }
    static const uint8_t widths[] = {2, 4, 8, 3};
    return head == 0xfe ? take_integer(blob, 1, item)
                        : head % 16 == 0 && take_integer(blob, widths[head / 16 % 4], item);
}

static ALWAYS_INLINE bool take_listpack_body(struct blob *blob, struct scalar *item)
{
    uint64_t head, more;
    if (!take_number(blob, 1, &head))
        return false;
    if (head < 0x80) {
        *item = scalar_of_integer((int64_t)head);
        return true;
    }
    if (head < 0xc0)
        return take_text(blob, head & 0x3f, item);
    if (head < 0xe0) {
        bool taken = take_number(blob, 1, &more);
        *item = scalar_of_integer((int64_t)((head & 0x0f) << 8 | more) - (head & 0x10 ? 4096 : 0));
        return taken;
    }
    if (head < 0xf0)
        return take_number(blob, 1, &more) && take_text(blob, (head & 0x0f) << 8 | more, item);
    if (head == 0xf0)
        return take_number(blob, 4, &more) && take_text(blob, more, item);
    static const uint8_t widths[] = {2, 3, 4, 8};
    return head <= 0xf4 && take_integer(blob, widths[head - 0xf1], item);
}

/* An item is followed by its size, in seven bits a byte and highest first. Redis leads the largest size of
 * each width with a needless zero. */
static bool take_from_listpack(struct blob *blob, struct scalar *item)
{
    size_t before = blob->rest.length;
    if (!take_listpack_body(blob, item) || blob_is_done(blob))
        return false;
    size_t size = before - blob->rest.length, repeated = 0;
    struct bytes tail;
    if (!take(blob, varint_size(size) + (blob->rest.data[0] == 0), &tail))
        return false;
    for (size_t i = 0; i < tail.length; i++)
        repeated = repeated << 7 | (tail.data[i] & 0x7f);
    return repeated == size;
}

static bool count_holds(const struct blob *blob)
{
    return !blob_is_done(blob) || blob->stated == SIZE_MAX || blob->stated == blob->taken;
}

bool blob_take(struct blob *blob, struct scalar *item)
{
    bool taken = blob->kind == BLOB_LISTPACK  ? take_from_listpack(blob, item)
                 : blob->kind == BLOB_INTSET  ? take_integer(blob, blob->width, item)
                 : blob->kind == BLOB_ZIPLIST ? take_from_ziplist(blob, item)
                                              : take_from_zipmap(blob, item);
    blob->taken++;
    return taken && count_holds(blob);
}

static bool open_intset(struct blob *blob, struct bytes bytes)
{
    if (bytes.length < INTSET_HEADER_SIZE)
        return false;
    blob->width = load_u32(bytes.data);
    blob->stated = load_u32(bytes.data + 4);
    blob->rest = bytes_slice(bytes, INTSET_HEADER_SIZE, bytes.length);
    return (blob->width == 2 || blob->width == 4 || blob->width == 8) &&
           blob->rest.length == blob->width * blob->stated;
}

bool blob_open(struct blob *blob, enum blob_kind kind, struct bytes bytes)
{
    *blob = (struct blob){.kind = kind};
    if (kind == BLOB_INTSET)
        return open_intset(blob, bytes);
    size_t header = kind == BLOB_ZIPMAP    ? 1
                    : kind == BLOB_ZIPLIST ? ZIPLIST_HEADER_SIZE
                                           : LISTPACK_HEADER_SIZE;
    if (bytes.length <= header || (uint8_t)bytes.data[bytes.length - 1] != END_BYTE)
        return false;
    blob->rest = bytes_slice(bytes, header, bytes.length - 1);
    if (kind == BLOB_ZIPMAP) {
        size_t pairs = (uint8_t)bytes.data[0];
        blob->stated = pairs >= LONG_LENGTH ? SIZE_MAX : 2 * pairs;
        return count_holds(blob);
    }
    size_t count = load_u16(bytes.data + header - 2);
    blob->stated = count == UINT16_MAX ? SIZE_MAX : count;
    return load_u32(bytes.data) == bytes.length && count_holds(blob);
}
