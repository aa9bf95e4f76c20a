#include "commands/lcs.h"

#include "base/bits.h"

struct options {
    bool length_only, ranges, range_lengths;
    int64_t shortest_range;
};

/* What the classic table comes down to for the way back: one bit a cell, where Redis keeps 32. The cell at
 * (i, j) is clear if b[j] lengthens the subsequence that a[..i] shares with what precedes it. Where the two
 * bytes differ, that is if dropping a[i] leaves more than dropping b[j]. */
struct choices {
    uint64_t *cells; /* in strips of 64 columns, with a word for each row */
    size_t height;
    size_t length; /* of the subsequence */
};

static enum status parse_options(struct call *call, struct options *options)
{
    for (size_t i = 3; i < call->count; i++) {
        if (call_is(call, i, "len"))
            options->length_only = true;
        else if (call_is(call, i, "idx"))
            options->ranges = true;
        else if (call_is(call, i, "withmatchlen"))
            options->range_lengths = true;
        else if (call_is(call, i, "minmatchlen") && i + 1 < call->count)
            TRY(call_integer(call, ++i, &options->shortest_range));
        else
            return STATUS_SYNTAX;
    }
    if (options->length_only && options->ranges)
        return reply_error(call->reply, "ERR If you want both the length and indexes, please just use IDX.");
    return STATUS_OK;
}

/* Crochemore, Iliopoulos, Pinzon and Reid's algorithm (2001), in which a row follows from the last by one
 * addition. Each row passes its carry to the next strip. */
static struct choices compare(struct bytes a, struct bytes b)
{
    size_t strips = (b.length + 63) / 64;
    struct choices choices = {memory_allocate(a.length * strips * sizeof(uint64_t) + 1), a.length};
    bool *carries = memory_allocate_zeroed(a.length + 1);
    uint64_t places[UINT8_MAX + 1] = {0}; /* of each byte in the strip */
    for (size_t strip = 0; strip < strips; strip++) {
        struct bytes part = bytes_head(bytes_slice(b, 64 * strip, b.length), 64);
        for (size_t j = 0; j < part.length; j++)
            places[(uint8_t)part.data[j]] |= (uint64_t)1 << j;
        uint64_t row = UINT64_MAX;
        for (size_t i = 0; i < a.length; i++) {
            uint64_t matches = row & places[(uint8_t)a.data[i]];
            uint128_t sum = (uint128_t)row + matches + carries[i];
            carries[i] = sum >> 64;
            choices.cells[strip * a.length + i] = row = (uint64_t)sum | (row ^ matches);
        }
        choices.length += bits_count(~row);
        for (size_t j = 0; j < part.length; j++)
            places[(uint8_t)part.data[j]] = 0;
    }
    memory_free(carries);
    return choices;
}

/* Moves the ends of the two strings back to the start of their last matching run. Returns its length, or 0.
 */
static size_t previous_run(const struct choices *choices, struct bytes *a, struct bytes *b)
{
    size_t run = 0;
    while (a->length > 0 && b->length > 0) {
        size_t i = a->length - 1, j = b->length - 1;
        bool matches = a->data[i] == b->data[j];
        if (!matches && run > 0)
            break;
        bool shorten_a = !(choices->cells[j / 64 * choices->height + i] >> j % 64 & 1);
        a->length -= matches || shorten_a;
        b->length -= matches || !shorten_a;
        run += matches;
    }
    return run;
}

static void reply_range(struct reply *reply, size_t start, size_t length)
{
    reply_array(reply, 2);
    reply_integer(reply, (int64_t)start);
    reply_integer(reply, (int64_t)(start + length - 1));
}

static void reply_ranges(struct reply *reply, const struct choices *choices, const struct options *options,
                         struct bytes a, struct bytes b)
{
    reply_map(reply, 2);
    reply_text(reply, "matches");
    size_t start = reply_length(reply), count = 0;
    for (size_t run; (run = previous_run(choices, &a, &b));) {
        if ((int64_t)run < options->shortest_range)
            continue;
        reply_array(reply, 2 + (size_t)options->range_lengths);
        reply_range(reply, a.length, run);
        reply_range(reply, b.length, run);
        if (options->range_lengths)
            reply_integer(reply, (int64_t)run);
        count++;
    }
    reply_heading_at(reply, start, reply_array, count);
    reply_text(reply, "len");
    reply_integer(reply, (int64_t)choices->length);
}

static void reply_subsequence(struct reply *reply, const struct choices *choices, struct bytes a,
                              struct bytes b)
{
    char *text = memory_allocate(choices->length + 1), *start = text + choices->length;
    for (size_t run; (run = previous_run(choices, &a, &b));)
        memcpy(start -= run, a.data + a.length, run);
    reply_bulk(reply, (struct bytes){text, choices->length});
    memory_free(text);
}

enum status lcs_answer(struct call *call, struct bytes a, struct bytes b)
{
    struct options options = {0};
    TRY(parse_options(call, &options));
    /* Redis's bound, which here bounds the time. */
    if ((a.length + 1) * (b.length + 1) * 4 > (uint64_t)call->instance->settings.proto_max_bulk_len)
        return reply_error(call->reply,
                           "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");

    struct choices choices = compare(a, b);
    if (options.length_only)
        reply_integer(call->reply, (int64_t)choices.length);
    else if (options.ranges)
        reply_ranges(call->reply, &choices, &options, a, b);
    else
        reply_subsequence(call->reply, &choices, a, b);
    memory_free(choices.cells);
    return STATUS_OK;
}
