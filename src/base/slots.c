#include "base/slots.h"

#include "base/bits.h"
#include "base/number.h"

/* CRC16 with the polynomial 0x1021 is linear, so the remainder for a byte with `n` more after it is made of
 * those for its bits. That lets the compiler work out tables for four bytes at a time. */
#define TIMES_X(remainder) (((remainder) << 1 ^ ((remainder) >> 15) * 0x1021) & 0xffff)
#define BIT_REMAINDERS(n, below)                                                                          \
    BIT_##n##_0 = TIMES_X(below), BIT_##n##_1 = TIMES_X(BIT_##n##_0), BIT_##n##_2 = TIMES_X(BIT_##n##_1), \
    BIT_##n##_3 = TIMES_X(BIT_##n##_2), BIT_##n##_4 = TIMES_X(BIT_##n##_3),                               \
    BIT_##n##_5 = TIMES_X(BIT_##n##_4), BIT_##n##_6 = TIMES_X(BIT_##n##_5),                               \
    BIT_##n##_7 = TIMES_X(BIT_##n##_6)

enum {
    BIT_REMAINDERS(0, 0x8000),
    BIT_REMAINDERS(1, BIT_0_7),
    BIT_REMAINDERS(2, BIT_1_7),
    BIT_REMAINDERS(3, BIT_2_7),
};

#define ENTRIES_2(n, high) (high), (high) ^ BIT_##n##_0
#define ENTRIES_4(n, high) ENTRIES_2(n, high), ENTRIES_2(n, (high) ^ BIT_##n##_1)
#define ENTRIES_8(n, high) ENTRIES_4(n, high), ENTRIES_4(n, (high) ^ BIT_##n##_2)
#define ENTRIES_16(n, high) ENTRIES_8(n, high), ENTRIES_8(n, (high) ^ BIT_##n##_3)
#define ENTRIES_32(n, high) ENTRIES_16(n, high), ENTRIES_16(n, (high) ^ BIT_##n##_4)
#define ENTRIES_64(n, high) ENTRIES_32(n, high), ENTRIES_32(n, (high) ^ BIT_##n##_5)
#define ENTRIES_128(n, high) ENTRIES_64(n, high), ENTRIES_64(n, (high) ^ BIT_##n##_6)
#define ENTRIES(n) ENTRIES_128(n, 0), ENTRIES_128(n, BIT_##n##_7)

static const uint16_t REMAINDERS[4][256] = {{ENTRIES(0)}, {ENTRIES(1)}, {ENTRIES(2)}, {ENTRIES(3)}};

static unsigned crc16(struct bytes text)
{
    const uint8_t *at = (const uint8_t *)text.data, *end = at + text.length;
    unsigned crc = 0;
    for (; end - at >= 4; at += 4)
        crc = REMAINDERS[3][at[0] ^ crc >> 8] ^ REMAINDERS[2][at[1] ^ (crc & 0xff)] ^ REMAINDERS[1][at[2]] ^
              REMAINDERS[0][at[3]];
    for (; at < end; at++)
        crc = (crc << 8 & 0xffff) ^ REMAINDERS[0][*at ^ crc >> 8];
    return crc;
}

/* It may have any number of digits. */
static unsigned first_number_modulo(struct bytes text, unsigned modulus)
{
    const char *at = text.data, *end = at + text.length;
    while (at < end && !is_digit(*at))
        at++;
    uint64_t number = 0;
    for (; at < end && is_digit(*at); at++)
        number = (UNLIKELY(number >> 60) ? number % modulus : number) * 10 + (uint64_t)(*at - '0');
    return (unsigned)(number % modulus);
}

unsigned key_slot(struct bytes key, unsigned modulus)
{
    const char *open = memchr(key.data, '{', key.length);
    const char *close = open ? memchr(open, '}', key.length - (size_t)(open - key.data)) : NULL;
    if (close && close > open + 1)
        key = (struct bytes){open + 1, (size_t)(close - open - 1)};
    return modulus == BY_CHECKSUM ? crc16(key) % SLOT_COUNT : first_number_modulo(key, modulus);
}

void slot_set_add(struct slot_set *set, unsigned first, unsigned last)
{
    for (unsigned slot = first; slot <= last; slot++)
        set->words[slot / 64] |= (uint64_t)1 << slot % 64;
}

void slot_set_unite(struct slot_set *set, const struct slot_set *other)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] |= other->words[i];
}

void slot_set_subtract(struct slot_set *set, const struct slot_set *other)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] &= ~other->words[i];
}

unsigned slot_set_count(const struct slot_set *set)
{
    unsigned count = 0;
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        count += bits_count(set->words[i]);
    return count;
}

bool slot_set_includes(const struct slot_set *set, const struct slot_set *part)
{
    uint64_t outside = 0;
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        outside |= part->words[i] & ~set->words[i];
    return outside == 0;
}

/* The first slot from `slot` on that is in the set, or with `flip` all ones not in it. */
static unsigned find_from(const struct slot_set *set, unsigned slot, uint64_t flip)
{
    for (; slot < SLOT_COUNT; slot = (slot | 63) + 1) {
        uint64_t rest = (set->words[slot / 64] ^ flip) >> slot % 64;
        if (rest)
            return slot + bits_lowest(rest);
    }
    return SLOT_COUNT;
}

unsigned slot_set_first(const struct slot_set *set)
{
    return find_from(set, 0, 0);
}

bool slot_set_next_run(const struct slot_set *set, struct slot_run *run)
{
    run->first = find_from(set, run->end, 0);
    run->end = find_from(set, run->first, UINT64_MAX);
    return run->first < SLOT_COUNT;
}

void slot_set_write(const struct slot_set *set, struct buffer *text)
{
    const char *separator = "";
    buffer_printf(text, "%s", separator);
    for (struct slot_run run = {0}; slot_set_next_run(set, &run); separator = " ") {
        buffer_printf(text, "%s%u", separator, run.first);
        if (run.end > run.first + 1)
            buffer_printf(text, "-%u", run.end - 1);
    }
}

/* Takes a slot, and the separator if that follows it. */
static bool take_slot(struct bytes *text, char separator, uint64_t *slot, bool *separated)
{
    size_t length = 0;
    while (length < text->length && is_digit(text->data[length]))
        length++;
    bool valid = digits_to_u64(bytes_head(*text, length), slot) && *slot < SLOT_COUNT;
    *separated = length < text->length && text->data[length] == separator;
    *text = bytes_slice(*text, length + *separated, text->length);
    return valid;
}

bool slot_set_read(struct bytes text, struct slot_set *set)
{
    *set = (struct slot_set){0};
    for (uint64_t first, last, next = 0; text.length > 0; next = last + 1) {
        bool is_run, ignored;
        if (!take_slot(&text, '-', &first, &is_run))
            return false;
        last = first;
        if (is_run && !take_slot(&text, ' ', &last, &ignored))
            return false;
        if (!is_run && text.length > 0 && text.data[0] == ' ')
            text = bytes_slice(text, 1, text.length);
        if (first < next || last < first)
            return false;
        slot_set_add(set, (unsigned)first, (unsigned)last);
    }
    return true;
}
