/* Racks: long rows of equal slots, in sizes that are at most a sixty-fourth apart.
 *
 * With so many sizes, a partly used slab for each would waste more than the fine steps save. So the racks of
 * a tier count as one array, which is filled from the bottom. Compaction moves what lies above the number of
 * slots in use into the holes below, which takes one pass, and the pages above are given back.
 *
 * Invariants:
 *  1. A rack is aligned to its size and starts with its header, so an address finds its rack.
 *  2. Its slots from `end` on are free, and those from `resident_end` on hold no memory of the system's.
 *  3. A rack is in `spare` if `end` is below `resident_end`.
 */
#include "host/rack.h"

#include "base/bits.h"
#include "base/chain.h"
#include "base/clock.h"
#include "base/vector.h"
#include "host/memory.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    RACK_SIZE = 8 * 1024 * 1024,
    MAX_SLOTS = RACK_SIZE / (RACK_SMALLEST_SLOT - 1),
    HEADER_SIZE = 256,

    OCTAVE_BITS = 6,
    LEAST_STEP_BITS = 7,
    TIER_COUNT = 7 << OCTAVE_BITS,
    /* What grows a little at a time keeps to every fourth tier, so that it is seldom copied. */
    GROWTH_BITS = 2,

    /* Values that come and go would otherwise have the same pages given back and faulted in all the time. */
    RELEASE_DELAY_MS = 500,
};

struct tier {
    VECTOR(struct rack *) racks;
    VECTOR(bool) has_room; /* for each rack, where memchr finds the first */
    size_t used_slots;
};

struct rack {
    struct tier *tier;
    size_t index, slot_size;
    unsigned capacity, used, end, resident_end;
    struct link in_spare;
    int64_t spare_since_ms;
    uint64_t taken[MAX_SLOTS / 64];
};

_Static_assert(sizeof(struct rack) <= HEADER_SIZE, "the slots come after the header");

static struct tier tiers[TIER_COUNT];
static struct chain spare; /* the oldest first */
static struct rack_usage usage;

static unsigned step_bits(size_t size)
{
    return bits_needed((size - 1) >> (OCTAVE_BITS + 1));
}

static size_t round_up(size_t size, unsigned bits)
{
    return ((size - 1) | bits_below(bits)) + 1;
}

size_t rack_footprint(size_t size)
{
    return round_up(size, step_bits(size));
}

static size_t growing_footprint(size_t size)
{
    return round_up(size, step_bits(size) + GROWTH_BITS);
}

static struct tier *tier_of(size_t size)
{
    unsigned bits = step_bits(size);
    return &tiers[((size_t)(bits - LEAST_STEP_BITS) << OCTAVE_BITS) +
                  ((size - 1) >> bits & bits_below(OCTAVE_BITS))];
}

static struct rack *rack_of(const void *memory)
{
    return (struct rack *)((uintptr_t)memory & ~(uintptr_t)(RACK_SIZE - 1));
}

static unsigned slot_of(const void *memory)
{
    return (unsigned)(((uintptr_t)memory % RACK_SIZE - HEADER_SIZE) / rack_of(memory)->slot_size);
}

static char *slot_start(const struct rack *rack, unsigned slot)
{
    return (char *)rack + HEADER_SIZE + slot * rack->slot_size;
}

static void set_ends(struct rack *rack, unsigned end, unsigned resident_end)
{
    usage.held_bytes += ((size_t)end - rack->end) * rack->slot_size;
    usage.spare_bytes += ((size_t)(resident_end - end) - (rack->resident_end - rack->end)) * rack->slot_size;
    if (resident_end != rack->resident_end)
        memory_count_resident(((size_t)resident_end - rack->resident_end) * rack->slot_size);
    rack->end = end;
    rack->resident_end = resident_end;
}

static struct rack *add_rack(struct tier *tier, size_t slot_size)
{
    struct rack *rack = memory_map_aligned(RACK_SIZE);
    madvise(rack, RACK_SIZE, MADV_NOHUGEPAGE);
    *rack = (struct rack){tier, tier->racks.count, slot_size,
                          (unsigned)((RACK_SIZE - HEADER_SIZE - BULK_PADDING) / slot_size)};
    VECTOR_PUSH(&tier->racks, rack);
    VECTOR_PUSH(&tier->has_room, true);
    return rack;
}

static void remove_rack(struct rack *rack)
{
    struct tier *tier = rack->tier;
    struct rack *last = tier->racks.items[--tier->racks.count];
    tier->has_room.items[rack->index] = tier->has_room.items[--tier->has_room.count];
    tier->racks.items[rack->index] = last;
    last->index = rack->index;
    munmap(rack, RACK_SIZE);
}

void *rack_allocate(size_t size, bool growing)
{
    size_t slot_size = growing ? growing_footprint(size) : rack_footprint(size);
    struct tier *tier = tier_of(slot_size);
    const bool *first = tier->racks.count ? memchr(tier->has_room.items, true, tier->racks.count) : NULL;
    struct rack *rack = first ? tier->racks.items[first - tier->has_room.items] : add_rack(tier, slot_size);

    unsigned word = 0;
    while (rack->taken[word] == UINT64_MAX)
        word++;
    unsigned slot = 64 * word + bits_lowest(~rack->taken[word]);
    rack->taken[word] |= (uint64_t)1 << slot % 64;
    tier->used_slots++;
    tier->has_room.items[rack->index] = ++rack->used < rack->capacity;
    set_ends(rack, MAX(rack->end, slot + 1), MAX(rack->resident_end, slot + 1));
    return slot_start(rack, slot);
}

void rack_free(void *memory)
{
    struct rack *rack = rack_of(memory);
    unsigned slot = slot_of(memory), word = slot / 64;
    ASSERT(rack->taken[word] >> slot % 64 & 1);
    rack->taken[word] ^= (uint64_t)1 << slot % 64;
    rack->used--;
    rack->tier->used_slots--;
    rack->tier->has_room.items[rack->index] = true;
    if (slot + 1 < rack->end)
        return;

    while (word > 0 && rack->taken[word] == 0)
        word--;
    set_ends(rack, 64 * word + bits_needed(rack->taken[word]), rack->resident_end);
    if (!chain_holds(&spare, &rack->in_spare)) {
        rack->spare_since_ms = clock_steady_ms();
        chain_append(&spare, &rack->in_spare);
    }
}

bool rack_fits(const void *memory, size_t size)
{
    size_t slot_size = rack_of(memory)->slot_size;
    return size <= slot_size && slot_size <= growing_footprint(size);
}

bool rack_is_compact(const void *memory, size_t size)
{
    const struct rack *rack = rack_of(memory);
    return rack->tier == tier_of(size) &&
           rack->index * rack->capacity + slot_of(memory) < rack->tier->used_slots;
}

bool rack_release(bool hurry)
{
    struct rack *rack = LINK_OWNER(spare.first, struct rack, in_spare);
    if (!rack || (!hurry && clock_steady_ms() - rack->spare_since_ms < RELEASE_DELAY_MS))
        return false;
    chain_remove(&spare, &rack->in_spare);
    uintptr_t start = round_up((uintptr_t)slot_start(rack, rack->end), bits_lowest((uint64_t)getpagesize()));
    set_ends(rack, rack->end, rack->end);
    if (rack->used == 0)
        remove_rack(rack);
    else
        madvise((void *)start, (uintptr_t)rack + RACK_SIZE - start, MADV_DONTNEED);
    return true;
}

struct rack_usage rack_usage(void)
{
    return usage;
}
