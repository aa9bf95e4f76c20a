#include "table/depot.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/random.h"
#include "base/worker.h"

enum {
    JOB_READS = 256,
    BACKLOG_JOBS = 8,
    READ_AHEAD_BYTES = 64 * 1024,
    BYTES_PER_BUCKET = 256,
    /* More than a batch of keys has, so that reading some does not push out the others. */
    LEAST_KEPT_PIECES = 160,
    /* How far the cache may overflow for commands that wait. */
    OVERFLOW_FACTOR = 4,
    /* How long an error stands before the file is tried again, and between notices of any. */
    ERROR_MS = 1000,
};

static enum worker worker_of(enum read_lane lane)
{
    return lane == LANE_QUICK ? WORKER_COLD_READ : WORKER_COLD_SCAN;
}

struct depot *depot_create(void)
{
    struct depot *depot = memory_allocate(sizeof *depot);
    *depot = (struct depot){.home = -1,
                            .cache_limit_bytes = DEPOT_LEAST_CACHE_BYTES,
                            .needed_from = UINT64_MAX,
                            .next_file_id = random_secret()};
    depot->unsettled_file_id = depot->next_file_id;
    return depot;
}

static bool is_awaited(const struct piece *piece)
{
    return !piece->block && !piece->error;
}

static size_t piece_bytes(const struct piece *piece)
{
    return sizeof *piece + (piece->block ? block_size(piece->block) + BULK_PADDING : 0);
}

/* The pieces of a page share a bucket. */
static struct piece **bucket_of(const struct depot *depot, uint64_t serial, size_t page)
{
    uint64_t mixed = (serial * 0xff51afd7ed558ccdU + page) * 0x9e3779b97f4a7c15U;
    return &depot->buckets[(uint128_t)mixed * depot->bucket_count >> 64];
}

static void index_piece(struct depot *depot, struct piece *piece)
{
    struct piece **bucket = bucket_of(depot, piece->serial, piece->page);
    piece->next = *bucket;
    *bucket = piece;
}

static void fit_buckets(struct depot *depot)
{
    size_t old_count = depot->bucket_count, count = depot->cache_limit_bytes / BYTES_PER_BUCKET + 1;
    if (count == old_count)
        return;
    struct piece **old = depot->buckets;
    depot->buckets = memory_allocate_zeroed(count * sizeof(struct piece *));
    depot->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct piece *piece = old[i], *next; piece; piece = next) {
            next = piece->next;
            index_piece(depot, piece);
        }
    }
    memory_free(old);
}

static struct cache *cache_of(struct depot *depot, const struct piece *piece)
{
    return piece->passing ? &depot->passing : &depot->kept;
}

/* The stamp of an error is the time at which it was found. */
static void enter_cache(struct depot *depot, struct piece *piece, bool passing)
{
    piece->passing = passing;
    piece->stamp = piece->error ? (uint64_t)clock_steady_ms() : depot->clock++;
    chain_append(&cache_of(depot, piece)->pieces, &piece->link);
    cache_of(depot, piece)->bytes += piece_bytes(piece);
}

static void leave_cache(struct depot *depot, struct piece *piece)
{
    chain_remove(&cache_of(depot, piece)->pieces, &piece->link);
    cache_of(depot, piece)->bytes -= piece_bytes(piece);
}

static void discard(struct depot *depot, struct piece *piece)
{
    struct piece **place = bucket_of(depot, piece->serial, piece->page);
    while (*place != piece)
        place = &(*place)->next;
    *place = piece->next;
    if (!is_awaited(piece))
        leave_cache(depot, piece);
    memory_free(piece);
}

/* One that has been read if there is any, else one that the lane is to read, else NULL. */
static struct piece *look_up(const struct depot *depot, uint64_t serial, size_t page, uint64_t id,
                             enum read_lane lane)
{
    struct piece *awaited = NULL;
    for (struct piece *piece = *bucket_of(depot, serial, page); piece; piece = piece->next) {
        if (piece->serial != serial || id < piece->first_id || id > piece->last_id)
            continue;
        if (!is_awaited(piece))
            return piece;
        awaited = piece->lane == lane ? piece : awaited;
    }
    return awaited;
}

static void ask(struct depot *depot, const struct extent *extent, struct piece wanted)
{
    struct piece *piece = memory_allocate(sizeof *piece);
    *piece = wanted;
    index_piece(depot, piece);
    const struct cold_page *page = &extent->pages.items[piece->page];
    struct lane_state *lane = &depot->lanes[piece->lane];
    VECTOR_PUSH(&lane->queue,
                (struct page_read){piece, extent->file.id, page->first_id,
                                   extent_page_last_id(extent, piece->page), extent->columns, page->offset,
                                   (uint32_t)extent_page_size(extent, piece->page)});
    lane->asked++;
}

static void ask_for_pages(struct depot *depot, const struct extent *extent, size_t page, enum read_lane lane,
                          bool onward)
{
    for (size_t bytes = 0; page < extent->pages.count && bytes < READ_AHEAD_BYTES;
         page += onward ? 1 : SIZE_MAX) {
        uint64_t first_id = extent->pages.items[page].first_id;
        if (bytes == 0 || !look_up(depot, extent->serial, page, first_id, lane))
            ask(depot, extent,
                (struct piece){NULL, extent->serial, first_id, extent_page_last_id(extent, page),
                               (uint32_t)page, .lane = (uint8_t)lane, .passing = true});
        bytes += extent_page_size(extent, page);
    }
}

static enum status fail(struct depot *depot)
{
    int64_t now_ms = clock_steady_ms();
    if (now_ms - depot->noticed_ms >= ERROR_MS) {
        notice(NOTICE_WARNING, "Some rows cannot be read: %s", depot->fault.message);
        depot->noticed_ms = now_ms;
    }
    depot->faulted = true;
    return STATUS_COLD_FAILED;
}

enum status depot_fail(struct depot *depot, const struct extent *extent, int error)
{
    cold_file_failure(&depot->fault, extent->file.id, error);
    depot->counts.read_errors++;
    return fail(depot);
}

enum status depot_fetch(struct depot *depot, const struct extent *extent, uint64_t id, enum read_lane lane,
                        enum fetch fetch, struct piece **found)
{
    size_t page = extent_page(extent, id);
    if (UNLIKELY(extent->pages.items[page].outdated)) {
        failure_set(&depot->fault, "%s could not be read when the log changed it; put it back, and restart",
                    cold_file_path(extent->file.id).text);
        return fail(depot);
    }
    fit_buckets(depot);
    struct piece *piece = *found = look_up(depot, extent->serial, page, id, lane);
    if (piece && piece->block) {
        if (fetch == FETCH_BLOCK) {
            leave_cache(depot, piece);
            enter_cache(depot, piece, false);
        }
        return STATUS_OK;
    }
    if (piece && piece->error && clock_steady_ms() - (int64_t)piece->stamp < ERROR_MS)
        return depot_fail(depot, extent, piece->error);
    depot->deferred |= lane == LANE_BULK;
    if (piece && piece->error)
        discard(depot, piece);
    else if (piece)
        return STATUS_NOT_YET;

    if (fetch == FETCH_BLOCK)
        ask(depot, extent,
            (struct piece){NULL, extent->serial, id, id, (uint32_t)page, .lane = (uint8_t)lane});
    else
        ask_for_pages(depot, extent, page, lane, fetch == FETCH_ONWARD);
    return STATUS_NOT_YET;
}

static void fill_job(struct depot *depot, struct lane_state *lane)
{
    lane->job.home = depot->home;
    while (lane->job.reads.count < JOB_READS && lane->taken < lane->queue.count)
        VECTOR_PUSH(&lane->job.reads, lane->queue.items[lane->taken++]);
    /* The front is given back once it is most of the queue, which keeps the moving in proportion. */
    size_t left = lane->queue.count - lane->taken;
    if (lane->taken < left)
        return;
    memmove(lane->queue.items, lane->queue.items + lane->taken, left * sizeof *lane->queue.items);
    lane->queue.count = left;
    lane->taken = 0;
    if (left == 0 && lane->queue.capacity > 4 * (size_t)JOB_READS)
        VECTOR_FREE(&lane->queue);
}

static void take_in(struct depot *depot, struct lane_state *lane)
{
    for (struct page_read *read = lane->job.reads.items; read < lane->job.reads.items + lane->job.reads.count;
         read++) {
        bool passing = read->wanted->passing;
        discard(depot, read->wanted);
        for (struct piece *piece = read->pieces, *next; piece; piece = next) {
            next = piece->next;
            const struct piece *known =
                look_up(depot, piece->serial, piece->page, piece->first_id, READ_LANES);
            if (known && known->block && piece->block) {
                memory_free(piece);
                continue;
            }
            index_piece(depot, piece);
            enter_cache(depot, piece, passing || piece->error);
        }
    }
    depot->counts.reads += lane->job.page_count;
    lane->done += lane->job.reads.count;
    lane->job.reads.count = 0;
}

void depot_read_now(struct depot *depot)
{
    struct lane_state *lane = &depot->lanes[LANE_SPOT];
    depot_trim(depot);
    while (lane->done < lane->asked) {
        fill_job(depot, lane);
        read_job_run(&lane->job);
        depot->counts.spot_reads += lane->job.page_count;
        take_in(depot, lane);
    }
}

bool depot_collect(struct depot *depot, enum read_lane lane)
{
    bool done = depot->lanes[lane].job.reads.count > 0 && worker_collect(worker_of(lane));
    if (done)
        take_in(depot, &depot->lanes[lane]);
    return done;
}

void depot_dispatch(struct depot *depot)
{
    for (enum read_lane index = 0; index < LANE_SPOT; index++) {
        struct lane_state *lane = &depot->lanes[index];
        if (lane->done < lane->asked && lane->job.reads.count == 0) {
            fill_job(depot, lane);
            worker_start(worker_of(index), &lane->job);
        }
    }
}

static struct piece *oldest(const struct cache *cache)
{
    return LINK_OWNER(cache->pieces.first, struct piece, link);
}

bool depot_is_backlogged(const struct depot *depot, enum read_lane lane)
{
    size_t most = MIN(depot_room_for_reads(depot) / 4, (size_t)BACKLOG_JOBS * JOB_READS);
    return depot->lanes[lane].asked - depot->lanes[lane].done > most;
}

size_t depot_room_for_reads(const struct depot *depot)
{
    size_t piece_size = (depot->kept.bytes + BYTES_PER_BUCKET) / (depot->kept.pieces.length + 1);
    return MAX(OVERFLOW_FACTOR / 2 * depot->cache_limit_bytes / piece_size, LEAST_KEPT_PIECES / 2);
}

void depot_trim(struct depot *depot)
{
    size_t limit = depot->cache_limit_bytes;
    while (depot->passing.bytes > limit / 2)
        discard(depot, oldest(&depot->passing));
    while (depot->kept.bytes > limit && depot->kept.pieces.length > LEAST_KEPT_PIECES &&
           (oldest(&depot->kept)->stamp < depot->needed_from || depot->kept.bytes > OVERFLOW_FACTOR * limit))
        discard(depot, oldest(&depot->kept));
}

void depot_stop(struct depot *depot)
{
    for (enum read_lane lane = 0; lane < LANE_SPOT; lane++) {
        if (depot->lanes[lane].job.reads.count > 0)
            worker_await(worker_of(lane));
        depot_collect(depot, lane);
    }
}

void depot_free(struct depot *depot)
{
    depot_stop(depot);
    for (struct lane_state *lane = depot->lanes; lane < depot->lanes + READ_LANES; lane++) {
        VECTOR_FREE(&lane->queue);
        VECTOR_FREE(&lane->job.reads);
    }
    for (size_t i = 0; i < depot->bucket_count; i++) {
        while (depot->buckets[i])
            discard(depot, depot->buckets[i]);
    }
    memory_free(depot->buckets);
    tracker_free(&depot->tracker);
    VECTOR_FREE(&depot->doomed);
    VECTOR_FREE(&depot->promised);
    memory_free(depot);
}
