/* Finds where a batch of RESP2 or RESP3 replies ends, without building them. */
#pragma once

#include "base/bytes.h"

enum {
    /* Bytes after the input that replies_scan overwrites. */
    REPLIES_PADDING = 16
};

/* Nesting needs no stack: an array is one element that adds its own to those awaited. */
struct replies {
    size_t awaited_elements;
    size_t awaited_bytes; /* the rest of a bulk string */
    bool allows_nil;      /* and empty arrays */
    bool allows_shed;     /* an OVERLOADED error is counted, and does not end the process */
    uint64_t shed;
};

/* Returns how much of the input it used; the rest is an unfinished line, to be given again. Ends the process
 * with a message at an error reply, at a nil unless those are allowed, and at anything malformed. */
size_t replies_scan(struct replies *replies, char *input, size_t length);

static inline bool replies_complete(const struct replies *replies)
{
    return replies->awaited_elements == 0 && replies->awaited_bytes == 0;
}
