#include "query/shortlist.h"

enum {
    SORT_STEP_RANKS = 128
};

/* Puts a rank in place of the top of the heap. */
static void sink(uint128_t heap[], size_t count, uint128_t rank)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= rank)
            break;
        heap[at] = heap[child];
    }
    heap[at] = rank;
}

static void reverse(uint128_t ranks[], size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        uint128_t swapped = ranks[i];
        ranks[i] = ranks[count - 1 - i];
        ranks[count - 1 - i] = swapped;
    }
}

NEVER_INLINE void shortlist_add_to_heap(struct shortlist *shortlist, uint128_t rank)
{
    size_t count = shortlist->ranks.count;
    if (shortlist->heap_count == 0) {
        reverse(shortlist->ranks.items, count);
        shortlist->heap_count = count;
    }
    if (shortlist_is_full(shortlist)) {
        sink(shortlist->ranks.items, count, rank);
        return;
    }
    VECTOR_PUSH(&shortlist->ranks, rank);
    uint128_t *heap = shortlist->ranks.items;
    size_t at = shortlist->heap_count++;
    for (; at > 0 && heap[(at - 1) / 2] < rank; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = rank;
}

bool shortlist_sort_some(struct shortlist *shortlist)
{
    uint128_t *heap = shortlist->ranks.items;
    for (unsigned i = 0; i < SORT_STEP_RANKS && shortlist->heap_count > 0; i++) {
        uint128_t last = heap[--shortlist->heap_count];
        heap[shortlist->heap_count] = heap[0];
        sink(heap, shortlist->heap_count, last);
    }
    return shortlist->heap_count > 0;
}
