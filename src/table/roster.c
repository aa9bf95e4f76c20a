#include "table/roster.h"

struct column_index *roster_index(const struct roster *roster, unsigned column)
{
    for (size_t i = 0; roster && i < roster->indexes.count; i++) {
        if (roster->indexes.items[i].column == column)
            return &roster->indexes.items[i];
    }
    return NULL;
}

uint64_t roster_bytes(const struct roster *roster)
{
    uint64_t bytes = roster ? grid_bytes(&roster->stragglers) : 0;
    for (size_t i = 0; roster && i < roster->indexes.count; i++)
        bytes += index_bytes(&roster->indexes.items[i].index);
    return bytes;
}

void roster_add_straggler(struct roster *roster, uint64_t id)
{
    struct grid_place place;
    if (!grid_find(&roster->stragglers, id, &place))
        grid_insert(&roster->stragglers, place, id);
}

void roster_remove_straggler(struct roster *roster, uint64_t id)
{
    struct grid_place place;
    if (grid_find(&roster->stragglers, id, &place))
        grid_remove(&roster->stragglers, place);
}

bool roster_compact(struct roster *roster, size_t *part, struct cursor *cursor)
{
    if (*part == 0)
        grid_compact(&roster->stragglers, cursor);
    else if (*part <= roster->indexes.count)
        index_compact(&roster->indexes.items[*part - 1].index, cursor);
    if (cursor->done) {
        ++*part;
        *cursor = (struct cursor){0};
    }
    return *part <= roster->indexes.count;
}

bool roster_free_some(struct roster *roster)
{
    if (roster->indexes.count > 0) {
        roster->indexes.count -= !index_free_some(&roster->indexes.items[roster->indexes.count - 1].index);
        return true;
    }
    if (grid_free_some(&roster->stragglers))
        return true;
    VECTOR_FREE(&roster->indexes);
    memory_free(roster);
    return false;
}
