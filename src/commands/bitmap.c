/* Strings as runs of bits. A row of a table is the text of its integer, as it is to GETRANGE. */
#include "commands/bitfield.h"
#include "commands/bitmap_string.h"
#include "commands/families.h"
#include "store/string.h"

static enum status getbit(struct call *call)
{
    uint64_t offset;
    TRY(call_bit_offset(call, 2, 0, &offset));
    char room[INTEGER_TEXT_SIZE];
    struct bytes bitmap;
    TRY(store_read_text(call->store, call_key(call, 1), room, &bitmap));
    return reply_integer(call->reply, (bitmap_byte(bitmap, offset / 8) & bitmap_bit(offset)) != 0);
}

static enum status setbit(struct call *call)
{
    uint64_t offset;
    int64_t bit;
    TRY(call_bit_offset(call, 2, 0, &offset));
    if (!bytes_to_i64(call->args[3], &bit) || (bit != 0 && bit != 1))
        return reply_error(call->reply, "ERR bit is not an integer or out of range");
    struct key *key = call_key(call, 1);
    char room[INTEGER_TEXT_SIZE];
    struct bytes bitmap;
    TRY(store_find_text(call->store, key, room, &bitmap));

    uint8_t mask = bitmap_bit(offset), old = bitmap_byte(bitmap, offset / 8);
    uint8_t byte = bit ? old | mask : old & ~mask;
    if (byte != old || offset / 8 >= bitmap.length)
        TRY(store_set_range(call->store, key, offset / 8, (struct bytes){(char *)&byte, 1}, EVENT_SETBIT,
                            &(size_t){0}));
    return reply_integer(call->reply, (old & mask) != 0);
}

/* Part of a string as a command names it: both ends are included, and count from the back if negative. */
struct span {
    int64_t first, last;
    int64_t unit_bits;
};

#define WHOLE_STRING ((struct span){0, -1, 8})

static enum status parse_unit(const struct call *call, size_t index, struct span *span)
{
    if (index < call->count && call_is(call, index, "bit"))
        span->unit_bits = 1;
    else if (index < call->count && !call_is(call, index, "byte"))
        return STATUS_SYNTAX;
    return STATUS_OK;
}

/* False if the span takes in nothing. */
static bool clip(struct span span, struct bytes bitmap, struct bit_range *range)
{
    if (!string_clip_range(&span.first, &span.last, (int64_t)bitmap.length * 8 / span.unit_bits))
        return false;
    *range = (struct bit_range){(uint64_t)(span.first * span.unit_bits),
                                (uint64_t)((span.last + 1) * span.unit_bits)};
    return true;
}

static enum status bitcount(struct call *call)
{
    struct key *key = call_key(call, 1);
    char room[INTEGER_TEXT_SIZE];
    struct bytes bitmap;
    TRY(store_read_text(call->store, key, room, &bitmap));
    if (key->type == TYPE_NONE)
        return reply_integer(call->reply, 0);
    if (call->count == 3 || call->count > 5)
        return STATUS_SYNTAX;

    struct span span = WHOLE_STRING;
    if (call->count > 2) {
        TRY(call_integer(call, 2, &span.first));
        TRY(call_integer(call, 3, &span.last));
        if (span.first < 0 && span.first > span.last)
            return reply_integer(call->reply, 0);
        TRY(parse_unit(call, 4, &span));
    }
    struct bit_range range;
    return reply_integer(call->reply, clip(span, bitmap, &range) ? (int64_t)bitmap_count(bitmap, range) : 0);
}

static enum status bitpos(struct call *call)
{
    int64_t bit;
    TRY(call_integer(call, 2, &bit));
    if (bit != 0 && bit != 1)
        return reply_error(call->reply, "ERR The bit argument must be 1 or 0.");
    struct key *key = call_key(call, 1);
    char room[INTEGER_TEXT_SIZE];
    struct bytes bitmap;
    TRY(store_read_text(call->store, key, room, &bitmap));
    if (key->type == TYPE_NONE)
        return reply_integer(call->reply, bit ? -1 : 0);
    if (call->count > 6)
        return STATUS_SYNTAX;

    struct span span = WHOLE_STRING;
    bool has_last = call->count > 4;
    if (call->count > 3)
        TRY(call_integer(call, 3, &span.first));
    TRY(parse_unit(call, 5, &span));
    if (has_last)
        TRY(call_integer(call, 4, &span.last));
    struct bit_range range;
    if (!clip(span, bitmap, &range))
        return reply_integer(call->reply, -1);

    /* Unless the caller says where to stop, zeros follow the string. */
    uint64_t offset = bitmap_find(bitmap, range, bit);
    return reply_integer(call->reply, offset < range.end || (!bit && !has_last) ? (int64_t)offset : -1);
}

enum {
    FIRST_SOURCE = 3
};

static enum status parse_operator(struct call *call, enum bitmap_operator *how)
{
    static const char *const names[] = {
        [BITMAP_AND] = "and", [BITMAP_OR] = "or", [BITMAP_XOR] = "xor", [BITMAP_NOT] = "not"};
    for (*how = 0; !call_is(call, 1, names[*how]); ++*how) {
        if (*how == BITMAP_NOT)
            return STATUS_SYNTAX;
    }
    if (*how == BITMAP_NOT && call->count > FIRST_SOURCE + 1)
        return reply_error(call->reply, "ERR BITOP NOT must be called with a single source key.");
    return STATUS_OK;
}

/* A source that is shorter than the result goes on with zeros. */
static void combine_sources(struct call *call, enum bitmap_operator how, char *result, size_t length)
{
    size_t filled = 0; /* all after this is to be zero */
    for (size_t i = FIRST_SOURCE; i < call->count; i++) {
        char room[INTEGER_TEXT_SIZE];
        struct bytes source;
        enum status status = store_find_text(call->store, call_key(call, i), room, &source);
        ASSERT(status == STATUS_OK);

        size_t shared = how == BITMAP_NOT ? length : MIN(filled, source.length);
        bitmap_combine(result, bytes_head(source, shared), how);
        if (how == BITMAP_AND && i > FIRST_SOURCE) {
            filled = shared;
        } else {
            bytes_copy(result + shared, bytes_slice(source, shared, source.length));
            filled = MAX(filled, source.length);
        }
    }
    memset(result + filled, 0, length - filled);
}

static enum status bitop(struct call *call)
{
    enum bitmap_operator how;
    TRY(parse_operator(call, &how));
    size_t length = 0;
    for (size_t i = FIRST_SOURCE; i < call->count; i++) {
        char room[INTEGER_TEXT_SIZE];
        struct bytes source;
        TRY(store_read_text(call->store, call_key(call, i), room, &source));
        length = MAX(length, source.length);
    }

    if (!memory_can_take(3 * length))
        return STATUS_NO_ROOM;
    if (length == 0) {
        store_delete(call->store, call_key(call, 2));
    } else {
        struct entry *result = store_draft_string(call->args[2], length);
        combine_sources(call, how, entry_value_data(result), length);
        store_set_draft(call->store, call_key(call, 2), result);
    }
    return reply_integer(call->reply, (int64_t)length);
}

static const struct command COMMANDS[] = {
    {"getbit", getbit, 3, COMMAND_READS_FAST, ONE_KEY, "key offset", "Reads one bit of a string."},
    {"setbit", setbit, 4, COMMAND_GROWS | COMMAND_BRIEF, ONE_KEY, "key offset 0|1",
     "Writes one bit of a string, and tells what it was."},
    {"bitcount", bitcount, -2, COMMAND_READS, ONE_KEY, "key [start end [BYTE|BIT]]",
     "Counts the ones in a string."},
    {"bitpos", bitpos, -3, COMMAND_READS, ONE_KEY, "key 0|1 [start [end [BYTE|BIT]]]",
     "Finds the first zero or one in a string."},
    {"bitop",
     bitop,
     -4,
     COMMAND_GROWS,
     {2, -1, 1},
     "AND|OR|XOR|NOT destination key [key ...]",
     "Combines strings bit by bit, and stores the result."},
    {"bitfield", bitfield, -2, COMMAND_GROWS | COMMAND_BRIEF, ONE_KEY,
     "key [GET type offset|SET type offset value|INCRBY type offset increment|OVERFLOW WRAP|SAT|FAIL ...]",
     "Reads and changes integers of any width inside a string."},
    {"bitfield_ro", bitfield_read_only, -2, COMMAND_READS_FAST, ONE_KEY, "key [GET type offset ...]",
     "Reads integers of any width inside a string."},
    {0},
};

const struct command_family bitmap_commands = {"bitmap", "bitmap", COMMANDS};
