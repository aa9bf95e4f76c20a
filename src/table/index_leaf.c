#include "table/index_leaf.h"

#include "base/memory.h"

static ALWAYS_INLINE uint128_t get_starts(const struct leaf *leaf)
{
    return (uint128_t)leaf->run_starts[1] << 64 | leaf->run_starts[0];
}

static ALWAYS_INLINE void set_starts(struct leaf *leaf, uint128_t starts)
{
    leaf->run_starts[0] = (uint64_t)starts;
    leaf->run_starts[1] = (uint64_t)(starts >> 64);
}

static ALWAYS_INLINE uint128_t rows_before(unsigned row)
{
    return ((uint128_t)1 << row) - 1;
}

static ALWAYS_INLINE unsigned runs_before(const struct leaf *leaf, unsigned row)
{
    uint128_t starts = get_starts(leaf) & rows_before(row);
    return bits_count((uint64_t)starts) + bits_count((uint64_t)(starts >> 64));
}

/* The end of the leaf, for the run after the last. */
static ALWAYS_INLINE unsigned run_start(const struct leaf *leaf, unsigned run)
{
    if (run == leaf->runs)
        return leaf->rows;
    unsigned in_low = bits_count(leaf->run_starts[0]), word = run >= in_low;
    return 64 * word + bits_select(leaf->run_starts[word], run - word * in_low);
}

static ALWAYS_INLINE bool starts_run(const struct leaf *leaf, unsigned row)
{
    return row == leaf->rows || leaf->run_starts[row / 64] >> row % 64 & 1;
}

static ALWAYS_INLINE uint8_t *ordinal_codes(const struct leaf *leaf)
{
    return (uint8_t *)leaf->codes + (size_t)leaf->runs * leaf->values.size;
}

static ALWAYS_INLINE uint64_t frame_get(struct leaf_frame frame, const uint8_t *codes, size_t index)
{
    return frame.base + ((load_u64(codes + index * frame.size) & bits_mask(8U * frame.size)) << frame.shift);
}

static ALWAYS_INLINE void frame_put(struct leaf_frame frame, uint8_t *codes, size_t index, uint64_t number)
{
    bits_write(codes + index * frame.size, 0, 8U * frame.size, (number - frame.base) >> frame.shift);
}

static ALWAYS_INLINE bool frame_holds(struct leaf_frame frame, uint64_t number)
{
    return ((number - frame.base) & ~(bits_mask(8U * frame.size) << frame.shift)) == 0;
}

/* The first of the numbers from `first` to `end` that is not below the wanted one. There is at least one. */
static ALWAYS_INLINE unsigned frame_search(struct leaf_frame frame, const uint8_t *codes, unsigned first,
                                           unsigned end, uint64_t wanted)
{
    for (unsigned left = end - first; left > 1; left -= left / 2)
        first = EITHER_WAY(frame_get(frame, codes, first + left / 2) < wanted) ? first + left / 2 : first;
    return first + (frame_get(frame, codes, first) < wanted);
}

/* The room that whole bytes leave goes to both sides, for numbers to come. */
static struct leaf_frame choose_frame(const uint64_t numbers[], unsigned count)
{
    uint64_t least = numbers[0], most = numbers[0], differing = 0;
    for (unsigned i = 1; i < count; i++) {
        least = MIN(least, numbers[i]);
        most = MAX(most, numbers[i]);
        differing |= numbers[i] ^ numbers[0];
    }
    unsigned shift = differing ? bits_lowest(differing) : 0;
    uint64_t span = (most - least) >> shift;
    unsigned size = (unsigned)bits_to_bytes(bits_needed(span));
    return (struct leaf_frame){least - ((bits_mask(8 * size) - span) / 2 << shift), (uint8_t)size,
                               (uint8_t)shift};
}

/* Like bits_write, this overwrites what follows. */
static uint8_t *frame_fill(struct leaf_frame frame, uint8_t *codes, const uint64_t numbers[], unsigned count)
{
    for (unsigned i = 0; i < count; i++, codes += frame.size)
        save_u64(codes, (numbers[i] - frame.base) >> frame.shift);
    return codes;
}

NEVER_INLINE struct leaf *leaf_create(const index_entry entries[], unsigned rows)
{
    ASSERT(rows > 0);
    uint64_t values[LEAF_ROWS], ordinals[LEAF_ROWS];
    struct leaf head = {.rows = (uint8_t)rows};
    for (unsigned row = 0; row < rows; row++) {
        ordinals[row] = (uint64_t)entries[row];
        if (row == 0 || (uint64_t)(entries[row] >> 64) != values[head.runs - 1]) {
            values[head.runs++] = (uint64_t)(entries[row] >> 64);
            head.run_starts[row / 64] |= (uint64_t)1 << row % 64;
        }
    }
    head.values = choose_frame(values, head.runs);
    head.ordinals = choose_frame(ordinals, rows);

    uint8_t codes[(2 * LEAF_ROWS + 1) * sizeof(uint64_t)];
    uint8_t *end =
        frame_fill(head.ordinals, frame_fill(head.values, codes, values, head.runs), ordinals, rows);
    struct leaf *leaf = memcpy(bulk_allocate(leaf_size(&head)), &head, offsetof(struct leaf, codes));
    memcpy(leaf->codes, codes, (size_t)(end - codes));
    return leaf;
}

void leaf_free(struct leaf *leaf)
{
    bulk_free(leaf, leaf_size(leaf));
}

HOT_PATH bool leaf_find(const struct leaf *leaf, index_entry entry, unsigned *row)
{
    uint64_t value = (uint64_t)(entry >> 64), ordinal = (uint64_t)entry;
    unsigned run = frame_search(leaf->values, leaf->codes, 0, leaf->runs, value);
    *row = run_start(leaf, run);
    if (run == leaf->runs || frame_get(leaf->values, leaf->codes, run) != value)
        return false;
    unsigned end = run_start(leaf, run + 1);
    *row = frame_search(leaf->ordinals, ordinal_codes(leaf), *row, end, ordinal);
    return *row < end && frame_get(leaf->ordinals, ordinal_codes(leaf), *row) == ordinal;
}

HOT_PATH void leaf_read(const struct leaf *leaf, unsigned first, unsigned count, index_entry entries[])
{
    struct leaf_frame values = leaf->values, ordinals = leaf->ordinals;
    const uint8_t *codes = ordinal_codes(leaf);
    unsigned runs = runs_before(leaf, first);
    for (unsigned row = first; row < first + count; row++) {
        runs += leaf->run_starts[row / 64] >> row % 64 & 1;
        *entries++ =
            (uint128_t)frame_get(values, leaf->codes, runs - 1) << 64 | frame_get(ordinals, codes, row);
    }
}

static NEVER_INLINE void insert_by_repacking(struct leaf **leaf, unsigned row, index_entry entry)
{
    index_entry entries[LEAF_ROWS];
    unsigned rows = (*leaf)->rows;
    leaf_read(*leaf, 0, rows, entries);
    memmove(entries + row + 1, entries + row, (rows - row) * sizeof *entries);
    entries[row] = entry;
    leaf_free(*leaf);
    *leaf = leaf_create(entries, rows + 1);
}

HOT_PATH void leaf_insert(struct leaf **owner, unsigned row, index_entry entry)
{
    struct leaf *leaf = *owner;
    struct leaf_frame values = leaf->values, ordinals = leaf->ordinals;
    uint64_t value = (uint64_t)(entry >> 64), ordinal = (uint64_t)entry;
    if (!frame_holds(values, value) || !frame_holds(ordinals, ordinal)) {
        insert_by_repacking(owner, row, entry);
        return;
    }
    unsigned run = runs_before(leaf, row);
    bool follows = run > 0 && frame_get(values, leaf->codes, run - 1) == value;
    bool leads = run < leaf->runs && frame_get(values, leaf->codes, run) == value;
    size_t size = leaf_size(leaf), for_value = follows || leads ? 0 : values.size;
    *owner = leaf = bulk_resize(leaf, size, size + for_value + ordinals.size);

    uint8_t *at_value = leaf->codes + (size_t)run * values.size;
    uint8_t *at_ordinal = ordinal_codes(leaf) + (size_t)row * ordinals.size;
    memmove(at_ordinal + for_value + ordinals.size, at_ordinal,
            (size_t)((uint8_t *)leaf + size - at_ordinal));
    if (!follows && !leads) {
        memmove(at_value + for_value, at_value, (size_t)(at_ordinal - at_value));
        frame_put(values, leaf->codes, run, value);
        leaf->runs++;
    }
    frame_put(ordinals, ordinal_codes(leaf), row, ordinal);

    uint128_t starts = get_starts(leaf), bit = (uint128_t)1 << row;
    uint128_t later = starts & ~(bit - 1) & ~(leads ? bit : 0);
    set_starts(leaf, (starts & (bit - 1)) | (follows ? 0 : bit) | later << 1);
    leaf->rows++;
}

HOT_PATH void leaf_remove(struct leaf **owner, unsigned row)
{
    struct leaf *leaf = *owner;
    bool alone = starts_run(leaf, row) && starts_run(leaf, row + 1);
    size_t size = leaf_size(leaf), of_value = alone ? leaf->values.size : 0, of_ordinal = leaf->ordinals.size;
    uint8_t *at_ordinal = ordinal_codes(leaf) + row * of_ordinal;
    if (alone) {
        uint8_t *at_value = leaf->codes + runs_before(leaf, row) * of_value;
        memmove(at_value, at_value + of_value, (size_t)(at_ordinal - at_value) - of_value);
        leaf->runs--;
    }
    memmove(at_ordinal - of_value, at_ordinal + of_ordinal,
            (size_t)((uint8_t *)leaf + size - at_ordinal) - of_ordinal);

    /* If the row started a run that goes on, the next takes over its bit. */
    uint128_t starts = get_starts(leaf), bit = (uint128_t)1 << row;
    set_starts(leaf, (starts & (bit - 1)) | (alone ? 0 : starts & bit) | (starts >> 1 & ~(bit - 1)));
    leaf->rows--;
    *owner = bulk_resize(leaf, size, size - of_value - of_ordinal);
}
