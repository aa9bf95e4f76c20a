/* The members and scores in a sorted set's records. Any thread.
 *
 * A member is one item, which starts with a varint. Its lowest bit says that the member is text, which is
 * then the next item. Its next bit says that the 8 bytes of a double follow; otherwise its other bits are the
 * step to a whole score from the record's previous one. Last comes, for an id, a varint with the step from
 * the previous id. Steps are zigzagged, and start from zero. */
#pragma once

#include "log/record.h"
#include "types/zset_member.h"

/* Writes one record, or none if it is given no member. Set the first two fields and zero the rest. */
struct zset_writer {
    struct record_writer *records; /* NULL to write nothing */
    const struct record_head *head;
    bool has_begun;
    uint64_t id, whole_score;
};

void zset_writer_add(struct zset_writer *writer, struct zset_item item);
void zset_writer_finish(struct zset_writer *writer);

/* Set the first two fields and zero the rest. */
struct zset_reader {
    const struct bytes *items;
    size_t left;
    uint64_t id, whole_score;
};

/* At least one item is left. False if the input is not valid. */
MUST_USE bool zset_reader_next(struct zset_reader *reader, struct zset_item *item);
