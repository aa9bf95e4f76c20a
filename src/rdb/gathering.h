/* Gathers the keys of an RDB file that could be rows, and gives them back as ROWS records in order of id. A
 * Redis saves its keys shuffled, and a table takes whole blocks several times faster than such rows. One
 * thread at a time.
 *
 * Keys with the same database, pattern, type and fields are a family. Its rows are sorted and packed into a
 * run whenever enough have come, and the runs are merged when they are drained. */
#pragma once

#include "log/record.h"
#include "table/table.h"

enum {
    GATHERING_PLACES = 1024
};

/* A zeroed one is empty. */
struct gathering {
    /* The key that is being read: what it has in common with its family, and the rest. */
    struct buffer signature;
    size_t fields_start; /* in that, of the names */
    uint64_t id;
    unsigned width;
    int64_t cells[BLOCK_COLUMNS]; /* as in a ROWS record */

    VECTOR(struct gathered_family) families;
    uint16_t places[GATHERING_PLACES]; /* one more than an index among those, by the digest of a signature */
    size_t loose_bytes, packed_bytes;

    /* While it drains: the family, and its runs, with the least id on top. */
    size_t drained_families;
    VECTOR(struct run_reader *) heap;
};

/* These three take a key in steps, and are false if it is not one to gather. The key and the values that were
 * taken are then the caller's to write. A string's value has no field. */
MUST_USE bool gathering_begin_key(struct gathering *gathering, unsigned database, struct bytes key,
                                  enum value_type type, int64_t deadline_ms);
MUST_USE bool gathering_add_value(struct gathering *gathering, struct bytes field, int64_t value);
MUST_USE bool gathering_end_key(struct gathering *gathering);

/* The fields of those values, for prefixed_read. The values are in `cells` from 1 on. */
static inline const char *gathering_fields(const struct gathering *gathering)
{
    return gathering->signature.data + gathering->fields_start;
}

/* Whether it has to be drained before the next key, to keep its memory in bounds. */
bool gathering_is_full(const struct gathering *gathering);

/* Writes a record, as a group. False, with nothing written, once it is empty again. */
bool gathering_drain_some(struct gathering *gathering, struct record_writer *records);

void gathering_free(struct gathering *gathering);
