#include "commands/sort_ranking.h"

#include "base/random.h"
#include "base/varint.h"

enum {
    /* So few are quicker to sort by insertion. */
    FEW_ITEMS = 12
};

static size_t keep_text(struct ranking *ranking, struct bytes text)
{
    size_t at = ranking->texts.length;
    char *to = buffer_reserve(&ranking->texts, VARINT_MAX_SIZE + text.length);
    buffer_commit(&ranking->texts, prefixed_write(to, text));
    return at;
}

static struct bytes text_at(const struct ranking *ranking, size_t at)
{
    const char *from = ranking->texts.data + at;
    return prefixed_read(&from);
}

void ranking_add(struct ranking *ranking, struct bytes element)
{
    VECTOR_PUSH(&ranking->items, (struct ranked){.element_at = keep_text(ranking, element)});
}

struct bytes ranking_element(const struct ranking *ranking, const struct ranked *item)
{
    return text_at(ranking, item->element_at);
}

void ranking_weigh_by_number(struct ranked *item, double weight)
{
    /* The sum makes one zero of the two. A double's bits order as its magnitude does. */
    uint64_t bits = load_u64(&(double){weight + 0.0}), sign = (uint64_t)1 << 63;
    item->rank = bits & sign ? ~bits : bits | sign;
}

static uint64_t rank_of_text(struct bytes text)
{
    char head[8] = {0};
    bytes_copy(head, bytes_head(text, sizeof head));
    return __builtin_bswap64(load_u64(head));
}

void ranking_weigh_by_text(struct ranking *ranking, struct ranked *item, struct bytes weight)
{
    item->rank = rank_of_text(weight);
    item->weight_at = keep_text(ranking, weight);
}

void ranking_weigh_by_element(struct ranking *ranking, struct ranked *item)
{
    item->rank = rank_of_text(ranking_element(ranking, item));
}

static int compare_texts(const struct ranking *ranking, const struct ranked *a, const struct ranked *b)
{
    int order = a->weight_at && b->weight_at
                    ? bytes_compare(text_at(ranking, a->weight_at), text_at(ranking, b->weight_at))
                    : (a->weight_at != 0) - (b->weight_at != 0);
    return order ? order : bytes_compare(ranking_element(ranking, a), ranking_element(ranking, b));
}

static ALWAYS_INLINE bool precedes(const struct ranking *ranking, const struct ranked *a,
                                   const struct ranked *b)
{
    return a->rank != b->rank ? a->rank < b->rank : compare_texts(ranking, a, b) < 0;
}

static void swap(struct ranked *a, struct ranked *b)
{
    struct ranked first = *a;
    *a = *b;
    *b = first;
}

static void sort_by_insertion(struct ranking *ranking, size_t low, size_t high)
{
    struct ranked *items = ranking->items.items;
    for (size_t i = low + 1; i < high; i++) {
        struct ranked item = items[i];
        size_t place = i;
        for (; place > low && precedes(ranking, &item, &items[place - 1]); place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

/* Puts a random item in its final place, which it returns, with none greater before it and none less after.
 * Both scans stop at its equals, so a run of those is halved. */
static size_t partition(struct ranking *ranking, size_t low, size_t high, uint64_t *random_state)
{
    struct ranked *items = ranking->items.items;
    swap(&items[low], &items[low + random_below(random_state, high - low)]);
    const struct ranked pivot = items[low];
    for (size_t left = low + 1, right = high - 1;; left++, right--) {
        while (left <= right && precedes(ranking, &items[left], &pivot))
            left++;
        while (left <= right && precedes(ranking, &pivot, &items[right]))
            right--;
        if (left >= right) {
            swap(&items[low], &items[right]);
            return right;
        }
        swap(&items[left], &items[right]);
    }
}

/* A quicksort that leaves alone the parts that lie outside the wanted places. */
void ranking_sort(struct ranking *ranking, size_t start, size_t end, uint64_t *random_state)
{
    /* The smaller part is taken first, so each that waits is at most half of the one below it. */
    struct part {
        size_t low, high;
    } waiting[64] = {{0, ranking->items.count}};
    for (size_t count = start<end; count> 0;) {
        struct part part = waiting[--count];
        if (part.high <= start || part.low >= end)
            continue;
        if (part.high - part.low <= FEW_ITEMS) {
            sort_by_insertion(ranking, part.low, part.high);
            continue;
        }
        size_t middle = partition(ranking, part.low, part.high, random_state);
        struct part before = {part.low, middle}, after = {middle + 1, part.high};
        bool before_is_smaller = middle - part.low < part.high - middle;
        waiting[count++] = before_is_smaller ? after : before;
        waiting[count++] = before_is_smaller ? before : after;
    }
}

void ranking_reverse(struct ranking *ranking, size_t start, size_t end)
{
    for (; start + 1 < end; start++, end--)
        swap(&ranking->items.items[start], &ranking->items.items[end - 1]);
}

void ranking_free(struct ranking *ranking)
{
    VECTOR_FREE(&ranking->items);
    buffer_free(&ranking->texts);
}
