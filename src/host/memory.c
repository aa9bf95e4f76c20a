/* General memory: the process's malloc, counted. */
#include "host/memory.h"

#include "base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

atomic_size_t memory_general_bytes;

_Noreturn void memory_exhausted(size_t size)
{
    fprintf(stderr, "Out of memory: %zu bytes could not be allocated\n", size);
    abort();
}

static void *counted(void *memory, size_t size, size_t replaced_bytes)
{
    if (!memory)
        memory_exhausted(size);
    atomic_fetch_add_explicit(&memory_general_bytes, malloc_usable_size(memory) - replaced_bytes,
                              memory_order_relaxed);
    return memory;
}

void *memory_allocate(size_t size)
{
    return counted(malloc(size), size, 0);
}

void *memory_allocate_zeroed(size_t size)
{
    return counted(calloc(1, size), size, 0);
}

void *memory_resize(void *memory, size_t size)
{
    size_t replaced_bytes = malloc_usable_size(memory);
    return counted(realloc(memory, MAX(size, 1)), size, replaced_bytes);
}

void memory_free(void *memory)
{
    if (!memory)
        return;
    atomic_fetch_sub_explicit(&memory_general_bytes, malloc_usable_size(memory), memory_order_relaxed);
    free(memory);
}
