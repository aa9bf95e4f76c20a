#include "grid/column.h"

enum {
    MAX_NIBBLES = 16
};

struct plan {
    unsigned widths[3]; /* in nibbles */
    unsigned total_nibbles;
};

/* With no branch, since zeros come at random. */
static ALWAYS_INLINE unsigned nibbles_needed(uint64_t code)
{
    return (bits_needed(code | 1) + 3) / 4 - (code == 0);
}

/* The three widths that hold these codes in the least room. */
static struct plan plan_widths(const uint64_t codes[], unsigned count)
{
    uint8_t needed[COLUMN_ROWS];
    unsigned occurring = 0;
    memset(needed, UINT8_MAX, sizeof needed);
    for (unsigned i = 0; i < count; i++) {
        needed[i] = (uint8_t)nibbles_needed(codes[i]);
        occurring |= 1U << needed[i];
    }

    /* Only a length that occurs is worth a class; fitting[i] codes need at most lengths[i] nibbles. */
    unsigned lengths[MAX_NIBBLES + 1] = {0}, fitting[MAX_NIBBLES + 1] = {0}, distinct = 0, sum = 0,
                                   tightest = 0;
    for (; occurring; occurring &= occurring - 1, distinct++) {
        uint8_t length = (uint8_t)bits_lowest(occurring), equal = 0;
        for (unsigned i = 0; i < COLUMN_ROWS; i++)
            equal += needed[i] == length;
        tightest += (unsigned)equal * length;
        lengths[distinct] = length;
        fitting[distinct] = sum += equal;
    }

    if (distinct <= 3) {
        /* Classes to spare go to larger values, since counters grow. */
        for (; distinct < 3; distinct++) {
            unsigned last = distinct ? lengths[distinct - 1] : 0;
            lengths[distinct] = MIN(last + (last ? 2 : 1), MAX_NIBBLES);
        }
        return (struct plan){{lengths[0], lengths[1], lengths[2]}, tightest};
    }

    unsigned widest = lengths[distinct - 1];
    struct plan best = {.total_nibbles = UINT32_MAX};
    for (unsigned a = 0; a + 2 < distinct; a++) {
        for (unsigned b = a + 1; b + 1 < distinct; b++) {
            unsigned total = fitting[a] * lengths[a] + (fitting[b] - fitting[a]) * lengths[b] +
                             (count - fitting[b]) * widest;
            if (total < best.total_nibbles)
                best = (struct plan){{lengths[a], lengths[b], widest}, total};
        }
    }
    return best;
}

/* A middling value, which one outlier does not disturb. */
static int64_t choose_base(const uint64_t values[], unsigned count)
{
    int64_t a = (int64_t)values[count / 4], b = (int64_t)values[count / 2],
            c = (int64_t)values[count * 3 / 4];
    return MAX(MIN(a, b), MIN(MAX(a, b), c));
}

size_t column_pack(uint8_t *to, const struct cells *cells)
{
    uint64_t plain[COLUMN_ROWS], distances[COLUMN_ROWS];
    unsigned count = 0;
    for (uint64_t rest = cells->present; rest; rest &= rest - 1)
        plain[count++] = (uint64_t)cells->values[bits_lowest(rest)];
    if (count == 0)
        return 0;

    const uint64_t *codes = plain;
    struct plan plan = plan_widths(plain, count);
    /* Negative values are as wide as can be, so they always end up trying a base. */
    if (plan.total_nibbles > count + MAX_NIBBLES || plan.widths[2] == MAX_NIBBLES) {
        uint64_t base = (uint64_t)choose_base(plain, count);
        for (unsigned i = 0; i < count; i++)
            distances[i] = zigzag((int64_t)(plain[i] - base));
        struct plan based = plan_widths(distances, count);
        if (based.total_nibbles + MAX_NIBBLES <= plan.total_nibbles) {
            plan = based;
            codes = distances;
            save_u64(to + COLUMN_HEADER_SIZE, base);
        }
    }

    save_u16(to, plan.widths[0] | plan.widths[1] << 5 | plan.widths[2] << 10 |
                     (codes == plain ? 0 : COLUMN_BASED));
    memset(to + 2, 0, COLUMN_HEADER_SIZE - 2);
    struct column column = column_open(to);
    struct bit_writer writer = {column.codes};
    uint64_t narrow = bits_mask(plan.widths[0] * 4), medium = bits_mask(plan.widths[1] * 4);
    for (uint64_t rest = cells->present; rest; rest &= rest - 1, codes++) {
        uint64_t class = (uint64_t)1 + (*codes > narrow) + (*codes > medium);
        column.low_plane |= (class & 1) << bits_lowest(rest);
        column.high_plane |= (class >> 1) << bits_lowest(rest);
        bit_writer_add(&writer, *codes, plan.widths[class - 1] * 4);
    }
    column_save_planes(&column);
    return (size_t)(bit_writer_finish(&writer) - to);
}

void column_unpack(const struct column *column, struct cells *cells)
{
    cells->present = column_present(column);
    size_t at = 0;
    for (uint64_t rest = cells->present; rest; rest &= rest - 1) {
        unsigned row = bits_lowest(rest), width = column_width(column, column_class(column, row));
        cells->values[row] = column_value(column, bits_read(column->codes, at, width));
        at += width;
    }
}

bool column_is_valid(uint8_t *start, size_t size, unsigned rows)
{
    if (size < COLUMN_HEADER_SIZE)
        return false;
    struct column column = column_open(start);
    return column_width(&column, 1) <= column_width(&column, 2) &&
           column_width(&column, 2) <= column_width(&column, 3) && column_width(&column, 3) <= 64 &&
           column_present(&column) != 0 && column_present(&column) <= bits_mask(rows) &&
           size == (size_t)(column.codes - start) + bits_to_bytes(column_bits(&column, UINT64_MAX));
}
