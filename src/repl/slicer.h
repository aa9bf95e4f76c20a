/* The stream for a server that takes over some slots: their keys, and then their part of the log.
 *
 * Each WIRE_SLICE message is one group, which starts with a reset, so the taker can add it to its own log as
 * it is. */
#pragma once

#include "repl/wire.h"
#include "store/slice.h"

/* The copy of the keys. Command thread only. */
struct slicer {
    struct slice slice;
    struct record_writer records;
    uint64_t log_start;
    uint64_t total_keys;
    uint64_t sent_rows; /* of the slice's packed ones */
    ZSTD_CCtx *compressor;
};

/* Between groups. */
struct slicer *slicer_start(struct store *store, const struct key_filter *filter);
void slicer_stop(struct slicer *slicer, struct store *store);

/* Works for a moment, and writes a message if there is enough for one. It fares as slice_copy_some does. */
MUST_USE enum status slicer_advance(struct slicer *slicer, struct store *store, struct wire_writer *wire);

/* What makes the same of the log. One thread at a time. */
struct sieve {
    struct key_filter filter;
    uint64_t start;    /* records before this are only read for their context */
    uint64_t whole_at; /* the end of the copy */
    struct record_reader reader;
    struct record_writer writer;
};

/* Turns a batch, which ends at that position, into the payload of a message, which lasts until the next call.
 * Fails at a change that has no key to go by. */
MUST_USE bool sieve_sift(struct sieve *sieve, struct bytes *batch, uint64_t end, struct failure *failure);

void sieve_free(struct sieve *sieve);
