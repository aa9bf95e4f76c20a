/* A zstd dictionary, and short texts compressed with it. One thread at a time.
 *
 * A compressed text is the content of one compressed block (RFC 8878, section 3.1.1.3). The nine bytes that
 * zstd puts before that would add a twelfth to a post, and follow from its length, so they are left off. */
#pragma once

#include "base/bytes.h"

#include <zstd.h>

enum {
    TEXT_MAX_LENGTH = 4096,
    TEXT_ROOM_SIZE = ZSTD_COMPRESSBOUND(TEXT_MAX_LENGTH),
};

struct dictionary {
    struct bytes bytes; /* owned */
    unsigned permille;  /* to which it shrinks texts like those that it was trained on */
    ZSTD_DDict *for_reading;
    ZSTD_CDict *for_writing; /* NULL once it is retired */
};

/* Copies the bytes. False if they are not a dictionary. */
MUST_USE bool dictionary_load(struct dictionary *dictionary, struct bytes bytes, unsigned permille);

/* From now on it only reads, which takes far less memory. */
void dictionary_retire(struct dictionary *dictionary);

void dictionary_free(struct dictionary *dictionary);
size_t dictionary_memory(const struct dictionary *dictionary);

/* These two make their context at its first use, for the caller to free. */

/* NULL data if the text would not shrink. */
struct bytes dictionary_compress(const struct dictionary *dictionary, ZSTD_CCtx **context, struct bytes text,
                                 char room[TEXT_ROOM_SIZE]);

struct bytes dictionary_expand(const struct dictionary *dictionary, ZSTD_DCtx **context,
                               struct bytes compressed, char room[TEXT_MAX_LENGTH]);
