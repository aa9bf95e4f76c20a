#include "store/scout.h"

#include "store/cold.h"
#include "store/replay.h"

enum {
    /* Whole windows, so that replay can stop where the scout did. The smallest cache holds their blocks. */
    SCOUTED_RECORDS = 10 * REPLAY_WINDOW
};

/* Returns whether any has to be read. What is not valid is left for replay to find. */
static bool reach_ahead(struct store *store, struct record_reader *reader)
{
    bool waits = false;
    struct record record;
    for (size_t i = 0; i < SCOUTED_RECORDS && record_read(reader, &record) == RECORD_READ; i++) {
        if (!record_scope_is_key(record_shape(record.head.kind)->scope) ||
            record.head.database >= store->database_count)
            continue;
        struct key key;
        store_resolve(store, record.head.database, record.head.key, &key);
        waits |= store_reach_in(store, &key, LANE_BULK) == STATUS_NOT_YET;
    }
    return waits;
}

bool scout_clears(struct scout *scout, struct store *store, const struct record_reader *context,
                  struct bytes records, uint64_t position)
{
    const struct lane_state *lane = &store->depot->lanes[LANE_BULK];
    if (!store_has_cold_rows(store)) {
        scout->position = position + records.length;
    } else if (scout->position <= position) {
        struct record_reader reader = record_reader_copy(context);
        reader.input = records;
        reader.position = position;
        scout->ticket = reach_ahead(store, &reader) ? lane->asked : 0;
        scout->position = reader.position;
        record_reader_clear(&reader);
    }
    return lane->done >= scout->ticket;
}
