#include "script/heap.h"

#include "base/memory.h"

#include <string.h>

enum {
    CHUNK_BYTES = 32 * 1024,
    WASTE_STEP = 256,
};

struct heap_block {
    struct link link;
    char data[];
};

static ALWAYS_INLINE size_t grains_of(size_t size)
{
    return (size + HEAP_GRAIN - 1) / HEAP_GRAIN;
}

static NEVER_INLINE void *take_block(struct heap *heap, size_t size, size_t limit_bytes)
{
    if (size > limit_bytes || heap->held_bytes > limit_bytes - size)
        return NULL;
    struct heap_block *block = memory_allocate(sizeof *block + size);
    chain_append(&heap->blocks, &block->link);
    heap->held_bytes += size;
    return block->data;
}

static NEVER_INLINE void free_block(struct heap *heap, void *memory, size_t size)
{
    struct heap_block *block = (struct heap_block *)memory - 1;
    chain_remove(&heap->blocks, &block->link);
    heap->held_bytes -= size;
    memory_free(block);
}

static NEVER_INLINE void *cut(struct heap *heap, size_t size, size_t limit_bytes)
{
    if (heap->chunk_left < size) {
        char *chunk = take_block(heap, CHUNK_BYTES, limit_bytes);
        if (!chunk)
            return NULL;
        heap->chunk_at = chunk;
        heap->chunk_left = CHUNK_BYTES;
    }
    heap->chunk_left -= size;
    heap->chunk_at += size;
    return heap->chunk_at - size;
}

static ALWAYS_INLINE void *take(struct heap *heap, size_t size, size_t limit_bytes)
{
    if (UNLIKELY(size > HEAP_SMALL_BYTES))
        return take_block(heap, size, limit_bytes);
    void **memory = heap->unused[grains_of(size)];
    if (UNLIKELY(!memory))
        return cut(heap, grains_of(size) * HEAP_GRAIN, limit_bytes);
    heap->unused[grains_of(size)] = *memory;
    return memory;
}

static ALWAYS_INLINE void put_back(struct heap *heap, void *memory, size_t size)
{
    if (UNLIKELY(size > HEAP_SMALL_BYTES)) {
        free_block(heap, memory, size);
        return;
    }
    *(void **)memory = heap->unused[grains_of(size)];
    heap->unused[grains_of(size)] = memory;
}

static NEVER_INLINE void *move(struct heap *heap, void *memory, size_t old_size, size_t size,
                               size_t limit_bytes)
{
    void *moved = take(heap, size, size <= old_size ? SIZE_MAX : limit_bytes);
    if (moved) {
        memcpy(moved, memory, MIN(size, old_size));
        put_back(heap, memory, old_size);
    }
    return moved;
}

void *heap_resize(struct heap *heap, void *memory, size_t old_size, size_t size, size_t limit_bytes)
{
    if (size > 0)
        return memory ? move(heap, memory, old_size, size, limit_bytes) : take(heap, size, limit_bytes);
    if (memory)
        put_back(heap, memory, old_size);
    return NULL;
}

void heap_give_up(struct heap *heap, struct chain *waste)
{
    if (heap->blocks.first) {
        heap->blocks.first->previous = waste->last;
        *(waste->last ? &waste->last->next : &waste->first) = heap->blocks.first;
        waste->last = heap->blocks.last;
        waste->length += heap->blocks.length;
    }
    *heap = (struct heap){0};
}

void heap_free_waste(struct chain *waste)
{
    for (unsigned i = 0; i < WASTE_STEP && waste->first; i++)
        memory_free(chain_pop(waste));
}
