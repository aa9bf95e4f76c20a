#include "store/spill.h"

#include "base/clock.h"
#include "base/worker.h"
#include "table/shelf.h"

enum {
    IDLE_US = 100 * 1000,
    /* How often sheets are looked at: if the loop turns anyway, and if it would sleep. */
    BUSY_POLL_US = 1000,
    IDLE_POLL_US = 10 * 1000,
    PLAN_US = 300,
    RETRY_US = 1000 * 1000,
    AGING_US = 1000 * 1000,
    DAMAGE_RETRY_MS = 10 * 1000,
    TIDY_EXTENTS = 1024,
    /* What the command thread can take out of a grid in a slice. */
    CHUNK_BLOCKS = 3000,
    /* How much more a sheet that gets all the use keeps in memory than one that gets none. */
    USE_WEIGHT = 8,
};

static int64_t share_of_limit(const struct store *store, int64_t parts, size_t least, size_t most)
{
    int64_t share = store->settings->maxmemory ? store->settings->maxmemory / parts : INT64_MAX;
    return MIN(MAX(share, (int64_t)least), (int64_t)most);
}

/* For the writes that come during a merge, and the waste that compaction has yet to give back. */
static int64_t reserve_bytes(const struct store *store)
{
    return share_of_limit(store, 32, (size_t)share_of_limit(store, 16, 0, 2 * MIB), 256 * MIB);
}

static bool is_short_of_memory(const struct store *store)
{
    return capacity_room_bytes(&store->capacity) < reserve_bytes(store);
}

static size_t chunk_bytes(const struct store *store)
{
    int64_t bytes = share_of_limit(store, 128, 32 * KIB, 4 * MIB), tables = store->settings->maxmemory_tables;
    return (size_t)(tables ? MIN(bytes, MAX(tables / 16, (int64_t)(8 * KIB))) : bytes);
}

bool spill_is_behind(const struct store *store)
{
    return capacity_room_bytes(&store->capacity) < 0 && spill_outlook(store) == SPILL_POSSIBLE;
}

static uint64_t hot_bytes(const struct sheet *sheet)
{
    return grid_bytes(&sheet->grid) + (sheet->shelf ? grid_bytes(&sheet->shelf->masks) : 0);
}

struct survey {
    VECTOR(struct sheet *) sheets; /* those with hot rows or masks */
    uint64_t bytes, uses;
};

static struct survey take_survey(struct store *store, int64_t now_us)
{
    struct survey survey = {0};
    bool ages = now_us - store->spill->uses_aged_us >= AGING_US;
    store->spill->uses_aged_us = ages ? now_us : store->spill->uses_aged_us;
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            const struct table *table = catalog->tables.items[j];
            struct sheet *sheet = table->sheet;
            /* Siblings share it. */
            if (bits_lowest(sheet->used_columns) != table->value_column || hot_bytes(sheet) == 0)
                continue;
            sheet->uses >>= ages;
            survey.bytes += hot_bytes(sheet);
            survey.uses += sheet->uses;
            VECTOR_PUSH(&survey.sheets, sheet);
        }
    }
    return survey;
}

/* The one that holds the most for the use that it gets; or NULL. */
static struct sheet *choose_sheet(const struct survey *survey, uint64_t least_bytes, int64_t now_ms)
{
    struct sheet *best = NULL;
    double best_score = 0;
    for (size_t i = 0; i < survey->sheets.count; i++) {
        struct sheet *sheet = survey->sheets.items[i];
        double score = (double)hot_bytes(sheet) / (double)(survey->uses + 1 + (USE_WEIGHT - 1) * sheet->uses);
        if (score > best_score && hot_bytes(sheet) >= least_bytes && sheet->hands.resting_ms <= now_ms) {
            best = sheet;
            best_score = score;
        }
    }
    return best;
}

static void start_job(struct store *store)
{
    struct merge_job *job = &store->spill->job;
    job->home = store->depot->home;
    job->doomed = store->depot->doomed;
    store->depot->doomed = (cold_file_vector){0};
    store->spill->running = true;
    worker_start(WORKER_SPILL, job);
}

static void start_merge(struct store *store, struct sheet *sheet, struct id_span span, size_t most_hot_bytes)
{
    struct merge_job *job = &store->spill->job;
    job->file_size = 2 * chunk_bytes(store);
    job->first_file_id = store->depot->next_file_id;
    store->depot->next_file_id += MERGE_MAX_FILES;
    shelf_begin_merge(shelf_open(sheet, store->depot), span, most_hot_bytes, job);
    store->spill->merging = true;
    start_job(store);
}

/* NULL if its sheet has gone meanwhile. */
static struct shelf *merging_shelf(const struct depot *depot)
{
    struct shelf *shelf = LINK_OWNER(depot->shelves.first, struct shelf, link);
    while (shelf && shelf->merging.done)
        shelf = LINK_OWNER(shelf->link.next, struct shelf, link);
    return shelf;
}

static void note_write_error(struct spill *spill, int error)
{
    if (error && error != spill->error)
        notice(NOTICE_WARNING, "Cold files cannot be written: %s. Writes are refused once memory is full.",
               strerror(error));
    else if (!error && spill->error)
        notice(NOTICE_NORMAL, "Cold files can be written again");
    spill->error = error;
    spill->outlook = error ? SPILL_FAILED : SPILL_POSSIBLE;
}

static void end_merge(struct store *store, int64_t now_us)
{
    struct spill *spill = store->spill;
    struct merge_job *job = &spill->job;
    struct shelf *shelf = merging_shelf(store->depot);
    for (size_t i = 0; i < job->extents.count; i++) {
        spill->written_bytes += job->extents.items[i]->file.size;
        if (!shelf)
            VECTOR_PUSH(&store->depot->doomed, job->extents.items[i]->file);
    }
    if (job->write_error || job->extents.count > 0)
        note_write_error(spill, job->write_error);
    if (job->write_error)
        spill->next_try_us = spill->next_tidy_us = now_us + RETRY_US;
    if (shelf && job->read_error) {
        struct failure failure;
        cold_file_failure(&failure, job->old.id, job->read_error);
        notice(NOTICE_WARNING, "Some changed rows stay in memory, since %s", failure.message);
        shelf_extent(shelf, job->first_id)->unusable_ms = now_us / 1000 + DAMAGE_RETRY_MS;
    }
    if (shelf)
        shelf_end_merge(shelf, job);
    spill->merges++;
    store->depot->unsettled_file_id = store->depot->next_file_id;
}

static void collect(struct store *store, int64_t now_us)
{
    struct spill *spill = store->spill;
    if (spill->merging)
        end_merge(store, now_us);
    merge_job_free(&spill->job);
    spill->running = spill->merging = false;
}

/* Returns the microseconds until it is to be tried again. */
static int64_t relieve(struct store *store, bool short_of_memory, int64_t now_us)
{
    struct spill *spill = store->spill;
    struct survey survey = take_survey(store, now_us);
    uint64_t table_limit = (uint64_t)store->settings->maxmemory_tables;
    bool over_table_limit = table_limit && survey.bytes > table_limit;
    size_t chunk = chunk_bytes(store);
    /* A file for a few rows would take more memory than it frees. */
    struct sheet *sheet = over_table_limit  ? choose_sheet(&survey, 0, now_us / 1000)
                          : short_of_memory ? choose_sheet(&survey, MIN(chunk / 4, 32 * KIB), now_us / 1000)
                                            : NULL;
    VECTOR_FREE(&survey.sheets);
    if (!sheet) {
        spill->outlook = short_of_memory ? SPILL_EXHAUSTED : SPILL_POSSIBLE;
        return BUSY_POLL_US;
    }

    spill->outlook = spill->error ? SPILL_FAILED : SPILL_POSSIBLE;
    /* Rows too few to win the reserve back would cost a file each time for next to nothing. */
    if (!over_table_limit && capacity_room_bytes(&store->capacity) >= 0 &&
        survey.bytes < (uint64_t)reserve_bytes(store) / 2)
        return BUSY_POLL_US;
    struct id_span span;
    /* A file of small blocks takes several such merges, each of which writes it anew. Loading holds up
     * nobody. */
    struct chunk_size most = {chunk, store->log ? CHUNK_BLOCKS : SIZE_MAX};
    while (!spill_plan_step(sheet, &spill->uses, most, now_us / 1000, &span)) {
        if (clock_steady_us() - now_us >= PLAN_US || sheet->hands.resting_ms > now_us / 1000)
            return 0;
    }
    start_merge(store, sheet, span, 2 * chunk);
    return short_of_memory || survey.bytes > table_limit + chunk ? 0 : 2 * BUSY_POLL_US;
}

/* Writes anew, without its overlay, a file of which half no longer counts. Returns whether there was one. */
static bool tidy(struct store *store, int64_t now_ms)
{
    struct chain *shelves = &store->depot->shelves;
    for (size_t left = shelves->length, seen = 0; left > 0; left--) {
        struct shelf *shelf = LINK_OWNER(shelves->first, struct shelf, link);
        for (size_t i = shelf_index_from(shelf, store->spill->tidy_id); i < shelf->extents.count; i++) {
            const struct extent *extent = shelf->extents.items[i];
            store->spill->tidy_id = extent->first_id;
            if (++seen > TIDY_EXTENTS)
                return false;
            if (2 * extent->rows <= extent->file_rows && shelf->in_use && !extent->outdated &&
                (extent->unusable_ms <= now_ms || extent->rows == 0)) {
                store->spill->tidy_id = MAX(extent->last_id, extent->last_id + 1);
                start_merge(store, shelf->sheet, (struct id_span){extent->first_id, extent->last_id}, 0);
                return true;
            }
        }
        store->spill->tidy_id = 0;
        chain_append(shelves, chain_pop(shelves));
    }
    return false;
}

int64_t spill_advance(struct store *store)
{
    struct spill *spill = store->spill;
    store->depot->cache_limit_bytes = (size_t)share_of_limit(store, 32, DEPOT_LEAST_CACHE_BYTES, 64 * MIB);
    if (spill->running && !worker_collect(WORKER_SPILL))
        return IDLE_US;
    bool short_of_memory = is_short_of_memory(store),
         watches = short_of_memory || store->settings->maxmemory_tables;
    if (!spill->running && !watches && !store->depot->shelves.first && store->depot->doomed.count == 0) {
        spill->outlook = SPILL_POSSIBLE;
        return IDLE_US;
    }

    int64_t now_us = clock_steady_us();
    if (spill->running) {
        collect(store, now_us);
        return 0;
    }
    if (now_us >= spill->next_tidy_us) {
        spill->next_tidy_us = now_us + (tidy(store, now_us / 1000) ? IDLE_US / 4 : IDLE_US);
        if (!spill->running && store->depot->doomed.count > 0)
            start_job(store);
    }
    if (!watches)
        spill->outlook = SPILL_POSSIBLE;
    else if (!spill->running && now_us >= spill->next_try_us)
        spill->next_try_us = now_us + relieve(store, short_of_memory, now_us);
    if (spill->running)
        return IDLE_US;
    if (!watches)
        return spill->next_tidy_us - now_us;
    return spill->next_try_us <= now_us ? 0 : spill_is_behind(store) ? BUSY_POLL_US : IDLE_POLL_US;
}

bool spill_catch_up(struct store *store)
{
    while (spill_is_behind(store) || (is_short_of_memory(store) && store->spill->merging)) {
        worker_await(WORKER_SPILL);
        /* Ending one merge and starting the next take a call each. */
        if (spill_advance(store) == 0)
            spill_advance(store);
    }
    return capacity_room_bytes(&store->capacity) < (int64_t)(16 * MIB);
}

void spill_stop(struct store *store)
{
    if (!store->spill->running)
        return;
    worker_await(WORKER_SPILL);
    worker_collect(WORKER_SPILL);
    collect(store, clock_steady_us());
}
