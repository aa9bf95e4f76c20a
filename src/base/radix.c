#include "base/radix.h"

#include "base/bits.h"

enum {
    RADIX_BITS = 11,
    RADIX = 1 << RADIX_BITS,
};

/* It skips the digits that all ranks share. */
void radix_sort(struct ranked items[], struct ranked spare[], size_t count)
{
    uint64_t varying_bits = 0;
    for (size_t i = 0; i < count; i++)
        varying_bits |= items[i].rank ^ items[0].rank;

    struct ranked *from = items, *to = spare;
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += RADIX_BITS) {
        shift += bits_lowest(varying_bits >> shift);
        uint32_t starts[RADIX + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i].rank >> shift) % RADIX + 1]++;
        for (size_t digit = 1; digit < RADIX; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(from[i].rank >> shift) % RADIX]++] = from[i];
        struct ranked *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
