/* Bulk memory: slabs of equal slots in finely spaced sizes, which compaction can empty and give back.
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

#include <string.h>
#include <sys/mman.h>

enum {
    SLAB_SIZE = 64 * 1024,
    CHUNK_SLABS = 512,
    CHUNK_SIZE = SLAB_SIZE * CHUNK_SLABS,
    TIER_COUNT = 112,
    RELEASE_STEP_SLABS = 32,
};

/* The sanitizer sees only what malloc hands out. */
#ifdef __SANITIZE_ADDRESS__
static const size_t LARGEST_SLOT = 0;
#else
static const size_t LARGEST_SLOT = 8192;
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
};

struct tier {
    struct chain open;
    size_t used_slots, total_slots;
    size_t spare_slots; /* the free slots of open slabs, less those promised to evacuations; may wrap */
};

static struct tier tiers[TIER_COUNT];
static struct chain empty_slabs;  /* resident */
static struct chain absent_slabs; /* never touched, or given back */
static size_t held_bytes, large_bytes;
size_t bulk_live_bytes;

/* Sizes step by 8 up to 256, and from there by a sixteenth of the power of two below. */
static unsigned step_bits(size_t size)
{
    return size <= 256 ? 3 : 59 - (unsigned)__builtin_clzll(size - 1);
}

static struct tier *tier_of(size_t size)
{
    unsigned bits = step_bits(size);
    return &tiers[(bits - 3) * 16 + ((size - 1) >> bits)];
}

static bool in_slab(size_t size)
{
    return size - 1 < LARGEST_SLOT;
}

size_t bulk_footprint(size_t size)
{
    return in_slab(size) ? ((size - 1) | (((size_t)1 << step_bits(size)) - 1)) + 1 : size + BULK_PADDING;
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

static void map_chunk(void)
{
    size_t size = 2 * (size_t)CHUNK_SIZE;
    char *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        memory_exhausted(CHUNK_SIZE);
    char *start = (char *)chunk_of(mapped + CHUNK_SIZE), *end = start + CHUNK_SIZE;
    munmap(mapped, (size_t)(start - mapped));
    if (end < mapped + size)
        munmap(end, (size_t)(mapped + size - end));
    /* Access is random, so huge pages save a page walk on most lookups; and nothing forks. */
    madvise(start, CHUNK_SIZE, MADV_HUGEPAGE);

    struct chunk *chunk = (struct chunk *)start;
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
        if (--chunk_of(slab)->absent_slabs == 0)
            madvise(chunk_of(slab), CHUNK_SIZE, MADV_HUGEPAGE);
    }
    *slab = (struct slab){.untouched = slab_start(slab), .capacity = (SLAB_SIZE - BULK_PADDING) / slot_size};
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

void *bulk_allocate(size_t size)
{
    size_t footprint = bulk_footprint(size);
    if (!in_slab(size)) {
        large_bytes += footprint;
        return memory_allocate(footprint);
    }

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
    if (!in_slab(size)) {
        large_bytes -= bulk_footprint(size);
        memory_free(memory);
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
    void *moved = bulk_allocate(new_size);
    memcpy(moved, memory, MIN(old_size, new_size));
    bulk_free(memory, old_size);
    return moved;
}

void *bulk_resize(void *memory, size_t old_size, size_t new_size)
{
    if (!in_slab(old_size) && !in_slab(new_size)) {
        large_bytes += new_size - old_size;
        return memory_resize(memory, bulk_footprint(new_size));
    }
    if (in_slab(old_size) && in_slab(new_size) && tier_of(old_size) == tier_of(new_size))
        return memory;
    return move(memory, old_size, new_size);
}

void *bulk_compact(void *memory, size_t size)
{
    /* Under the sanitizer everything moves, which shows up an owner that keeps the old address. */
    if (!in_slab(size))
        return LARGEST_SLOT ? memory : move(memory, size, size);

    struct tier *tier = tier_of(size);
    struct slab *slab = slab_of(memory);
    if (!slab->evacuating) {
        bool sparse = slab->used < slab->capacity &&
                      (slab->used - (size_t)1) * tier->total_slots <= tier->used_slots * slab->capacity;
        if (!sparse || (ptrdiff_t)tier->spare_slots < slab->capacity)
            return memory;
        slab->evacuating = true;
        chain_remove(&tier->open, &slab->link);
        tier->spare_slots -= slab->capacity;
    }
    return move(memory, size, size);
}

static void release_slab(struct slab *slab)
{
    struct chunk *chunk = chunk_of(slab);
    chain_append(&absent_slabs, &slab->link);
    if (++chunk->absent_slabs < CHUNK_SLABS - 1) {
        /* Or the kernel would fill the hole again, to make a huge page of it. */
        madvise(chunk, CHUNK_SIZE, MADV_NOHUGEPAGE);
        madvise(slab_start(slab), SLAB_SIZE, MADV_DONTNEED);
        return;
    }
    for (unsigned i = 1; i < CHUNK_SLABS; i++)
        chain_remove(&absent_slabs, &chunk->slabs[i].link);
    munmap(chunk, CHUNK_SIZE);
}

bool bulk_release(void)
{
    /* A few stay, or ordinary churn would give back and fault in the same slabs all the time. */
    const size_t kept_slabs = 8;
    for (unsigned i = 0; i < RELEASE_STEP_SLABS && empty_slabs.length > kept_slabs; i++)
        release_slab(LINK_OWNER(chain_pop(&empty_slabs), struct slab, link));
    return empty_slabs.length > kept_slabs;
}

size_t bulk_reclaimable_bytes(void)
{
    size_t slabs = empty_slabs.length;
    for (const struct tier *tier = tiers; tier < tiers + TIER_COUNT; tier++) {
        if (tier->open.first)
            slabs += (tier->total_slots - tier->used_slots) /
                     LINK_OWNER(tier->open.first, struct slab, link)->capacity;
    }
    return slabs * SLAB_SIZE;
}

struct memory_usage memory_usage(void)
{
    return (struct memory_usage){memory_general_bytes, large_bytes, bulk_live_bytes, held_bytes};
}
