/* The order of ids as numbers. Any thread.
 *
 * Zero-padded ids lie above all others, though 0999 comes before 1000. An id's ordinal sorts by its number,
 * and then by its width, which is 0 if it is not padded. */
#pragma once

#include "base/bits.h"
#include "table/pattern.h"

enum {
    ID_WIDTHS = PADDED_MAX_WIDTH + 1
};

/* A number below this has an ordinal for each width, and any other has just one. */
#define PADDABLE_NUMBERS ((uint64_t)1 << PADDED_VALUE_BITS)
#define PADDABLE_ORDINALS (PADDABLE_NUMBERS * ID_WIDTHS)

/* The highest ordinal of any id. */
#define LAST_ORDINAL (FIRST_PADDED_ID - 1 - PADDABLE_NUMBERS + PADDABLE_ORDINALS)

static ALWAYS_INLINE uint64_t ordinal_of_id(uint64_t id)
{
    if (id >= FIRST_PADDED_ID)
        return id % PADDABLE_NUMBERS * ID_WIDTHS + id / PADDABLE_NUMBERS % ID_WIDTHS;
    return id < PADDABLE_NUMBERS ? id * ID_WIDTHS : id - PADDABLE_NUMBERS + PADDABLE_ORDINALS;
}

static ALWAYS_INLINE uint64_t ordinal_number(uint64_t ordinal)
{
    return ordinal < PADDABLE_ORDINALS ? ordinal / ID_WIDTHS : ordinal - PADDABLE_ORDINALS + PADDABLE_NUMBERS;
}

static ALWAYS_INLINE uint64_t id_with_width(uint64_t number, unsigned width)
{
    return width ? FIRST_PADDED_ID + width * PADDABLE_NUMBERS + number : number;
}

static ALWAYS_INLINE uint64_t ordinal_id(uint64_t ordinal)
{
    return id_with_width(ordinal_number(ordinal), ordinal < PADDABLE_ORDINALS ? ordinal % ID_WIDTHS : 0);
}

/* The lowest ordinal of this number or any higher. Above LAST_ORDINAL if there is none. */
static inline uint64_t ordinal_from_number(uint64_t number)
{
    return number < FIRST_PADDED_ID ? ordinal_of_id(number) : LAST_ORDINAL + 1;
}

/* The ids of one width whose ordinals lie from `first` to `last`, which are in order and at most
 * LAST_ORDINAL. False if there are none. */
static inline bool ordinals_to_ids(uint64_t first, uint64_t last, unsigned width, uint64_t *first_id,
                                   uint64_t *last_id)
{
    uint64_t start = ordinal_number(first) + (first < PADDABLE_ORDINALS && first % ID_WIDTHS > width);
    uint64_t end = ordinal_number(last) + (last >= PADDABLE_ORDINALS || last % ID_WIDTHS >= width);
    end = width ? MIN(end, PADDABLE_NUMBERS) : end;
    *first_id = id_with_width(start, width);
    *last_id = id_with_width(end - 1, width);
    return start < end;
}
