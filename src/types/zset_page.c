#include "types/zset_page.h"

#include "base/cache.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/score.h"

enum {
    TAG_BITS = 16,
    /* Marks the end of a shared member. */
    SHARED = 0x8000,
    MAX_STRIDE = 14,
    MAX_SIZE = sizeof(struct page) + (size_t)PAGE_ROWS * (2 * sizeof(uint16_t) + MAX_STRIDE + PAGE_MAX_TEXT),
};

typedef uint16_t eight_tags __attribute__((vector_size(16)));
typedef int8_t eight_flags __attribute__((vector_size(8)));

/* Room to build a page in. */
union draft {
    struct page page;
    char bytes[MAX_SIZE + INTEGER_TEXT_SIZE];
};

static ALWAYS_INLINE loose_u16 *ends_of(const struct page *page)
{
    return page_tags(page) + page->rows;
}

static ALWAYS_INLINE uint8_t *code_of(const struct page *page, size_t row)
{
    return page_codes(page) + row * page->stride;
}

static ALWAYS_INLINE char *text_of(const struct page *page)
{
    return (char *)code_of(page, page->rows);
}

/* Where a row's text starts, or for `rows` where the last one's ends. */
static ALWAYS_INLINE size_t text_start(const struct page *page, unsigned row)
{
    return page->has_text && row > 0 ? ends_of(page)[row - 1] & ~SHARED : 0;
}

/* Ids often share their low bits, so a tag mixes in the others. */
static ALWAYS_INLINE uint16_t scramble(uint64_t high_bits)
{
    return (uint16_t)(high_bits * 0x9e3779b97f4a7c15U >> (64 - TAG_BITS));
}

uint16_t page_tag(struct zset_member member)
{
    if (member.data)
        return (uint16_t)digest_plain(zset_member_text(member), 0);
    return (uint16_t)member.id ^ scramble(member.id >> TAG_BITS);
}

void *page_shared_address(const struct page *page, unsigned row)
{
    return text_of(page) + text_start(page, row);
}

static ALWAYS_INLINE const struct entry *shared_of(const struct page *page, unsigned row)
{
    if (!page->has_text || !(ends_of(page)[row] & SHARED))
        return NULL;
    return (const struct entry *)(uintptr_t)load_u64(page_shared_address(page, row));
}

static ALWAYS_INLINE struct zset_member member_of(const struct page *page, unsigned row)
{
    if (!page->has_text) {
        uint64_t high_bits = page->id_base + bits_read(code_of(page, row), page->score_bits, page->id_bits);
        return zset_member_of_id(high_bits << TAG_BITS | (page_tags(page)[row] ^ scramble(high_bits)));
    }
    const struct entry *shared = shared_of(page, row);
    if (shared)
        return zset_member_of_text(entry_key(shared));
    size_t start = text_start(page, row);
    return (struct zset_member){text_of(page) + start, .length = ends_of(page)[row] - start};
}

static bool holds(const struct page *page, unsigned row, struct zset_member member)
{
    /* Its score and, at a guess, its text come while its end does. */
    cache_fetch(code_of(page, row));
    unsigned text_size = (unsigned)((const char *)page + page->size - text_of(page));
    cache_fetch_range(text_of(page) + text_size * row / page->rows, CACHE_LINE_SIZE / 2);

    struct zset_member held = member_of(page, row);
    char room[INTEGER_TEXT_SIZE];
    if (held.data)
        return bytes_equal(zset_member_text(held), zset_member_bytes(member, room));
    return !member.data && held.id == member.id;
}

/* Compares eight tags from `first` on. Those past the last row are whatever bytes come next. */
static ALWAYS_INLINE eight_tags match_tags(const struct page *page, size_t first, uint16_t tag)
{
    eight_tags tags;
    memcpy(&tags, page_tags(page) + first, sizeof tags);
    return (eight_tags)(tags == tag);
}

/* A bit in each byte that stands for a match. */
static ALWAYS_INLINE uint64_t hits_of(eight_tags matches)
{
    eight_flags flags = __builtin_convertvector(matches, eight_flags);
    return load_u64(&flags) & 0x0101010101010101U;
}

static NEVER_INLINE bool search_closely(const struct page *page, struct zset_member member, uint16_t tag,
                                        unsigned *row)
{
    for (unsigned first = 0, rows = page->rows; first < rows; first += 8) {
        for (uint64_t hits = hits_of(match_tags(page, first, tag)); UNLIKELY(hits); hits &= hits - 1) {
            *row = first + bits_lowest(hits) / 8;
            if (*row < rows && holds(page, *row, member))
                return true;
        }
    }
    return false;
}

bool page_search(const struct page *page, struct zset_member member, uint16_t tag, unsigned *row)
{
    /* Most pages that are searched have no match, which this tells at the least cost. */
    eight_tags matches = {0};
    for (size_t first = 0; first < page->rows; first += 8)
        matches |= match_tags(page, first, tag);
    return hits_of(matches) && search_closely(page, member, tag, row);
}

int page_compare(const struct page *page, unsigned row, const struct page_probe *probe)
{
    uint64_t order = page_order(page, row);
    if (order != probe->order && !probe->ignores_scores)
        return order < probe->order ? -1 : 1;
    return probe->member ? zset_member_compare(member_of(page, row), *probe->member) : 1;
}

/* Which way a halving goes is unpredictable, so this does not branch on it. */
static unsigned count_lower_scores(const struct page *page, uint64_t order)
{
    unsigned first = 0;
    for (unsigned span = page->rows; span > 1; span -= span / 2)
        first += span / 2 & (0 - (unsigned)(page_order(page, first + span / 2 - 1) < order));
    return first + (first < page->rows && page_order(page, first) < order);
}

unsigned page_seek(const struct page *page, const struct page_probe *probe)
{
    unsigned low = probe->ignores_scores ? 0 : count_lower_scores(page, probe->order), high = page->rows;
    if (low == high || page_compare(page, low, probe) >= 0)
        return low;
    for (low++; low < high;) {
        unsigned middle = (low + high) / 2;
        if (page_compare(page, middle, probe) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void page_read(const struct page *restrict page, unsigned first, unsigned count,
               struct zset_item items[restrict])
{
    /* The caller will want the text. */
    for (size_t at = text_start(page, first); at < text_start(page, first + count); at += 64)
        cache_fetch(text_of(page) + at);
    for (unsigned i = 0; i < count; i++)
        items[i].score = score_of_order(page_order(page, first + i));
    for (unsigned i = 0; i < count; i++)
        items[i].member = member_of(page, first + i);
}

/* Members come out normal, so a page whose text has left it goes back to holding ids. */
static void unpack(const struct page *page, unsigned first, unsigned count, struct page_row rows[restrict])
{
    for (unsigned i = 0, row = first; i < count; i++, row++)
        rows[i] = (struct page_row){page_order(page, row), zset_member_normal(member_of(page, row)),
                                    shared_of(page, row), page_tags(page)[row]};
}

/* Puts the values in the middle of what their codes can hold, which leaves room at both ends. It may wrap. */
static uint64_t base_for(uint64_t least, uint64_t span, unsigned bits)
{
    return least - (bits_mask(bits) - span) / 2;
}

/* The header, but for the size, of a page that has at least one row. */
static struct page choose_format(const struct page_row rows[], unsigned count)
{
    struct page page = {.rows = (uint8_t)count};
    uint64_t order_bits = 0, least_id = UINT64_MAX, most_id = 0;
    for (unsigned i = 0; i < count; i++) {
        order_bits |= rows[i].order;
        page.has_text |= rows[i].member.data != NULL;
        least_id = MIN(least_id, rows[i].member.id >> TAG_BITS);
        most_id = MAX(most_id, rows[i].member.id >> TAG_BITS);
    }
    if (!page.has_text) {
        page.id_bits = (uint8_t)bits_needed(most_id - least_id);
        page.id_base = base_for(least_id, most_id - least_id, page.id_bits);
    }
    page.score_shift = (uint8_t)bits_lowest(order_bits);
    uint64_t span = (rows[count - 1].order - rows[0].order) >> page.score_shift;
    page.stride = (uint8_t)bits_to_bytes(bits_needed(span) + page.id_bits);
    page.score_bits = (uint8_t)MIN(8 * page.stride - page.id_bits, 64);
    page.score_base = base_for(rows[0].order >> page.score_shift, span, page.score_bits);
    return page;
}

static ALWAYS_INLINE uint64_t score_code(const struct page *page, uint64_t order)
{
    return (order >> page->score_shift) - page->score_base;
}

static ALWAYS_INLINE uint64_t id_code(const struct page *page, struct zset_member member)
{
    return page->has_text ? 0 : (member.id >> TAG_BITS) - page->id_base;
}

static ALWAYS_INLINE bool fits_score(const struct page *page, uint64_t order)
{
    return (order & bits_below(page->score_shift)) == 0 &&
           score_code(page, order) <= bits_mask(page->score_bits);
}

static ALWAYS_INLINE bool fits(const struct page *page, const struct page_row *row)
{
    return page->rows > 0 && fits_score(page, row->order) && (page->has_text || !row->member.data) &&
           id_code(page, row->member) <= bits_below(page->id_bits);
}

/* What stands for a row in the text of a page. */
static ALWAYS_INLINE struct bytes stored_text(const struct page_row *row, char room[INTEGER_TEXT_SIZE])
{
    if (row->shared)
        return (struct bytes){(const char *)&row->shared, sizeof(uintptr_t)};
    return zset_member_bytes(row->member, room);
}

/* Fills in every column of a row. Those before it are complete. */
static ALWAYS_INLINE void write_row(struct page *page, unsigned row, const struct page_row *from,
                                    struct bytes text)
{
    uint128_t code =
        (uint128_t)id_code(page, from->member) << page->score_bits | score_code(page, from->order);
    bytes_copy((char *)code_of(page, row),
               (struct bytes){(const char *)&code, MIN(page->stride, sizeof code)});
    page_tags(page)[row] = from->tag;
    if (page->has_text) {
        size_t start = text_start(page, row);
        bytes_copy(text_of(page) + start, text);
        ends_of(page)[row] = (uint16_t)((start + text.length) | (from->shared ? SHARED : 0));
    }
}

static void pack(union draft *draft, const struct page_row rows[], unsigned count)
{
    struct page *page = &draft->page;
    *page = count ? choose_format(rows, count) : (struct page){0};
    char room[INTEGER_TEXT_SIZE];
    for (unsigned i = 0; i < count; i++)
        write_row(page, i, &rows[i], page->has_text ? stored_text(&rows[i], room) : BYTES(""));
    page->size = (uint16_t)(text_of(page) + text_start(page, count) - draft->bytes);
}

struct page *page_create(const struct page_row rows[], unsigned count)
{
    union draft draft;
    pack(&draft, rows, count);
    return memcpy(bulk_allocate(draft.page.size), draft.bytes, draft.page.size);
}

struct page *page_copy(const struct page *left, const struct page *right, unsigned first, unsigned count)
{
    struct page_row rows[PAGE_ROWS];
    unsigned from_left = MIN(count, left->rows - first);
    unpack(left, first, from_left, rows);
    if (right)
        unpack(right, 0, count - from_left, rows + from_left);
    return page_create(rows, right ? count : from_left);
}

void page_free(struct page *page)
{
    bulk_free(page, page->size);
}

static struct page *resize(struct page_owner *owner, size_t size)
{
    size_t old_size = owner->page->size, kept = MIN(size, old_size);
    if (owner->host) {
        size_t offset = (*owner->host)->value_length - old_size + kept;
        owner->page = (struct page *)(entry_splice(owner->host, offset, old_size - kept, size - kept) - kept);
    } else {
        owner->page = bulk_resize(owner->page, old_size, size);
    }
    owner->page->size = (uint16_t)size;
    return owner->page;
}

static NEVER_INLINE void insert_by_repacking(struct page_owner *owner, unsigned row,
                                             const struct page_row *added)
{
    struct page_row rows[PAGE_ROWS];
    unsigned count = owner->page->rows;
    unpack(owner->page, 0, row, rows);
    rows[row] = *added;
    unpack(owner->page, row, count - row, rows + row + 1);
    union draft draft;
    pack(&draft, rows, count + 1);
    memcpy(resize(owner, draft.page.size), draft.bytes, draft.page.size);
}

enum {
    MAX_COLUMNS = 4
};

/* Where a row starts in each column, as offsets into the page. Returns how many columns there are. */
static ALWAYS_INLINE unsigned locate(const struct page *page, unsigned row, size_t offsets[MAX_COLUMNS])
{
    const char *start = (const char *)page;
    offsets[0] = (size_t)((char *)&page_tags(page)[row] - start);
    offsets[1] = (size_t)((char *)&ends_of(page)[row] - start);
    offsets[1 + page->has_text] = (size_t)((char *)code_of(page, row) - start);
    offsets[3] = (size_t)(text_of(page) + text_start(page, row) - start);
    return page->has_text ? 4 : 2;
}

static void shift_ends(struct page *page, unsigned first, unsigned end, size_t change)
{
    loose_u16 *ends = ends_of(page);
    for (eight_tags eight; first + 8 <= end; first += 8) {
        memcpy(&eight, ends + first, sizeof eight);
        eight += (uint16_t)change;
        memcpy(ends + first, &eight, sizeof eight);
    }
    for (; first < end; first++)
        ends[first] = (uint16_t)(ends[first] + change);
}

void page_insert(struct page_owner *owner, unsigned row, const struct page_row *added)
{
    struct page *page = owner->page;
    ASSERT(page->rows < PAGE_ROWS);
    if (!fits(page, added)) {
        insert_by_repacking(owner, row, added);
        return;
    }

    char room[INTEGER_TEXT_SIZE];
    struct bytes text = page->has_text ? stored_text(added, room) : BYTES("");
    size_t offsets[MAX_COLUMNS], end = page->size;
    size_t widths[] = {sizeof(uint16_t), page->has_text ? sizeof(uint16_t) : page->stride, page->stride,
                       text.length};
    size_t growth = (sizeof(uint16_t) << page->has_text) + page->stride + text.length;
    unsigned column = locate(page, row, offsets);
    page = resize(owner, end + growth);
    while (column-- > 0) {
        char *from = (char *)page + offsets[column];
        memmove(from + growth, from, end - offsets[column]);
        end = offsets[column];
        growth -= widths[column];
    }
    page->rows++;
    write_row(page, row, added, text);
    if (page->has_text)
        shift_ends(page, row + 1, page->rows, text.length);
}

void page_remove(struct page_owner *owner, unsigned first, unsigned count)
{
    struct page *page = owner->page;
    size_t starts[MAX_COLUMNS], ends[MAX_COLUMNS];
    unsigned columns = locate(page, first, starts);
    locate(page, first + count, ends);
    if (page->has_text)
        shift_ends(page, first + count, page->rows, starts[3] - ends[3]);
    size_t size = starts[0];
    for (unsigned column = 0; column < columns; column++) {
        size_t kept = (column + 1 < columns ? starts[column + 1] : page->size) - ends[column];
        memmove((char *)page + size, (char *)page + ends[column], kept);
        size += kept;
    }
    page->rows = (uint8_t)(page->rows - count);
    resize(owner, size);
}

/* Moves the bytes from `start` to `end` to just before the byte at `target`, which is not among them. */
static void move_piece(char *bytes, size_t start, size_t end, size_t target)
{
    char piece[PAGE_MAX_TEXT];
    size_t length = end - start;
    bytes_copy(piece, (struct bytes){bytes + start, length});
    if (target <= start) {
        memmove(bytes + target + length, bytes + target, start - target);
    } else {
        memmove(bytes + start, bytes + end, target - end);
        target -= length;
    }
    bytes_copy(bytes + target, (struct bytes){piece, length});
}

/* Moves a row to just before another. */
static void move_row(struct page *page, unsigned row, unsigned target)
{
    size_t starts[MAX_COLUMNS], ends[MAX_COLUMNS], targets[MAX_COLUMNS];
    unsigned columns = locate(page, row, starts);
    locate(page, row + 1, ends);
    locate(page, target, targets);
    if (page->has_text) {
        size_t length = ends[3] - starts[3];
        if (target < row)
            shift_ends(page, target, row, length);
        else
            shift_ends(page, row + 1, target, 0 - length);
        shift_ends(page, row, row + 1, targets[3] - (target < row ? starts[3] : ends[3]));
    }
    for (unsigned column = 0; column < columns; column++)
        move_piece((char *)page, starts[column], ends[column], targets[column]);
}

bool page_rescore(struct page *page, unsigned row, const struct page_probe *probe)
{
    if (!fits_score(page, probe->order))
        return false;
    bool stays = (row == 0 || page_order(page, row - 1) < probe->order) &&
                 (row + 1 == page->rows || page_order(page, row + 1) > probe->order);
    unsigned target = stays ? row : page_seek(page, probe);
    bits_write(code_of(page, row), 0, page->score_bits, score_code(page, probe->order));
    if (target != row && target != row + 1)
        move_row(page, row, target);
    return true;
}
