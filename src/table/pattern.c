#include "table/pattern.h"

#include "base/bits.h"
#include "base/digest.h"

static NEVER_INLINE bool padded_to_id(struct bytes digits, uint64_t *id)
{
    size_t zeros = 0;
    while (zeros + 1 < digits.length && digits.data[zeros] == '0')
        zeros++;
    uint64_t value;
    if (digits.length > PADDED_MAX_WIDTH ||
        !digits_to_u64(bytes_slice(digits, zeros, digits.length), &value) || value >> PADDED_VALUE_BITS)
        return false;
    *id = FIRST_PADDED_ID | (uint64_t)digits.length << PADDED_VALUE_BITS | value;
    return true;
}

static ALWAYS_INLINE bool digits_to_id(struct bytes digits, uint64_t *id)
{
    if (digits.data[0] == '0' && digits.length > 1)
        return padded_to_id(digits, id);
    return digits_to_u64(digits, id) && *id < FIRST_PADDED_ID;
}

static char *format_id(char *to, uint64_t id)
{
    if (id < FIRST_PADDED_ID)
        return format_u64(to, id);
    char room[INTEGER_TEXT_SIZE];
    struct bytes digits = i64_to_bytes(room, (int64_t)(id & bits_below(PADDED_VALUE_BITS)));
    size_t zeros = MAX(id >> PADDED_VALUE_BITS & PADDED_MAX_WIDTH, digits.length) - digits.length;
    return bytes_copy((char *)memset(to, '0', zeros) + zeros, digits);
}

bool pattern_id_is_valid(uint64_t id)
{
    char room[2 * INTEGER_TEXT_SIZE];
    uint64_t again;
    return digits_to_id((struct bytes){room, (size_t)(format_id(room, id) - room)}, &again) && again == id;
}

bool pattern_parse(struct bytes text, struct pattern *pattern)
{
    const char *star = text.length <= PATTERN_MAX_LENGTH ? memchr(text.data, '*', text.length) : NULL;
    if (!star)
        return false;
    size_t at = (size_t)(star - text.data);
    *pattern = (struct pattern){bytes_head(text, at), bytes_slice(text, at + 1, text.length)};
    return !memchr(pattern->suffix.data, '*', pattern->suffix.length) && !(at > 0 && is_digit(star[-1])) &&
           !(at + 1 < text.length && is_digit(star[1]));
}

struct bytes pattern_text(const struct pattern *pattern, char room[PATTERN_MAX_LENGTH])
{
    char *star = bytes_copy(room, pattern->prefix);
    *star = '*';
    return (struct bytes){room, (size_t)(bytes_copy(star + 1, pattern->suffix) - room)};
}

bool pattern_match(const struct pattern *pattern, struct bytes key, uint64_t *id)
{
    size_t start = pattern->prefix.length, end = key.length - pattern->suffix.length;
    return key.length > start + pattern->suffix.length &&
           memory_equal(key.data, pattern->prefix.data, start) &&
           memory_equal(key.data + end, pattern->suffix.data, pattern->suffix.length) &&
           digits_to_id(bytes_slice(key, start, end), id);
}

struct bytes pattern_key(const struct pattern *pattern, uint64_t id, char room[PATTERN_KEY_SIZE])
{
    char *end = bytes_copy(format_id(bytes_copy(room, pattern->prefix), id), pattern->suffix);
    return (struct bytes){room, (size_t)(end - room)};
}

bool pattern_next_of(struct bytes key, size_t *at, struct pattern *pattern, uint64_t *id)
{
    if (key.length >= PATTERN_MAX_LENGTH + PADDED_MAX_WIDTH)
        return false;
    for (size_t start = *at; start < key.length; start++) {
        if (!is_digit(key.data[start]))
            continue;
        size_t end = start + 1;
        while (end < key.length && is_digit(key.data[end]))
            end++;
        if (key.length - (end - start) < PATTERN_MAX_LENGTH &&
            digits_to_id(bytes_slice(key, start, end), id)) {
            *pattern = (struct pattern){bytes_head(key, start), bytes_slice(key, end, key.length)};
            *at = end;
            return true;
        }
        start = end;
    }
    return false;
}

bool pattern_equal(const struct pattern *a, const struct pattern *b)
{
    return bytes_equal(a->prefix, b->prefix) && bytes_equal(a->suffix, b->suffix);
}

uint64_t pattern_digest(const struct pattern *pattern)
{
    return digest_plain(pattern->prefix, digest_plain(pattern->suffix, 0));
}

static bool has_digits(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (is_digit(text.data[i]))
            return true;
    }
    return false;
}

bool pattern_has_digits(const struct pattern *pattern)
{
    return has_digits(pattern->prefix) || has_digits(pattern->suffix);
}

bool pattern_overlaps(const struct pattern *a, const struct pattern *b)
{
    return pattern_equal(a, b) || pattern_shared_id(a, b, &(uint64_t){0});
}

bool pattern_shared_id(const struct pattern *a, const struct pattern *b, uint64_t *id)
{
    /* The only candidate is the earlier id's key for the number that the other pattern has in that place. */
    const struct pattern *earlier = a->prefix.length < b->prefix.length ? a : b,
                         *later = earlier == a ? b : a;
    struct pattern found;
    char room[PATTERN_KEY_SIZE];
    if (!pattern_next_of(later->prefix, &(size_t){earlier->prefix.length}, &found, id))
        return false;
    struct bytes key = pattern_key(earlier, *id, room);
    return pattern_match(b, key, id) && pattern_match(a, key, id);
}
