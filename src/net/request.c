#include "net/request.h"

#include "base/number.h"
#include "base/words.h"

#include <stdio.h>

enum {
    UNAUTHENTICATED_MAX_ARGUMENTS = 10,
    UNAUTHENTICATED_MAX_BULK = 16 * 1024,
    CRLF = '\r' | '\n' << 8,
};

void request_parser_init(struct request_parser *parser)
{
    parser->arguments = (bytes_vector){0};
    parser->inline_used = 0;
}

static NEVER_INLINE enum request_outcome invalid(struct request_parser *parser, const char *error)
{
    snprintf(parser->error, sizeof parser->error, "%s", error);
    return REQUEST_INVALID;
}

static NEVER_INLINE enum request_outcome parse_inline(struct request_parser *parser,
                                                      struct request_progress *progress, struct bytes *input)
{
    size_t limit = MIN(input->length, REQUEST_MAX_LINE + 1), checked = MIN(progress->checked, limit);
    const char *newline = memchr(input->data + checked, '\n', limit - checked);
    progress->checked = newline ? 0 : limit;
    if (!newline)
        return input->length > REQUEST_MAX_LINE ? invalid(parser, "too big inline request")
                                                : REQUEST_INCOMPLETE;

    size_t length = (size_t)(newline - input->data);
    if (!words_split(bytes_head(*input, length), parser->inline_room + parser->inline_used,
                     &parser->arguments))
        return invalid(parser, "unbalanced quotes in request");
    parser->inline_used += length;
    *input = bytes_slice(*input, length + 1, input->length);
    return REQUEST_PARSED;
}

/* A line such as "*3" or "$5". `next` is NULL if the line is not there whole, or not valid. */
struct heading {
    const char *next;
    int64_t value;
};

static NEVER_INLINE struct heading parse_any_heading(struct request_parser *parser, char type, const char *at,
                                                     const char *end)
{
    bool is_array = type == '*';
    size_t available = (size_t)(end - at);
    const char *line_end = memchr(at, '\r', MIN(available, REQUEST_MAX_LINE + 1));
    int64_t value;
    if (!line_end && available > REQUEST_MAX_LINE)
        invalid(parser, is_array ? "too big mbulk count string" : "too big bulk count string");
    else if (!line_end || line_end + 1 == end)
        parser->error[0] = '\0';
    else if (*at != type)
        snprintf(parser->error, sizeof parser->error, "expected '%c', got '%c'", type, *at);
    else if (line_end[1] != '\n' ||
             !bytes_to_i64((struct bytes){at + 1, (size_t)(line_end - at) - 1}, &value) ||
             (is_array ? value > INT32_MAX : value < 0 || (uint64_t)value > parser->max_bulk_length))
        invalid(parser, is_array ? "invalid multibulk length" : "invalid bulk length");
    else if (parser->unauthenticated &&
             value > (is_array ? UNAUTHENTICATED_MAX_ARGUMENTS : UNAUTHENTICATED_MAX_BULK))
        invalid(parser, is_array ? "unauthenticated multibulk length" : "unauthenticated bulk length");
    else
        return (struct heading){line_end + 2, MAX(value, 0)};
    return (struct heading){0};
}

/* Nearly all have one digit or two. */
static ALWAYS_INLINE struct heading parse_heading(struct request_parser *parser, char type, const char *at,
                                                  const char *end)
{
    if (LIKELY(end - at >= 5)) {
        uint32_t word = load_u32(at), first = (word >> 8 & 0xff) - '0', second = (word >> 16 & 0xff) - '0';
        if ((word & 0xffff00ff) == ((uint32_t)CRLF << 16 | (uint8_t)type) && first < 10)
            return (struct heading){at + 4, first};
        if (*at == type && first - 1 < 9 && second < 10 && load_u16(at + 3) == CRLF &&
            (type == '$' || !parser->unauthenticated))
            return (struct heading){at + 5, first * 10 + second};
    }
    return parse_any_heading(parser, type, at, end);
}

static enum request_outcome heading_failed(const struct request_parser *parser)
{
    return parser->error[0] ? REQUEST_INVALID : REQUEST_INCOMPLETE;
}

/* Goes over bulk strings, and stores them if `to` is not NULL. Stops before the first that is not whole. */
static ALWAYS_INLINE enum request_outcome parse_bulks(struct request_parser *parser, const char **from,
                                                      const char *end, size_t *left, struct bytes *to)
{
    for (; *left > 0; --*left) {
        struct heading heading = parse_heading(parser, '$', *from, end);
        if (UNLIKELY(!heading.next))
            return heading_failed(parser);
        if (UNLIKELY(end - heading.next < heading.value + 2))
            return REQUEST_INCOMPLETE;
        if (UNLIKELY(load_u16(heading.next + heading.value) != CRLF))
            return invalid(parser, "invalid bulk length");
        if (to)
            *to++ = (struct bytes){heading.next, (size_t)heading.value};
        *from = heading.next + heading.value + 2;
    }
    return REQUEST_PARSED;
}

static NEVER_INLINE enum request_outcome resume(struct request_parser *parser,
                                                struct request_progress *progress, struct bytes input)
{
    const char *at = input.data + progress->checked;
    enum request_outcome outcome =
        parse_bulks(parser, &at, input.data + input.length, &progress->arguments_left, NULL);
    progress->checked = outcome == REQUEST_INCOMPLETE ? (size_t)(at - input.data) : 0;
    return outcome;
}

enum request_outcome request_parse(struct request_parser *parser, struct request_progress *progress,
                                   struct bytes *input)
{
    if (UNLIKELY(input->data[0] != '*'))
        return parse_inline(parser, progress, input);
    if (UNLIKELY(progress->checked > 0)) {
        enum request_outcome outcome = resume(parser, progress, *input);
        if (outcome != REQUEST_PARSED)
            return outcome;
    }

    const char *end = input->data + input->length;
    struct heading heading = parse_heading(parser, '*', input->data, end);
    if (UNLIKELY(!heading.next))
        return heading_failed(parser);

    /* An argument takes at least six bytes, so a count that was only claimed costs no memory. */
    const char *at = heading.next;
    size_t count = (size_t)heading.value, left = count;
    if (UNLIKELY(parser->arguments.count + count >= parser->arguments.capacity))
        VECTOR_RESERVE(&parser->arguments, MIN(count, input->length / 4) + 1);
    enum request_outcome outcome =
        parse_bulks(parser, &at, end, &left, parser->arguments.items + parser->arguments.count);
    if (LIKELY(outcome == REQUEST_PARSED)) {
        parser->arguments.count += count;
        *input = (struct bytes){at, (size_t)(end - at)};
    } else if (outcome == REQUEST_INCOMPLETE) {
        *progress = (struct request_progress){(size_t)(at - input->data), left};
    }
    return outcome;
}

HOT_PATH size_t request_outline(struct request_parser *parser, struct bytes input,
                                uint16_t outline[REQUEST_OUTLINE_LENGTH])
{
    ASSERT(input.length <= REQUEST_OUTLINE_INPUT);
    parser->max_bulk_length = REQUEST_OUTLINE_INPUT;
    parser->unauthenticated = false;
    size_t length = 0;
    for (struct bytes rest = input; rest.length > 0 && rest.data[0] == '*';) {
        parser->arguments.count = 0;
        if (request_parse(parser, &(struct request_progress){0}, &rest) != REQUEST_PARSED ||
            parser->arguments.count == 0)
            break;
        outline[length++] = (uint16_t)parser->arguments.count;
        VECTOR_FOR_EACH (argument, &parser->arguments) {
            outline[length++] = (uint16_t)(argument->data - input.data);
            outline[length++] = (uint16_t)(argument->data + argument->length - input.data);
        }
    }
    return length;
}
