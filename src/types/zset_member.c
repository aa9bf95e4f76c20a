#include "types/zset_member.h"

#include "base/bits.h"

/* clang-format off */
static const uint64_t POWERS_OF_TEN[] = {
    1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
    1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
    1000000000000000000,
};
/* clang-format on */

static unsigned digit_count(uint64_t id)
{
    /* 1233 / 4096 is just under the logarithm of 2. */
    unsigned estimate = bits_needed(id) * 1233 >> 12;
    return estimate + ((id | 1) >= POWERS_OF_TEN[estimate]);
}

/* Pads the shorter with zeros. If that makes them equal, it is a prefix. */
static int compare_ids(uint64_t a, uint64_t b)
{
    int longer_by = (int)digit_count(a) - (int)digit_count(b);
    a *= POWERS_OF_TEN[MAX(-longer_by, 0)];
    b *= POWERS_OF_TEN[MAX(longer_by, 0)];
    return a == b ? longer_by : a < b ? -1 : 1;
}

int zset_member_compare(struct zset_member a, struct zset_member b)
{
    if (!a.data && !b.data)
        return compare_ids(a.id, b.id);
    char rooms[2][INTEGER_TEXT_SIZE];
    return bytes_compare(zset_member_bytes(a, rooms[0]), zset_member_bytes(b, rooms[1]));
}
