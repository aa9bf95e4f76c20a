/* Up to 128 members of a sorted set, in order, in one run of bytes. Command thread only.
 *
 * The header is followed by columns:
 *
 *   u16 tags[rows]    a hash of each member, so that a search by member compares eight rows at a time
 *   u16 ends[rows]    only with text: where each member ends in it
 *   codes[rows]       `stride` bytes each: `score_bits` of the score, then `id_bits` of the id
 *   text              the members, in order, unless all are ids
 *
 * A score's code is its score_order, less the zero bits that all of the page's end in, less a base. So whole
 * numbers that lie close take few bits, and any double still fits. An id's code is its high 48 bits less a
 * base; its low 16 bits are recovered from its tag, which therefore costs nothing.
 *
 * Invariants:
 *  1. Rows ascend by score, and then by the member's text.
 *  2. A page needs no alignment, so it can lie in an entry.
 *  3. It points to nothing but "shared" members: entries that it does not own, in place of long text. */
#pragma once

#include "base/bits.h"
#include "base/cache.h"
#include "types/entry.h"
#include "types/zset_member.h"

enum {
    PAGE_ROWS = 128,
    PAGE_MAX_TEXT = 64, /* a longer member has to be shared */
};

typedef uint16_t loose_u16 __attribute__((aligned(1), may_alias));

struct __attribute__((packed)) page {
    uint16_t size;
    uint8_t rows;
    bool has_text;
    uint8_t stride, score_bits, score_shift, id_bits;
    uint64_t score_base, id_base;
};

/* What a row holds. */
struct page_row {
    uint64_t order; /* of its score */
    struct zset_member member;
    const struct entry *shared; /* NULL, or the entry whose key is the member */
    uint16_t tag;
};

/* A place in the order. */
struct page_probe {
    uint64_t order;
    const struct zset_member *member; /* NULL for before all members with that score */
    bool ignores_scores;
};

/* Who holds a page that a change may move. */
struct page_owner {
    struct page *page;
    struct entry **host; /* the entry whose value ends with the page; NULL if it is a bulk allocation */
};

static ALWAYS_INLINE loose_u16 *page_tags(const struct page *page)
{
    return (loose_u16 *)(page + 1);
}

static ALWAYS_INLINE uint8_t *page_codes(const struct page *page)
{
    return (uint8_t *)(page_tags(page) + (page->rows << page->has_text));
}

static ALWAYS_INLINE uint64_t page_order(const struct page *page, size_t row)
{
    uint64_t code = bits_read(page_codes(page) + row * page->stride, 0, page->score_bits);
    return (page->score_base + code) << page->score_shift;
}

/* Starts to load the first `size` bytes. */
static ALWAYS_INLINE void page_prefetch(const struct page *page, size_t size)
{
    for (size_t offset = 0; offset < size + 63; offset += 64)
        cache_fetch((const char *)page + offset);
}

/* The member is normal. */
uint16_t page_tag(struct zset_member member);

/* Whether a row holds this normal member, whose tag that is. */
bool page_search(const struct page *page, struct zset_member member, uint16_t tag, unsigned *row);

/* Negative, zero or positive as the row is before, at or after the probe. */
int page_compare(const struct page *page, unsigned row, const struct page_probe *probe);

/* How many rows are before the probe. */
unsigned page_seek(const struct page *page, const struct page_probe *probe);

void page_read(const struct page *page, unsigned first, unsigned count, struct zset_item items[]);

/* Where a row that is shared keeps the address of its entry. */
void *page_shared_address(const struct page *page, unsigned row);

/* A new, tightly packed page of rows that are in order. */
struct page *page_create(const struct page_row rows[], unsigned count);

/* The same of `count` rows from `first` on. Rows are counted through `left` and on into
 * `right`, which may be NULL. */
struct page *page_copy(const struct page *left, const struct page *right, unsigned first, unsigned count);

void page_free(struct page *page);

/* Adds a normal member, where page_seek said, to a page that is not full. */
void page_insert(struct page_owner *owner, unsigned row, const struct page_row *added);

void page_remove(struct page_owner *owner, unsigned first, unsigned count);

/* Gives a row the score of a probe that has its member, and moves it to its place. False, with nothing
 * changed, if the page's codes cannot hold that score. */
MUST_USE bool page_rescore(struct page *page, unsigned row, const struct page_probe *probe);
