/* General memory: the process's malloc, counted. */
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>

static void *checked(void *memory, size_t size)
{
    if (!memory) {
        fprintf(stderr, "Out of memory: %zu bytes could not be allocated\n", size);
        abort();
    }
    return memory;
}

void *memory_allocate(size_t size)
{
    return checked(malloc(size), size);
}

void *memory_allocate_zeroed(size_t size)
{
    return checked(calloc(1, size), size);
}

void *memory_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size), size);
}

void memory_free(void *memory)
{
    free(memory);
}
