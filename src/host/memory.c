/* General memory: the process's malloc, counted. */
#include "host/memory.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

atomic_size_t memory_held_bytes;

static atomic_size_t ceiling_bytes = SIZE_MAX;
static int backing_fd = -1;
static off_t backing_size;

void *memory_obtained(void *memory, size_t size)
{
    if (!memory) {
        fprintf(stderr, "Out of memory: %zu bytes could not be allocated\n", size);
        abort();
    }
    return memory;
}

size_t memory_spare_bytes(void)
{
    size_t ceiling = ceiling_bytes, held = memory_held_bytes;
    return ceiling - MIN(held, ceiling);
}

void memory_set_ceiling(size_t held_bytes)
{
    ceiling_bytes = held_bytes;
}

void memory_back_with_file(int fd)
{
    backing_fd = fd;
}

/* The disk space is taken first, since a page that lacked it would be a SIGBUS. */
static void *map_file_over(void *pages, size_t size)
{
    int error = posix_fallocate(backing_fd, backing_size, (off_t)size);
    if (!error && mmap(pages, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, backing_fd,
                       backing_size) == MAP_FAILED)
        error = errno;
    if (error) {
        fprintf(stderr, "The file that stands in for memory cannot grow: %s\n", strerror(error));
        quick_exit(EXIT_FAILURE);
    }
    backing_size += (off_t)size;
    return pages;
}

void *memory_map_aligned(size_t size)
{
    char *mapped = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapped = memory_obtained(mapped == MAP_FAILED ? NULL : mapped, size);
    /* As high as it goes, where it adjoins the one before, so that the kernel keeps one entry for both. */
    size_t below = size - (uintptr_t)mapped % size;
    munmap(mapped, below);
    if (below < size)
        munmap(mapped + below + size, size - below);
    return backing_fd < 0 ? mapped + below : map_file_over(mapped + below, size);
}

void memory_count_resident(size_t change)
{
    bulk_resident_bytes += change;
    atomic_fetch_add_explicit(&memory_held_bytes, change, memory_order_relaxed);
}

static void *counted(void *memory, size_t size, size_t replaced_bytes)
{
    memory = memory_obtained(memory, size);
    atomic_fetch_add_explicit(&memory_held_bytes, malloc_usable_size(memory) - replaced_bytes,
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

/* What is freed stays resident for a moment, to be used again. A buffer that grows would thus take three
 * times its size, which matters if that is much of what the machine has left. */
static bool is_missed(size_t size)
{
    return UNLIKELY(size >= MIB) && size > memory_spare_bytes() / 8;
}

static void give_back_pages(char *start, size_t size)
{
    size_t page = (size_t)getpagesize(), before = -(uintptr_t)start % page;
    if (size > before)
        madvise(start + before, (size - before) / page * page, MADV_DONTNEED);
}

static void *move_sparingly(char *memory, size_t old_size, size_t size)
{
    char *moved = memory_obtained(malloc(size), size);
    for (size_t done = 0, step; done < old_size; done += step) {
        step = MIN(old_size - done, (size_t)MIB);
        memcpy(moved + done, memory + done, step);
        give_back_pages(memory + done, step);
    }
    free(memory);
    return moved;
}

void *memory_resize(void *memory, size_t size)
{
    size_t old_size = malloc_usable_size(memory);
    bool spares = size > old_size && is_missed(old_size);
    return counted(spares ? move_sparingly(memory, old_size, size) : realloc(memory, MAX(size, 1)), size,
                   old_size);
}

void memory_free(void *memory)
{
    if (!memory)
        return;
    size_t size = malloc_usable_size(memory);
    if (is_missed(size))
        give_back_pages(memory, size);
    atomic_fetch_sub_explicit(&memory_held_bytes, size, memory_order_relaxed);
    free(memory);
}
