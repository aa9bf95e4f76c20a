#include "query/search.h"

#include "base/clock.h"
#include "query/answer.h"
#include "store/indexing.h"

enum {
    DEPTH_GROWTH = 8,
    /* For a step that does not look its candidates up. */
    STEP_CANDIDATES = 1024,
    FEWEST_LOOKUPS = 16,
    /* Ranking a row takes far longer than passing over it, so a scan that ranks more takes shorter steps. */
    STEP_RANKS = 256,
    /* A plan for so few takes hardly longer than it would to keep looking at the clock. */
    BRIEF_ROWS = 128,
    /* About how many of each are taken from an index in a microsecond. */
    CANDIDATES_A_US = 100,
    RUNS_A_US = 3,
};

/* What the steps of one slice share. */
struct slice {
    struct search *search;
    const struct family *family;
    struct answer answer;
    bool may_wait;
};

static void drop_own_roster(struct search *search, struct store *store)
{
    if (search->own_roster)
        indexing_discard(store, search->own_roster);
    search->own_roster = NULL;
}

void search_free(struct search *search, struct store *store)
{
    drop_own_roster(search, store);
    query_free(&search->query);
    VECTOR_FREE(&search->shortlist.ranks);
    VECTOR_FREE(&search->candidates.entries);
}

static void plan_again(struct search *search, size_t depth)
{
    struct query *query = &search->query;
    search->phase = SEARCH_PLANNING;
    search->depth = depth;
    search->shortlist.room = query->wanted;
    search->shortlist.ranks.count = search->shortlist.heap_count = 0;
    VECTOR_RESERVE(&search->shortlist.ranks, MIN(query->wanted, BRIEF_ROWS));
    for (size_t i = 0; i < query->totals.count; i++)
        query->totals.items[i] = (struct total){query->totals.items[i].kind, query->totals.items[i].column};
}

static struct database *find_database(const struct store *store, uint64_t serial)
{
    for (unsigned i = 0; serial != 0 && i < store->database_count; i++) {
        if (store->databases[i]->serial == serial)
            return store->databases[i];
    }
    return NULL;
}

static uint64_t digest_owners(const struct family *family)
{
    uint64_t digest = family->table ? family->table->serial : 0, id;
    for (size_t at = 0; family_next_foreigner(family, &at, &id);)
        digest = digest_plain((struct bytes){(const char *)&id, sizeof id}, digest);
    const struct share *share = &family->store->share;
    return share->is_set
               ? digest_plain((struct bytes){(const char *)&share->owned, sizeof share->owned}, digest)
               : digest;
}

struct family search_resume(struct search *search, struct store *store, unsigned database_index)
{
    const struct query *query = &search->query;
    struct database *followed = find_database(store, search->database_serial);
    struct database *database = followed ? followed : store->databases[database_index];
    struct table *table = catalog_find(&database->catalog, &query->pattern);
    struct family family =
        table ? family_of_table(store, database, table) : (struct family){store, database, &query->pattern};

    uint64_t owners = digest_owners(&family);
    if (!followed || owners != search->owners) {
        drop_own_roster(search, store);
        search->database_serial = database->serial;
        search->owners = owners;
        search->knows_pattern = false;
        search->unknown_columns = bits_mask((unsigned)query->columns.count);
        plan_again(search, MAX(query->wanted, 1));
    }
    if (!table && !search->own_roster)
        search->own_roster = memory_allocate_zeroed(sizeof *search->own_roster);
    if (!table)
        family.roster = search->own_roster;
    return family;
}

static bool has_unknowns(const struct search *search)
{
    return !search->knows_pattern || search->unknown_columns;
}

static void learn_from(struct search *search, const struct key *key)
{
    search->knows_pattern |= key->type == TYPE_STRING || key->type == TYPE_HASH;
    for (uint64_t rest = search->unknown_columns; rest; rest &= rest - 1) {
        if (member_get(key, search->query.columns.items[bits_lowest(rest)], &(struct scalar){0}))
            search->unknown_columns ^= (uint64_t)1 << bits_lowest(rest);
    }
}

/* Only one step's worth may be waited for, since what has been taken stays taken. */
static enum status take_members(struct slice *slice, const uint64_t ids[], size_t count, bool may_wait)
{
    for (const uint64_t *end = ids + count; ids < end; ids += count) {
        struct members members;
        count = MIN((size_t)(end - ids), FAMILY_STEP_KEYS);
        TRY(family_find(slice->family, ids, count, may_wait, &members));
        for (size_t i = 0; i < count; i++) {
            if (has_unknowns(slice->search))
                learn_from(slice->search, &members.keys[i]);
            if (slice->search->phase != SEARCH_CHECKING)
                answer_take_member(&slice->answer, &members.keys[i], ordinal_of_id(ids[i]));
        }
    }
    return STATUS_OK;
}

static void start_checking(struct search *search)
{
    search->phase = has_unknowns(search) ? SEARCH_CHECKING : SEARCH_SORTING;
    search->span = (struct id_span){0, UINT64_MAX};
}

/* Ids of each width lie together, and among themselves in the order of their numbers. */
static void scan_from_width(struct search *search, unsigned width)
{
    const struct query *query = &search->query;
    search->phase = SEARCH_SCANNING;
    search->span.done = false;
    for (search->width = width; search->width < ID_WIDTHS && query->first <= query->last; search->width++) {
        if (ordinals_to_ids(query->first, query->last, search->width, &search->span.first,
                            &search->span.last))
            return;
    }
    start_checking(search);
}

static void choose_plan(struct search *search, const struct family *family)
{
    search->plan = plan_choose(&search->query, family, search->depth);
    search->candidates.partial = false;
    /* A first page is often found in the first block. */
    search->step_blocks = 1;
    search->looked_up = search->candidates.foreigners = 0;
    if (search->only_plans)
        start_checking(search);
    else if (search->plan.kind == PLAN_SCAN)
        scan_from_width(search, 0);
    else
        search->phase = search->plan.kind == PLAN_INDEX ? SEARCH_TAKING : SEARCH_LOOKING_UP;
}

static void take_candidates(struct search *search, const struct family *family)
{
    search->phase = SEARCH_LOOKING_UP;
    if (!plan_take_candidates(&search->plan, &search->query, family, search->depth, &search->candidates))
        plan_again(search, 0);
    search->plan.rows = search->candidates.entries.count;
}

/* The query's own ids are candidates too, with no values. */
static index_entry candidate_at(const struct search *search, size_t at)
{
    const struct query *query = &search->query;
    if (search->plan.kind == PLAN_INDEX)
        return search->candidates.entries.items[at];
    return query->ids.items[query->descending ? query->ids.count - 1 - at : at];
}

static void end_lookups(struct search *search)
{
    if (search->candidates.partial && shortlist_would_take(&search->shortlist, search->candidates.frontier))
        plan_again(search, search->depth * DEPTH_GROWTH);
    else
        start_checking(search);
}

static enum status look_up_some(struct slice *slice)
{
    struct search *search = slice->search;
    const struct query *query = &search->query;
    const struct shortlist *shortlist = &search->shortlist;
    size_t all = search->plan.kind == PLAN_INDEX ? search->candidates.entries.count : query->ids.count;
    size_t at = search->looked_up, end = MIN(all, at + STEP_CANDIDATES),
           foreigners = search->candidates.foreigners;

    if (search->plan.covering && slice->answer.all_are_live && at >= foreigners) {
        answer_take_entries(&slice->answer, search->candidates.entries.items, at, end);
        at = end;
    } else {
        uint64_t ids[FAMILY_STEP_KEYS];
        size_t count = 0, most = FAMILY_STEP_KEYS;
        if (search->plan.ordered)
            most = MIN(most, MAX(shortlist->room - shortlist->ranks.count, FEWEST_LOOKUPS));
        for (; at < end && count < most; at++) {
            index_entry entry = candidate_at(search, at);
            uint64_t ordinal = (uint64_t)entry;
            if (ordinal >= query->first && ordinal <= query->last &&
                (!search->plan.ordered || at < foreigners ||
                 shortlist_would_take(shortlist, query_rank(query, index_entry_value(entry), ordinal))))
                ids[count++] = ordinal_id(ordinal);
        }
        TRY(take_members(slice, ids, count, slice->may_wait));
    }
    search->looked_up = at;
    if (at == all)
        end_lookups(search);
    return STATUS_OK;
}

static enum status scan_some(struct slice *slice)
{
    struct search *search = slice->search;
    const struct query *query = &search->query;
    const struct shortlist *shortlist = &search->shortlist;
    struct column_bounds bounds[QUERY_MAX_CONDITIONS + 1];
    struct family_walk walk = {search->span,
                               query->descending,
                               slice->may_wait,
                               search->step_blocks,
                               bounds,
                               answer_bounds(&slice->answer, bounds),
                               answer_takes_tallies(&slice->answer)};
    struct stretch stretch;
    TRY(family_step(slice->family, &walk, &stretch));
    if (stretch.tallied)
        answer_take_tallies(&slice->answer, stretch.tallied);
    size_t taken = shortlist->taken;
    answer_take_rows(&slice->answer, stretch.batches, stretch.batch_count);
    search->step_blocks = shortlist->taken - taken > STEP_RANKS
                              ? (search->step_blocks + 1) / 2
                              : MIN(2 * search->step_blocks, FAMILY_STEP_BLOCKS);
    /* These have to be seen at the same moment as the rows. At most a foreigner has yet to be read. */
    TRY(take_members(slice, stretch.ids, stretch.id_count, false));
    search->span = walk.span;

    uint64_t next = ordinal_of_id(query->descending ? walk.span.last : walk.span.first);
    if (walk.span.done ||
        (search->plan.ordered && !shortlist_would_take(shortlist, query_rank(query, 0, next))))
        scan_from_width(search, search->width + 1);
    return STATUS_OK;
}

static enum status check_some(struct slice *slice)
{
    struct search *search = slice->search;
    struct stretch stretch;
    struct family_walk walk = {search->span};
    TRY(family_step(slice->family, &walk, &stretch));
    TRY(take_members(slice, stretch.ids, stretch.id_count, slice->may_wait));
    search->span = walk.span;
    if (search->span.done || !has_unknowns(search))
        search->phase = SEARCH_SORTING;
    return STATUS_OK;
}

static enum status step(struct slice *slice)
{
    struct search *search = slice->search;
    if (search->phase == SEARCH_SCANNING || search->phase == SEARCH_CHECKING) {
        if (slice->family->roster->survey.done)
            return search->phase == SEARCH_SCANNING ? scan_some(slice) : check_some(slice);
        family_survey(slice->family);
    } else if (search->phase == SEARCH_LOOKING_UP) {
        return look_up_some(slice);
    } else if (search->phase == SEARCH_TAKING) {
        take_candidates(search, slice->family);
    } else if (search->phase == SEARCH_PLANNING) {
        choose_plan(search, slice->family);
    } else if (!shortlist_sort_some(&search->shortlist)) {
        search->phase = SEARCH_DONE;
    }
    return STATUS_OK;
}

static bool has_time(const struct search *search, int64_t end_us)
{
    const struct plan *plan = &search->plan;
    if (plan->kind != PLAN_SCAN && plan->rows + plan->runs <= BRIEF_ROWS && search->phase != SEARCH_CHECKING)
        return true;
    uint64_t needed_us =
        search->phase == SEARCH_TAKING ? plan->rows / CANDIDATES_A_US + plan->runs / RUNS_A_US : 0;
    return clock_steady_us() + (int64_t)needed_us < end_us;
}

enum status search_run(struct search *search, const struct family *family, int64_t end_us, bool may_wait)
{
    struct slice slice = {search, family, .may_wait = may_wait};
    answer_open(&slice.answer, &search->query, &search->shortlist, family);
    search->knows_pattern |= family->table != NULL;
    for (size_t i = 0; i < search->query.columns.count; i++)
        search->unknown_columns &= ~((uint64_t)(slice.answer.places[i] != FAMILY_NO_COLUMN) << i);

    /* The index may have gone since the plan was made. Now that its turn has come, it is taken regardless. */
    if (search->phase == SEARCH_TAKING)
        choose_plan(search, family);
    do {
        TRY(step(&slice));
        search->steps++;
    } while (search->phase != SEARCH_DONE && has_time(search, end_us));
    return STATUS_OK;
}
