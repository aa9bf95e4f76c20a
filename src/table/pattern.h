/* The shape of a family of keys: fixed text around one decimal id. Any thread.
 *
 * An id gives back the exact digits. Those without a leading zero stand for their own value, and the top
 * sixty-fourth of the 64-bit range is kept for zero-padded ones, as a width and a value below 2^53. */
#pragma once

#include "base/number.h"

enum {
    PATTERN_MAX_LENGTH = 200,
    /* Room for pattern_key. */
    PATTERN_KEY_SIZE = PATTERN_MAX_LENGTH + 2 * INTEGER_TEXT_SIZE,
    PADDED_VALUE_BITS = 53,
    PADDED_MAX_WIDTH = 31,
};

#define FIRST_PADDED_ID ((uint64_t)0 - ((uint64_t)(PADDED_MAX_WIDTH + 1) << PADDED_VALUE_BITS))

/* Borrows its text. No digit touches the id, so an id is always a whole run of digits. */
struct pattern {
    struct bytes prefix, suffix;
};

/* From text in which one `*` stands for the id. */
MUST_USE bool pattern_parse(struct bytes text, struct pattern *pattern);

/* The inverse. */
struct bytes pattern_text(const struct pattern *pattern, char room[PATTERN_MAX_LENGTH]);

MUST_USE bool pattern_match(const struct pattern *pattern, struct bytes key, uint64_t *id);

/* False for the numbers among those of zero-padded ids that no digits stand for. */
bool pattern_id_is_valid(uint64_t id);
struct bytes pattern_key(const struct pattern *pattern, uint64_t id, char room[PATTERN_KEY_SIZE]);

/* The patterns that a key fits, one for each of its numbers. Start with `*at` zero; false at the end. */
MUST_USE bool pattern_next_of(struct bytes key, size_t *at, struct pattern *pattern, uint64_t *id);

bool pattern_equal(const struct pattern *a, const struct pattern *b);
uint64_t pattern_digest(const struct pattern *pattern);

/* Whether the fixed text has numbers too. */
bool pattern_has_digits(const struct pattern *pattern);

/* Whether some key fits both. */
bool pattern_overlaps(const struct pattern *a, const struct pattern *b);

/* Of two different patterns, at most one key does. Its id under the first. */
MUST_USE bool pattern_shared_id(const struct pattern *a, const struct pattern *b, uint64_t *id);
