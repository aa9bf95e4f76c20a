/* Parses requests: RESP arrays of bulk strings, and inline commands. It copies nothing but an inline
 * command's words, and takes time in proportion to the input however that is cut up. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

enum {
    REQUEST_MAX_LINE = 64 * 1024,
    REQUEST_ERROR_SIZE = 64,
    /* The most input that can be outlined, and the longest outline: an argument takes six bytes or more. */
    REQUEST_OUTLINE_INPUT = 64 * 1024,
    REQUEST_OUTLINE_LENGTH = REQUEST_OUTLINE_INPUT / 3,
};

/* How far an incomplete request has been checked. Zero it if the input is to be parsed from an earlier place.
 */
struct request_progress {
    size_t checked;
    size_t arguments_left;
};

struct request_parser {
    size_t max_bulk_length;
    bool unauthenticated; /* and so held to small requests */

    bytes_vector arguments; /* each request's are appended */
    /* The words of inline commands. Whenever more than half is used, the owner is to empty it. */
    size_t inline_used;
    char inline_room[2 * REQUEST_MAX_LINE + 2];
    char error[REQUEST_ERROR_SIZE];
};

enum request_outcome {
    REQUEST_PARSED, /* it may have no arguments, and is then to be skipped */
    REQUEST_INCOMPLETE,
    REQUEST_INVALID,
};

void request_parser_init(struct request_parser *parser);

/* Takes one request from the front of `input`, which is not empty. */
enum request_outcome request_parse(struct request_parser *parser, struct request_progress *progress,
                                   struct bytes *input);

/* Parses the whole arrays at the start of the input, for another thread to take up. The outline has for each
 * the number of arguments, and where each starts and ends. Returns its length. */
size_t request_outline(struct request_parser *parser, struct bytes input,
                       uint16_t outline[REQUEST_OUTLINE_LENGTH]);

struct outline_reader {
    const char *input; /* all that was outlined */
    const char *at;    /* the next request in it, or NULL once no more are outlined */
    const uint16_t *next, *end;
};

/* Does as request_parse would, for input that starts at the reader's `at`. */
static ALWAYS_INLINE void request_take_outlined(struct request_parser *parser, struct outline_reader *reader,
                                                struct bytes *input)
{
    const uint16_t *next = reader->next;
    size_t count = *next++;
    VECTOR_RESERVE(&parser->arguments, count);
    struct bytes *argument = parser->arguments.items + parser->arguments.count;
    parser->arguments.count += count;
    for (; count > 0; count--, next += 2)
        *argument++ = (struct bytes){reader->input + next[0], (size_t)(next[1] - next[0])};
    const char *rest = reader->input + next[-1] + 2;
    *input = (struct bytes){rest, input->length - (size_t)(rest - input->data)};
    reader->next = next;
    reader->at = next < reader->end ? rest : NULL;
}
