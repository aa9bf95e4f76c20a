/* The target for short texts: globs, the patterns of tables and of the tool, slots and numbers. */
#include "base/glob.h"
#include "base/score.h"
#include "base/slots.h"
#include "cli/key_pattern.h"
#include "fuzz.h"
#include "table/pattern.h"

#include <inttypes.h>
#include <stdio.h>

static void check_glob(struct bytes glob, struct bytes text)
{
    struct bytes prefix = glob_literal_prefix(glob);
    ASSERT(!glob_matches(glob, text, false) || bytes_equal(bytes_head(text, prefix.length), prefix));
    ASSERT(prefix.length < glob.length || glob_matches(glob, text, true) >= bytes_equal(glob, text));
}

/* An id gives back the very key. */
static void check_table_pattern(struct bytes text, struct bytes key)
{
    char room[PATTERN_KEY_SIZE];
    struct pattern pattern, other;
    uint64_t id, shared_id;
    bool valid = pattern_parse(text, &pattern), matches = valid && pattern_match(&pattern, key, &id);
    ASSERT(!valid || bytes_equal(pattern_text(&pattern, room), text));
    ASSERT(!matches || bytes_equal(pattern_key(&pattern, id, room), key));
    for (size_t at = 0; pattern_next_of(key, &at, &other, &shared_id);) {
        ASSERT(bytes_equal(pattern_key(&other, shared_id, room), key));
        if (matches && !pattern_equal(&pattern, &other))
            ASSERT(pattern_overlaps(&pattern, &other) && pattern_shared_id(&pattern, &other, &shared_id) &&
                   shared_id == id);
    }
}

/* The tool ends at a pattern that is not valid, so this one is put together from parts that are. */
static void check_tool_pattern(struct bytes parts, struct bytes key)
{
    struct bytes head = take_until(&parts, '*'), middle = take_until(&parts, '*'), id, column = BYTES("");
    struct buffer text = {0}, made = {0};
    buffer_printf(&text, "%.*s%s%.*s:%s%.*s", BYTES_ARGS(head), head.length % 3 ? "*" : "{column}",
                  BYTES_ARGS(middle),
                  head.length % 3 == 0   ? "*"
                  : head.length % 3 == 1 ? "{column}"
                                         : "",
                  BYTES_ARGS(parts));
    if (!memchr(parts.data, '*', parts.length) &&
        !memmem(head.data, (size_t)(parts.data + parts.length - head.data), "{col", 4)) {
        struct key_pattern pattern = key_pattern_parse(text.data);
        if (key_pattern_match(&pattern, key, &id, &column)) {
            ASSERT(bytes_equal(key_pattern_fill(&pattern, id, column, &made), key));
            made.length = 0;
            key_pattern_glob(&pattern, &made);
            ASSERT(glob_matches(buffer_bytes(&made), key, false));
        }
    }
    buffer_free(&text);
    buffer_free(&made);
}

static void check_slots(struct bytes text)
{
    struct slot_set set, again;
    struct buffer written = {0};
    ASSERT(key_slot(text, BY_CHECKSUM) < SLOT_COUNT && key_slot(text, 7) < 7);
    if (slot_set_read(text, &set)) {
        slot_set_write(&set, &written);
        ASSERT(slot_set_read(buffer_bytes(&written), &again) && slot_set_equal(&set, &again));
    }
    buffer_free(&written);
}

static void check_numbers(struct bytes text)
{
    char room[SCORE_TEXT_SIZE];
    int64_t integer = 0;
    double score, again;
    if (bytes_to_i64(text, &integer)) {
        snprintf(room, sizeof room, "%" PRId64, integer);
        ASSERT(bytes_is(text, room) && bytes_equal(i64_to_bytes(room, integer), text));
    }
    if (bytes_to_score(text, &score))
        ASSERT(bytes_to_score((struct bytes){room, (size_t)(format_score(room, score) - room)}, &again) &&
               again == score);
}

/* A pattern, a line end, and a key. */
void fuzz_patterns(struct bytes input)
{
    struct bytes pattern = take_until(&input, '\n');
    check_glob(pattern, input);
    check_table_pattern(pattern, input);
    check_tool_pattern(pattern, input);
    check_slots(input);
    check_numbers(input);
}
