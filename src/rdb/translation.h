/* Turns an RDB file into records, which build its data when they are replayed into an empty store. It needs
 * no store itself. One thread at a time. */
#pragma once

#include "rdb/gathering.h"
#include "rdb/reader.h"
#include "store/zset_record.h"

/* Set the first two members and `records.now_ms`, and zero the rest. It may not be moved once it has run. */
struct translation {
    unsigned database_count;
    int64_t expired_before_ms; /* keys with an earlier deadline are left out */

    struct rdb_reader reader;
    struct record_writer records; /* the owner takes the output when there is a batch, and at the end */
    uint64_t keys, expired_keys;

    bool begun, has_read_all;
    bool skips, has_members, gathers; /* of the current key */
    bool in_record;
    size_t record_start;
    struct record_head head;
    struct zset_writer scores;
    struct gathering gathering;
};

enum translation_outcome {
    TRANSLATION_HAS_BATCH, /* the output is to be taken before it goes on */
    TRANSLATION_STARVED,   /* the reader wants more */
    TRANSLATION_DONE,
    TRANSLATION_REFUSED, /* the reader's failure says why */
};

enum translation_outcome translation_run(struct translation *translation);

void translation_free(struct translation *translation);
