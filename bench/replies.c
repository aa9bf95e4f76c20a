#include "replies.h"

#include "base/number.h"

#include <err.h>
#include <stdlib.h>

/* A word at a time, since a branch for each byte would mispredict on the lengths of counts. */
static ALWAYS_INLINE const char *find_carriage_return(const char *at)
{
    for (;; at += 8) {
        uint64_t word = load_u64(at) ^ 0x0d0d0d0d0d0d0d0dU;
        uint64_t zero_bytes = (word - 0x0101010101010101U) & ~word & 0x8080808080808080U;
        if (LIKELY(zero_bytes))
            return at + __builtin_ctzll(zero_bytes) / 8;
    }
}

/* The length in a line such as `$12` or `*3`. */
static ALWAYS_INLINE size_t parse_length(struct bytes line)
{
    uint64_t length;
    if (line.length == 3 && is_digit(line.data[1]) && is_digit(line.data[2]))
        return (size_t)(line.data[1] - '0') * 10 + (size_t)(line.data[2] - '0');
    if (!digits_to_u64(bytes_slice(line, 1, line.length), &length) || length > UINT32_MAX)
        errx(EXIT_FAILURE, "malformed reply: %.*s", BYTES_ARGS(line));
    return length;
}

static void accept_nil(const struct replies *replies)
{
    if (!replies->allows_nil)
        errx(EXIT_FAILURE, "the server answered nil or an empty array; load the data, or --allow-nil");
}

size_t replies_scan(struct replies *replies, char *input, size_t length)
{
    /* These stop a search that runs off the input. */
    memset(input + length, '\r', REPLIES_PADDING);

    size_t at = replies->awaited_bytes, awaited = replies->awaited_elements;
    for (; at < length; awaited--) {
        if (UNLIKELY(awaited == 0))
            errx(EXIT_FAILURE, "the server sent more replies than there were requests");

        const char *start = input + at;
        if (start[0] == '$' && is_digit(start[1]) && start[2] == '\r' && at + 4 <= length) {
            at += sizeof "$0\r\n\r\n" - 1 + (size_t)(start[1] - '0');
            continue;
        }

        struct bytes line = {start, (size_t)(find_carriage_return(start) - start)};
        if (UNLIKELY(at + line.length + 2 > length))
            break;
        at += line.length + 2;
        char type = start[0];
        if (type == ':' || type == '+' || type == ',' || type == '#' || type == '(')
            continue;

        bool is_string = type == '$' || type == '=';
        bool is_aggregate = type == '*' || type == '%' || type == '~' || type == '>';
        if (UNLIKELY(type == '_' || ((is_string || is_aggregate) && start[1] == '-') ||
                     (is_aggregate && start[1] == '0')))
            accept_nil(replies);
        else if (is_string)
            at += parse_length(line) + 2;
        else if (is_aggregate)
            awaited += parse_length(line) * (type == '%' ? 2 : 1);
        else if (replies->allows_shed && bytes_equal(bytes_head(line, 11), BYTES("-OVERLOADED")))
            replies->shed++;
        else
            errx(EXIT_FAILURE, "the server answered %.*s", BYTES_ARGS(line));
    }
    replies->awaited_elements = awaited;
    replies->awaited_bytes = at > length ? at - length : 0;
    return MIN(at, length);
}
