#include "types/lineup.h"

#include "base/memory.h"
#include "base/search.h"

/* How many names come before this one. */
static size_t rank_of(const struct lineup *lineup, struct bytes name)
{
    return SEARCH_FIRST(i, lineup->count, bytes_compare(lineup->by_name[i]->name, name) < 0);
}

void *lineup_find(const struct lineup *lineup, struct bytes name)
{
    size_t rank = rank_of(lineup, name);
    return rank < lineup->count && bytes_equal(lineup->by_name[rank]->name, name) ? lineup->by_name[rank]
                                                                                  : NULL;
}

static uint32_t free_number(struct lineup *lineup)
{
    if (lineup->count == lineup->numbers) {
        size_t size = ++lineup->numbers * sizeof(struct listed *);
        lineup->by_name = memory_resize(lineup->by_name, size);
        lineup->by_number = memory_resize(lineup->by_number, size);
        return lineup->count;
    }
    uint32_t number = 0;
    while (lineup->by_number[number])
        number++;
    return number;
}

void *lineup_add(struct lineup *lineup, struct bytes name, size_t size)
{
    struct listed *listed = memory_allocate_zeroed(size + name.length);
    bytes_copy((char *)listed + size, name);
    *listed = (struct listed){{(char *)listed + size, name.length}, free_number(lineup)};
    lineup->by_number[listed->number] = listed;
    size_t rank = rank_of(lineup, name);
    memmove(&lineup->by_name[rank + 1], &lineup->by_name[rank],
            (lineup->count++ - rank) * sizeof(struct listed *));
    lineup->by_name[rank] = listed;
    return listed;
}

void lineup_remove(struct lineup *lineup, struct listed *listed)
{
    size_t rank = rank_of(lineup, listed->name);
    memmove(&lineup->by_name[rank], &lineup->by_name[rank + 1],
            (--lineup->count - rank) * sizeof(struct listed *));
    lineup->by_number[listed->number] = NULL;
    memory_free(listed);
    if (lineup->count == 0) {
        memory_free(lineup->by_name);
        memory_free(lineup->by_number);
        *lineup = (struct lineup){0};
    }
}

void *lineup_from(const struct lineup *lineup, uint64_t number)
{
    while (number < lineup->numbers && !lineup->by_number[number])
        number++;
    return number < lineup->numbers ? lineup->by_number[number] : NULL;
}
