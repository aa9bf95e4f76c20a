#include "query/numbers.h"

#include "base/bits.h"

enum {
    FEW = 32
};

static void sort_by_inserting(uint64_t items[], size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t item = items[i];
        size_t at = i;
        for (; at > 0 && items[at - 1] > item; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* A byte at a time from the lowest, passing over those in which no two numbers differ. */
static void sort_by_bytes(struct number_set *numbers, uint64_t differing)
{
    size_t count = numbers->capacity = numbers->count;
    uint64_t *from = numbers->items, *to = memory_allocate(count * sizeof *to);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) == 0)
            continue;
        size_t starts[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(from[i] >> shift) + 1]++;
        for (size_t byte = 1; byte <= UINT8_MAX; byte++)
            starts[byte] += starts[byte - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(uint8_t)(from[i] >> shift)]++] = from[i];
        numbers->items = to;
        to = from;
        from = numbers->items;
    }
    memory_free(to);
}

void numbers_settle(struct number_set *numbers)
{
    uint64_t differing = 0;
    bool ascending = true;
    for (size_t i = 1; i < numbers->count; i++) {
        differing |= numbers->items[i] ^ numbers->items[0];
        ascending &= numbers->items[i - 1] <= numbers->items[i];
    }
    if (numbers->count <= FEW)
        sort_by_inserting(numbers->items, numbers->count);
    else if (!ascending)
        sort_by_bytes(numbers, differing);

    size_t kept = MIN(numbers->count, 1);
    for (size_t i = 1; i < numbers->count; i++) {
        if (numbers->items[i] != numbers->items[kept - 1])
            numbers->items[kept++] = numbers->items[i];
    }
    numbers->count = kept;
}

void numbers_make_filter(struct number_set *numbers)
{
    size_t words = (size_t)1 << bits_needed(numbers->count / 2);
    numbers->filter = memory_allocate_zeroed(words * sizeof *numbers->filter);
    numbers->filter_shift = 64 - bits_lowest(64 * words);
    for (size_t i = 0; i < numbers->count; i++) {
        uint64_t hash = numbers_hash(numbers, numbers->items[i]);
        numbers->filter[hash / 64] |= (uint64_t)1 << hash % 64;
    }
}

void numbers_free(struct number_set *numbers)
{
    memory_free(numbers->filter);
    VECTOR_FREE(numbers);
}
