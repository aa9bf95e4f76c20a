/* Parses requests: RESP arrays of bulk strings, and inline commands. It copies nothing but an inline
 * command's words, and takes time in proportion to the input however that is cut up. Any thread. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

enum {
    REQUEST_MAX_LINE = 64 * 1024,
    REQUEST_ERROR_SIZE = 64,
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

/* Takes one request from the front of `input`, which is not empty. */
enum request_outcome request_parse(struct request_parser *parser, struct request_progress *progress,
                                   struct bytes *input);
