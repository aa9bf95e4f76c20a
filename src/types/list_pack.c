/* The body of a pack starts with a byte for the number of members and one for its format.
 *
 *   0 to 64      integers. A byte `lead`, an i64 base, and then, after `lead` unused bits, each member's
 *                distance from the base in that many bits. The lead lets the front grow and shrink by moving
 *                whole bytes.
 *   FORMAT_TEXT  each member after its length
 *   FORMAT_LONE  nothing: the member is the entry's key, where there is room for the longest that is allowed
 */
#include "types/list_pack.h"

#include "base/cache.h"
#include "base/memory.h"
#include "base/varint.h"

enum {
    FORMAT_TEXT = 65,
    FORMAT_LONE = 66,
};

/* Offsets in the body. */
enum {
    AT_COUNT,
    AT_FORMAT,
    AT_TEXT,
    AT_LEAD = AT_TEXT,
    AT_BASE,
    AT_CODES = AT_BASE + 8,
    BODY_ROOM = AT_TEXT + PACK_MAX_BYTES,
};

_Static_assert(AT_CODES + 8 * PACK_MAX_MEMBERS + 8 <= BODY_ROOM, "any integers fit");

static ALWAYS_INLINE uint8_t *body_of(const struct entry *pack)
{
    return (uint8_t *)entry_value_data(pack) + PACK_WORD_SIZE;
}

/* As entry_splice, but returns the body. */
static ALWAYS_INLINE uint8_t *splice(struct entry **pack, size_t offset, size_t removed, size_t added)
{
    return (uint8_t *)entry_splice(pack, PACK_WORD_SIZE + offset, removed, added) - offset;
}

bool pack_holds_integers(const struct entry *pack)
{
    return body_of(pack)[AT_FORMAT] < FORMAT_TEXT;
}

bool pack_is_lone(const struct entry *pack)
{
    return body_of(pack)[AT_FORMAT] == FORMAT_LONE;
}

/* The codes reach past the members on both sides, so that few later members call for another base. */
static size_t encode_integers(uint8_t body[BODY_ROOM], const int64_t values[], size_t count)
{
    int64_t least = values[0], most = values[0];
    for (size_t i = 1; i < count; i++) {
        least = MIN(least, values[i]);
        most = MAX(most, values[i]);
    }
    uint64_t span = (uint64_t)most - (uint64_t)least;
    unsigned width = span >> 63 ? 64 : bits_needed(span + span / 4);
    uint64_t base = (uint64_t)least - (bits_mask(width) - span) / 2;

    body[AT_FORMAT] = (uint8_t)width;
    body[AT_LEAD] = 0;
    save_u64(body + AT_BASE, base);
    struct bit_writer writer = {body + AT_CODES};
    for (size_t i = 0; i < count; i++)
        bit_writer_add(&writer, (uint64_t)values[i] - base, width);
    return (size_t)(bit_writer_finish(&writer) - body);
}

static size_t encode_text(uint8_t body[BODY_ROOM], const struct scalar members[], size_t count)
{
    body[AT_FORMAT] = FORMAT_TEXT;
    char *start = (char *)body, *to = start + AT_TEXT;
    for (size_t i = 0; i < count; i++) {
        char room[INTEGER_TEXT_SIZE];
        struct bytes text = scalar_bytes(members[i], room);
        if (prefixed_size(text) > (size_t)(start + BODY_ROOM - to))
            return 0;
        to = prefixed_write(to, text);
    }
    return (size_t)(to - start);
}

/* Returns the size of the body, or 0 if the members do not fit. There is at least one. */
static size_t encode(uint8_t body[BODY_ROOM], const struct scalar members[], size_t count)
{
    ASSERT(count > 0 && count <= PACK_MAX_MEMBERS);
    body[AT_COUNT] = (uint8_t)count;
    int64_t values[PACK_MAX_MEMBERS];
    for (size_t i = 0; i < count; i++) {
        values[i] = members[i].integer;
        if (members[i].data && !bytes_to_i64((struct bytes){members[i].data, members[i].length}, &values[i]))
            return encode_text(body, members, count);
    }
    return encode_integers(body, values, count);
}

static struct entry *create(struct bytes key, enum value_type type, const void *body, size_t size)
{
    char value[PACK_WORD_SIZE + BODY_ROOM];
    save_u64(value, 0);
    memcpy(value + PACK_WORD_SIZE, body, size);
    return entry_create(key, type, (struct bytes){value, PACK_WORD_SIZE + size}, DEADLINE_NONE);
}

struct entry *pack_create_empty(struct bytes key, enum value_type type)
{
    return create(key, type, (uint8_t[]){0, FORMAT_TEXT}, AT_TEXT);
}

struct entry *pack_create(const struct scalar members[], size_t count)
{
    uint8_t body[BODY_ROOM];
    size_t size = encode(body, members, count);
    if (size > 0)
        return create(BYTES(""), TYPE_NONE, body, size);
    if (count > 1)
        return NULL;
    return create((struct bytes){members->data, members->length}, TYPE_NONE, (uint8_t[]){1, FORMAT_LONE},
                  AT_TEXT);
}

/* Where a member's code starts, in bits from the first byte of codes. */
static ALWAYS_INLINE size_t code_offset(const uint8_t *body, size_t index)
{
    return body[AT_LEAD] + index * body[AT_FORMAT];
}

struct entry *pack_load_integers(struct bytes body)
{
    const uint8_t *data = (const uint8_t *)body.data;
    if (body.length < AT_CODES || data[AT_COUNT] == 0 || data[AT_COUNT] > PACK_MAX_MEMBERS ||
        data[AT_FORMAT] >= FORMAT_TEXT || data[AT_LEAD] >= 8 ||
        body.length != AT_CODES + bits_to_bytes(code_offset(data, data[AT_COUNT])))
        return NULL;
    return create(BYTES(""), TYPE_NONE, data, body.length);
}

/* The offset in the body of the text that comes `count` members after the one at `offset`. */
static ALWAYS_INLINE size_t skip_text(const uint8_t *body, size_t offset, size_t count)
{
    const char *at = (const char *)body + offset;
    for (; count > 0; count--)
        prefixed_read(&at);
    return (size_t)(at - (const char *)body);
}

void pack_read(const struct entry *pack, size_t first, size_t count, struct scalar members[])
{
    const uint8_t *body = body_of(pack);
    unsigned format = body[AT_FORMAT];
    if (format < FORMAT_TEXT) {
        uint64_t base = load_u64(body + AT_BASE);
        for (size_t i = 0, at = code_offset(body, first); i < count; i++, at += format) {
            uint64_t code = bits_read(body + AT_CODES, at, format);
            members[i] = (struct scalar){NULL, .integer = (int64_t)(base + code)};
        }
        return;
    }
    if (format == FORMAT_LONE) {
        members[0] = (struct scalar){pack->data, .length = pack->key_length};
        return;
    }
    /* Each length leads to the next, so the lines would otherwise be missed one after the other. */
    for (size_t offset = 64; offset < MIN(pack->value_length, 32 * (first + count)); offset += 64)
        cache_fetch(body + offset);
    const char *at = (const char *)body + skip_text(body, AT_TEXT, first);
    for (size_t i = 0; i < count; i++) {
        struct bytes text = prefixed_read(&at);
        members[i] = (struct scalar){text.data, .length = text.length};
    }
}

static ALWAYS_INLINE void insert_code(struct entry **pack, size_t index, uint64_t code)
{
    uint8_t *body = body_of(*pack);
    unsigned width = body[AT_FORMAT], lead = body[AT_LEAD];
    if (index == 0) {
        size_t added = width > lead ? bits_to_bytes(width - lead) : 0;
        body = splice(pack, AT_CODES, 0, added);
        body[AT_LEAD] = (uint8_t)(lead + 8 * added - width);
    } else {
        size_t at = code_offset(body, index), end = code_offset(body, body[AT_COUNT]);
        size_t size = bits_to_bytes(end);
        body = splice(pack, AT_CODES + size, 0, bits_to_bytes(end + width) - size);
        if (at < end)
            bits_move(body + AT_CODES, at + width, at, end - at);
    }
    bits_write(body + AT_CODES, code_offset(body, index), width, code);
    body[AT_COUNT]++;
}

static ALWAYS_INLINE bool insert_text(struct entry **pack, size_t index, struct scalar member)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes text = scalar_bytes(member, room);
    size_t size = pack_body(*pack).length;
    if (size + prefixed_size(text) > BODY_ROOM)
        return false;
    size_t offset = index == pack_count(*pack) ? size : skip_text(body_of(*pack), AT_TEXT, index);
    uint8_t *body = splice(pack, offset, 0, prefixed_size(text));
    prefixed_write((char *)body + offset, text);
    body[AT_COUNT]++;
    return true;
}

static NEVER_INLINE bool insert_by_repacking(struct entry **pack, size_t index, struct scalar member)
{
    struct scalar members[PACK_MAX_MEMBERS];
    size_t count = pack_count(*pack);
    pack_read(*pack, 0, index, members);
    members[index] = member;
    pack_read(*pack, index, count - index, members + index + 1);

    uint8_t body[BODY_ROOM];
    size_t size = encode(body, members, count + 1);
    if (size > 0)
        memcpy(splice(pack, 0, pack_body(*pack).length, size), body, size);
    return size > 0;
}

bool pack_insert(struct entry **pack, size_t index, struct scalar member)
{
    const uint8_t *body = body_of(*pack);
    unsigned format = body[AT_FORMAT];
    if (body[AT_COUNT] == PACK_MAX_MEMBERS || format == FORMAT_LONE)
        return false;
    if (format == FORMAT_TEXT && body[AT_COUNT] > 0)
        return insert_text(pack, index, member);
    if (format < FORMAT_TEXT && !member.data) {
        uint64_t code = (uint64_t)member.integer - load_u64(body + AT_BASE);
        if (LIKELY(code <= bits_mask(format))) {
            insert_code(pack, index, code);
            return true;
        }
    }
    return insert_by_repacking(pack, index, member);
}

static void remove_codes(struct entry **pack, size_t first, size_t count)
{
    uint8_t *body = body_of(*pack);
    size_t from = code_offset(body, first), to = code_offset(body, first + count);
    size_t end = code_offset(body, body[AT_COUNT]);
    if (first == 0) {
        body[AT_LEAD] = to % 8;
        splice(pack, AT_CODES, to / 8, 0);
        return;
    }
    bits_move(body + AT_CODES, from, to, end - to);
    size_t size = bits_to_bytes(end - (to - from));
    splice(pack, AT_CODES + size, bits_to_bytes(end) - size, 0);
}

void pack_remove(struct entry **pack, size_t first, size_t count)
{
    ASSERT(!pack_is_lone(*pack) && first + count <= pack_count(*pack));
    if (pack_holds_integers(*pack)) {
        remove_codes(pack, first, count);
    } else {
        size_t from = skip_text(body_of(*pack), AT_TEXT, first);
        splice(pack, from, skip_text(body_of(*pack), from, count) - from, 0);
    }
    body_of(*pack)[AT_COUNT] -= (uint8_t)count;
}
