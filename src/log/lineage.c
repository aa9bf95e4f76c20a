#include "log/lineage.h"

#include <string.h>

void lineage_add(struct lineage *lineage, struct epoch epoch)
{
    if (lineage->count > 0 && epoch.start <= lineage->epochs[lineage->count - 1].start)
        return;
    if (lineage->count == LINEAGE_EPOCHS)
        memmove(lineage->epochs, lineage->epochs + 1, --lineage->count * sizeof epoch);
    lineage->epochs[lineage->count++] = epoch;
}

uint64_t lineage_epoch_before(const struct lineage *lineage, uint64_t position)
{
    for (size_t i = lineage->count; i-- > 0;) {
        if (lineage->epochs[i].start < position)
            return lineage->epochs[i].id;
    }
    return 0;
}

static uint64_t end_of(const struct lineage *lineage, size_t index, uint64_t log_end)
{
    return index + 1 < lineage->count ? lineage->epochs[index + 1].start : log_end;
}

uint64_t lineage_fork(const struct lineage *first, uint64_t first_end, const struct lineage *second,
                      uint64_t second_end)
{
    for (size_t i = first->count; i-- > 0;) {
        for (size_t j = second->count; j-- > 0;) {
            if (first->epochs[i].id == second->epochs[j].id)
                return MIN(end_of(first, i, first_end), end_of(second, j, second_end));
        }
    }
    return 0;
}
