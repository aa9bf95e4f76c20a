/* How a text table codes its texts: each by itself, with the newest of the table's zstd dictionaries. Command
 * thread only.
 *
 * A row of a text table has its coded text in BLOCK_BYTE_COLUMN, and its coding as its value: twice the
 * number of the dictionary that was newest at the time, counted from 1, plus 1 if that made it smaller and
 * was used.
 *
 * Invariant: dictionaries are only added, so a row can be read for as long as its sheet lives, wherever it is
 * kept. */
#pragma once

#include "base/buffer.h"
#include "base/chain.h"
#include "base/vector.h"
#include "grid/grid.h"
#include "table/dictionary.h"

enum {
    LEXICON_MAX_DICTIONARIES = 64
};

/* What all lexicons share. Zeroed, it is ready. */
struct coder {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;

    /* Texts that have been read. */
    VECTOR(char *) pages;
    size_t page_used;

    struct chain untrained; /* lexicons whose samples are complete */
    struct chain outdated;  /* those whose rows may have a poor coding */
    struct lexicon *in_training;
    struct training *training; /* the worker's job, until its result is taken */
};

struct text_samples {
    struct buffer texts;
    VECTOR(size_t) lengths;
    uint64_t coded_bytes; /* what they took in the table */
};

struct lexicon {
    struct coder *coder;
    struct sheet *sheet;
    VECTOR(struct dictionary) dictionaries;

    /* It takes samples until it has `wanted_bytes`; while that is 0, it watches how well the texts shrink. */
    struct text_samples samples;
    size_t wanted_bytes;
    uint64_t window_bytes, watched_bytes, watched_coded_bytes;
    unsigned usual_permille;

    struct cursor recoding;
    struct link in_untrained, in_outdated;
};

struct coded_text {
    int64_t coding;
    struct bytes bytes; /* in `room` */
    char room[TEXT_ROOM_SIZE];
};

struct lexicon *lexicon_create(struct coder *coder, struct sheet *sheet);
void lexicon_free(struct lexicon *lexicon); /* or NULL */

/* False if the text is too long for a row, or is a HyperLogLog, which changes in place. */
MUST_USE bool lexicon_code(struct lexicon *lexicon, struct bytes text, struct coded_text *coded);

void lexicon_write(struct lexicon *lexicon, struct grid_place place, const struct coded_text *coded);

/* The text of a row of any of the table's blocks. */
struct bytes lexicon_read(const struct lexicon *lexicon, const struct block *block, unsigned row,
                          char room[TEXT_MAX_LENGTH]);

/* The same, with a result that lasts until coder_release. */
struct bytes lexicon_lend(const struct lexicon *lexicon, const struct block *block, unsigned row);

/* Whether a valid block from a file can be this table's. */
bool lexicon_accepts(const struct lexicon *lexicon, const struct block *block);

/* Takes the dictionary. The lexicon has room for it. */
void lexicon_add(struct lexicon *lexicon, struct dictionary dictionary);

/* For a training that has given nothing better: this is how well its samples shrank as it is. */
void lexicon_keep(struct lexicon *lexicon, unsigned permille);

/* Of its dictionaries and samples. */
size_t lexicon_bytes(const struct lexicon *lexicon);

/* Codes some rows anew that were written before their table had a good dictionary. False if there are none.
 */
bool coder_recode_some(struct coder *coder);

void coder_release(struct coder *coder);
void coder_free(struct coder *coder);

void text_samples_free(struct text_samples *samples);
