/* Bulk memory: slabs of equal slots in finely spaced sizes, which compaction can empty and give back.
 * Larger allocations go to racks, and the largest to malloc.
 *
 * Invariants:
 *  1. A chunk is aligned to its size, and its first slab describes the others, so an address finds its slab.
 *  2. A slab in use is in its tier's `open` chain exactly when it has a free slot and is not being evacuated.
 *  3. A slab is evacuated only if the tier's other slabs have room for what it holds.
 */
#include "base/cache.h"
#include "base/chain.h"
#include "base/memory.h"
#include "host/memory.h"
#include "host/rack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SLAB_SIZE = 64 * 1024,
    CHUNK_SLABS = 512,
    CHUNK_SIZE = SLAB_SIZE * CHUNK_SLABS,
    SLAB_ROOM = SLAB_SIZE - BULK_PADDING,
    LARGEST_STEPPED_SIZE = 4096,
    TIER_COUNT = 105,
    RELEASE_STEP_SLABS = 32,
};

/* The sanitizer sees only what malloc hands out. */
#ifdef __SANITIZE_ADDRESS__
static const bool USES_ONLY_MALLOC = true;
#else
static const bool USES_ONLY_MALLOC = false;
#endif

struct slab {
    struct link link;
    void *free_slots; /* each holds the address of the next */
    char *untouched;  /* the first slot that was never handed out */
    uint16_t used, capacity;
    bool evacuating;
};

struct chunk {
    struct slab slabs[CHUNK_SLABS];
    unsigned absent_slabs; /* those that hold no memory of the system's */
    bool has_huge_pages;
};

struct tier {
    struct chain open;
    size_t used_slots, total_slots;
    size_t spare_slots; /* the free slots of open slabs, less those promised to evacuations; may wrap */
};

static struct tier tiers[TIER_COUNT];
static struct chain empty_slabs;  /* resident */
static struct chain absent_slabs; /* never touched, or given back */
static size_t held_bytes, rack_bytes, large_bytes, moved_bytes;
static size_t ration_bytes = SIZE_MAX;
static bool ration_fell_short;
size_t bulk_live_bytes, bulk_resident_bytes;

/* Sizes step by 8 up to 256, and from there by a sixteenth of the power of two below. Above
 * LARGEST_STEPPED_SIZE that would leave much of a slab over, so there is a tier for each number of slots. */
static unsigned step_bits(size_t size)
{
    return size <= 256 ? 3 : 59 - (unsigned)__builtin_clzll(size - 1);
}

static size_t slots_in_slab(size_t size)
{
    return SLAB_ROOM / 8 / ((size + 7) / 8);
}

static struct tier *tier_of(size_t size)
{
    if (UNLIKELY(size > LARGEST_STEPPED_SIZE))
        return &tiers[TIER_COUNT - 1 - (slots_in_slab(size) - slots_in_slab(RACK_SMALLEST_SLOT - 1))];
    unsigned bits = step_bits(size);
    return &tiers[(bits - 3) * 16 + ((size - 1) >> bits)];
}

static bool in_slab(size_t size)
{
    return !USES_ONLY_MALLOC && size - 1 < RACK_SMALLEST_SLOT - 1;
}

static bool in_rack(size_t size)
{
    return !USES_ONLY_MALLOC && size >= RACK_SMALLEST_SLOT && size <= RACK_LARGEST_SLOT;
}

size_t bulk_footprint(size_t size)
{
    if (LIKELY(in_slab(size) && size <= LARGEST_STEPPED_SIZE))
        return ((size - 1) | (((size_t)1 << step_bits(size)) - 1)) + 1;
    if (in_slab(size))
        return SLAB_ROOM / 8 / slots_in_slab(size) * 8;
    return in_rack(size) ? rack_footprint(size) : size + BULK_PADDING;
}

static struct chunk *chunk_of(const void *address)
{
    return (struct chunk *)((uintptr_t)address & ~(uintptr_t)(CHUNK_SIZE - 1));
}

static struct slab *slab_of(const void *slot)
{
    return &chunk_of(slot)->slabs[(uintptr_t)slot % CHUNK_SIZE / SLAB_SIZE];
}

static char *slab_start(const struct slab *slab)
{
    struct chunk *chunk = chunk_of(slab);
    return (char *)chunk + (slab - chunk->slabs) * SLAB_SIZE;
}

/* Access is random, so huge pages save a page walk on most lookups; and nothing forks. */
static void use_huge_pages(struct chunk *chunk)
{
    madvise(chunk, CHUNK_SIZE, MADV_HUGEPAGE);
    chunk->has_huge_pages = true;
}

/* Or the kernel would fill a hole again, to make a huge page of it. What such a page has brought in unasked
 * goes back too: the rest of the first slab, and the slabs that were never used, which are the last. */
static void shun_huge_pages(struct chunk *chunk)
{
    const size_t header_size = SLAB_SIZE / 2, unused_size = (size_t)chunk->absent_slabs * SLAB_SIZE;
    _Static_assert(sizeof *chunk <= SLAB_SIZE / 2, "the header takes half of the first slab");
    madvise(chunk, CHUNK_SIZE, MADV_NOHUGEPAGE);
    madvise((char *)chunk + header_size, SLAB_SIZE - header_size, MADV_DONTNEED);
    madvise((char *)chunk + CHUNK_SIZE - unused_size, unused_size, MADV_DONTNEED);
    chunk->has_huge_pages = false;
}

static void map_chunk(void)
{
    struct chunk *chunk = memory_map_aligned(CHUNK_SIZE);
    use_huge_pages(chunk);
    chunk->absent_slabs = CHUNK_SLABS - 1;
    for (unsigned i = 1; i < CHUNK_SLABS; i++)
        chain_append(&absent_slabs, &chunk->slabs[i].link);
}

static NEVER_INLINE void open_slab(struct tier *tier, size_t slot_size)
{
    struct slab *slab = LINK_OWNER(chain_pop(&empty_slabs), struct slab, link);
    if (!slab) {
        if (!absent_slabs.first)
            map_chunk();
        slab = LINK_OWNER(chain_pop(&absent_slabs), struct slab, link);
        memory_count_resident(SLAB_SIZE);
        if (--chunk_of(slab)->absent_slabs == 0)
            use_huge_pages(chunk_of(slab));
    }
    *slab = (struct slab){.untouched = slab_start(slab), .capacity = SLAB_ROOM / slot_size};
    chain_append(&tier->open, &slab->link);
    tier->total_slots += slab->capacity;
    tier->spare_slots += slab->capacity;
    held_bytes += SLAB_SIZE;
}

static NEVER_INLINE void close_slab(struct tier *tier, struct slab *slab)
{
    if (!slab->evacuating) {
        chain_remove(&tier->open, &slab->link);
        tier->spare_slots -= slab->capacity;
    }
    tier->total_slots -= slab->capacity;
    held_bytes -= SLAB_SIZE;
    chain_append(&empty_slabs, &slab->link);
}

/* For an allocation outside the slabs that comes, with `sign` 1, or goes, with -1. */
static void count_outside(size_t size, int sign)
{
    size_t change = (size_t)sign * bulk_footprint(size);
    *(in_rack(size) ? &rack_bytes : &large_bytes) += change;
    bulk_live_bytes += change;
    if (!in_rack(size))
        memory_count_resident(change);
}

static NEVER_INLINE void *allocate_outside(size_t size, bool growing)
{
    count_outside(size, 1);
    return in_rack(size) ? rack_allocate(size, growing) : memory_obtained(malloc(bulk_footprint(size)), size);
}

static NEVER_INLINE void free_outside(void *memory, size_t size)
{
    count_outside(size, -1);
    if (in_rack(size))
        rack_free(memory);
    else
        free(memory);
}

void *bulk_allocate(size_t size)
{
    if (UNLIKELY(!in_slab(size)))
        return allocate_outside(size, false);

    size_t footprint = bulk_footprint(size);
    struct tier *tier = tier_of(size);
    if (UNLIKELY(!tier->open.first))
        open_slab(tier, footprint);
    struct slab *slab = LINK_OWNER(tier->open.first, struct slab, link);
    void *slot = slab->free_slots;
    if (slot) {
        slab->free_slots = *(void **)slot;
        cache_fetch(slab->free_slots);
    } else {
        slot = slab->untouched;
        slab->untouched += footprint;
    }
    if (++slab->used == slab->capacity)
        chain_remove(&tier->open, &slab->link);
    tier->used_slots++;
    tier->spare_slots--;
    bulk_live_bytes += footprint;
    return slot;
}

void bulk_free(void *memory, size_t size)
{
    if (UNLIKELY(!in_slab(size))) {
        free_outside(memory, size);
        return;
    }

    struct tier *tier = tier_of(size);
    struct slab *slab = slab_of(memory);
    *(void **)memory = slab->free_slots;
    slab->free_slots = memory;
    tier->used_slots--;
    tier->spare_slots++;
    bulk_live_bytes -= bulk_footprint(size);
    if (slab->used-- == slab->capacity)
        chain_append(&tier->open, &slab->link);
    if (slab->used == 0)
        close_slab(tier, slab);
}

static NEVER_INLINE void *move(void *memory, size_t old_size, size_t new_size)
{
    bool creeps = in_rack(new_size) && new_size > old_size && new_size - old_size < old_size / 16;
    void *moved = creeps ? allocate_outside(new_size, true) : bulk_allocate(new_size);
    memcpy(moved, memory, MIN(old_size, new_size));
    bulk_free(memory, old_size);
    return moved;
}

static NEVER_INLINE void *resize_outside(void *memory, size_t old_size, size_t new_size)
{
    if (in_rack(old_size) != in_rack(new_size) || (in_rack(new_size) && !rack_fits(memory, new_size)))
        return move(memory, old_size, new_size);
    count_outside(old_size, -1);
    count_outside(new_size, 1);
    return in_rack(new_size) ? memory : memory_obtained(realloc(memory, bulk_footprint(new_size)), new_size);
}

void *bulk_resize(void *memory, size_t old_size, size_t new_size)
{
    if (in_slab(old_size) && in_slab(new_size) && tier_of(old_size) == tier_of(new_size))
        return memory;
    return in_slab(old_size) || in_slab(new_size) ? move(memory, old_size, new_size)
                                                  : resize_outside(memory, old_size, new_size);
}

/* Whether the slab is being emptied, which starts here if that helps. */
static bool evacuates(struct tier *tier, struct slab *slab)
{
    if (slab->evacuating)
        return true;
    bool sparse = slab->used < slab->capacity &&
                  (slab->used - (size_t)1) * tier->total_slots <= tier->used_slots * slab->capacity;
    if (!sparse || (ptrdiff_t)tier->spare_slots < slab->capacity)
        return false;
    slab->evacuating = true;
    chain_remove(&tier->open, &slab->link);
    tier->spare_slots -= slab->capacity;
    return true;
}

void bulk_ration(size_t bytes)
{
    ration_bytes = bytes;
    ration_fell_short = false;
}

bool bulk_ration_fell_short(void)
{
    return ration_fell_short;
}

static bool take_ration(size_t size)
{
    ration_fell_short = ration_bytes == 0;
    ration_bytes -= MIN(size, ration_bytes);
    return !ration_fell_short;
}

void *bulk_compact(void *memory, size_t size)
{
    /* Under the sanitizer everything moves, which shows up an owner that keeps the old address. */
    bool moves = in_slab(size)   ? evacuates(tier_of(size), slab_of(memory))
                 : in_rack(size) ? !rack_is_compact(memory, size) && take_ration(size)
                                 : USES_ONLY_MALLOC;
    if (!moves)
        return memory;
    moved_bytes += size;
    return move(memory, size, size);
}

static void release_slab(struct slab *slab)
{
    struct chunk *chunk = chunk_of(slab);
    if (chunk->has_huge_pages)
        shun_huge_pages(chunk);
    chain_append(&absent_slabs, &slab->link);
    memory_count_resident(0 - (size_t)SLAB_SIZE);
    if (++chunk->absent_slabs < CHUNK_SLABS - 1) {
        madvise(slab_start(slab), SLAB_SIZE, MADV_DONTNEED);
        return;
    }
    for (unsigned i = 1; i < CHUNK_SLABS; i++)
        chain_remove(&absent_slabs, &chunk->slabs[i].link);
    munmap(chunk, CHUNK_SIZE);
}

bool bulk_release(bool hurry)
{
    if (rack_release(hurry))
        return true;
    /* A few stay, or ordinary churn would give back and fault in the same slabs all the time. */
    const size_t kept_slabs = 8;
    for (unsigned i = 0; i < RELEASE_STEP_SLABS && empty_slabs.length > kept_slabs; i++)
        release_slab(LINK_OWNER(chain_pop(&empty_slabs), struct slab, link));
    return empty_slabs.length > kept_slabs;
}

struct bulk_waste bulk_waste(void)
{
    size_t slabs = 0;
    for (const struct tier *tier = tiers; tier < tiers + TIER_COUNT; tier++) {
        if (tier->open.first)
            slabs += (tier->total_slots - tier->used_slots) /
                     LINK_OWNER(tier->open.first, struct slab, link)->capacity;
    }
    struct rack_usage racks = rack_usage();
    return (struct bulk_waste){slabs * SLAB_SIZE + racks.held_bytes - rack_bytes,
                               empty_slabs.length * SLAB_SIZE + racks.spare_bytes, rack_bytes, moved_bytes};
}

struct memory_usage memory_usage(void)
{
    return (struct memory_usage){memory_general_bytes() + large_bytes, large_bytes,
                                 bulk_live_bytes - large_bytes, held_bytes + rack_usage().held_bytes};
}
