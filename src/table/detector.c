#include "table/detector.h"

#include "base/random.h"

enum {
    /* A key with more numbers than this is likely to be a digest or an address. */
    MAX_NUMBERS = 4
};

bool detector_note(struct detector *detector, struct bytes key, uint64_t kind, uint32_t threshold,
                   struct pattern *pattern)
{
    size_t at = 0;
    uint64_t id;
    for (unsigned i = 0; i < MAX_NUMBERS && pattern_next_of(key, &at, pattern, &id); i++) {
        uint64_t digest = random_next(&(uint64_t){pattern_digest(pattern) + kind});
        struct detector_cell *cell = &detector->cells[digest % DETECTOR_CELLS];
        uint32_t signature = (uint32_t)(digest >> 32), short_id = (uint32_t)(random_next(&id) >> 32);
        if (cell->count > 0 && cell->signature != signature) {
            cell->count--;
        } else if (cell->count == 0 || cell->last_id != short_id) {
            *cell = (struct detector_cell){signature, cell->count + 1, short_id};
            if (cell->count >= threshold) {
                cell->count = 0;
                return !memchr(key.data, '*', key.length);
            }
        }
    }
    return false;
}
