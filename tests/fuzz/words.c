/* Mutations for inputs that are lines of words, which a change of single bytes mostly just spoils. */
#include "base/random.h"
#include "fuzz.h"

static const char *const EDGES[] = {
    "0",
    "1",
    "-1",
    "2",
    "3",
    "7",
    "63",
    "64",
    "65",
    "127",
    "128",
    "129",
    "255",
    "256",
    "300",
    "2049",
    "4096",
    "-300",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967296",
    "9007199254740993",
    "9223372036854775807",
    "9223372036854775806",
    "-9223372036854775808",
    "-9223372036854775807",
    "18446744073709551615",
    "007",
    "-0",
    "0.5",
    "1e308",
    "inf",
    "-inf",
    "(1",
    "-",
    "+",
    "*",
    "$",
    "\"\"",
    "#",
    "^",
    "-#",
    "text#",
    "1700000002000",
    "a-text-that-is-too-long-for-the-small-forms-of-any-collection-number-#",
};

struct span {
    size_t start, end;
};

/* The run of bytes, around a random one, that holds none of `ends`. */
static struct span pick(struct bytes text, const char *ends, uint64_t *dice)
{
    size_t start = random_below(dice, text.length), end = start;
    while (start > 0 && !strchr(ends, text.data[start - 1]))
        start--;
    while (end < text.length && !strchr(ends, text.data[end]))
        end++;
    return (struct span){start, end};
}

static void add_span(struct buffer *to, struct bytes text, struct span span)
{
    buffer_append(to, bytes_slice(text, span.start, span.end));
}

/* Returns the part of the text that `added` is to replace. */
static struct span choose_change(struct bytes text, struct buffer *added, uint64_t *dice)
{
    struct span word = pick(text, " \n", dice), line = pick(text, "\n", dice);
    uint64_t choice = random_below(dice, 12);
    if (choice < 3)
        buffer_printf(added, "%s", EDGES[random_below(dice, COUNT_OF(EDGES))]);
    else if (choice < 7)
        add_span(added, text, pick(text, " \n", dice));
    else if (choice == 8)
        add_span(added, text, pick(text, "\n", dice));
    else if (choice == 9)
        buffer_printf(added, "%d", 2 << random_below(dice, 9));

    if (choice == 6 || choice == 8 || choice == 9)
        buffer_append_byte(added, choice == 8 ? '\n' : ' ');
    switch (choice) {
    case 6:
        return (struct span){word.start, word.start};
    case 7:
        return (struct span){word.start - (word.start > 0), word.end};
    case 8:
    case 9:
        return (struct span){line.start, line.start};
    case 10:
    case 11:
        return (struct span){line.start, MIN(line.end + 1, text.length)};
    default:
        return word;
    }
}

size_t mutate_words(char *text, size_t length, size_t room, uint64_t dice)
{
    struct buffer added = {0};
    struct span old = choose_change((struct bytes){text, length}, &added, &dice);
    size_t new_length = length - (old.end - old.start) + added.length;
    if (new_length <= room) {
        memmove(text + old.start + added.length, text + old.end, length - old.end);
        bytes_copy(text + old.start, buffer_bytes(&added));
        length = new_length;
    }
    buffer_free(&added);
    return length;
}
