#include "commands/lcs.h"

struct options {
    bool length_only, ranges, range_lengths;
    int64_t shortest_range;
};

/* What the classic table comes down to for the way back: one bit a cell, where Redis keeps 32. */
struct choices {
    uint8_t *shorten_a; /* at (i, j): whether dropping a[i] leaves more than dropping b[j] */
    size_t width;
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

static struct choices compare(struct bytes a, struct bytes b)
{
    struct choices choices = {memory_allocate_zeroed(a.length * b.length / 8 + 1), b.length};
    uint32_t *row = memory_allocate_zeroed((b.length + 1) * sizeof *row);
    for (size_t i = 0, cell = 0; i < a.length; i++) {
        uint32_t diagonal = 0;
        for (size_t j = 0; j < b.length; j++, cell++) {
            uint32_t above = row[j + 1];
            choices.shorten_a[cell / 8] |= (uint8_t)((above > row[j]) << cell % 8);
            row[j + 1] = a.data[i] == b.data[j] ? diagonal + 1 : MAX(above, row[j]);
            diagonal = above;
        }
    }
    choices.length = row[b.length];
    memory_free(row);
    return choices;
}

/* Moves the ends of the two strings back to the start of their last matching run. Returns its length, or 0.
 */
static size_t previous_run(const struct choices *choices, struct bytes *a, struct bytes *b)
{
    size_t run = 0;
    while (a->length > 0 && b->length > 0) {
        size_t cell = (a->length - 1) * choices->width + b->length - 1;
        bool matches = a->data[a->length - 1] == b->data[b->length - 1];
        if (!matches && run > 0)
            break;
        bool shorten_a = choices->shorten_a[cell / 8] >> cell % 8 & 1;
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
    memory_free(choices.shorten_a);
    return STATUS_OK;
}
