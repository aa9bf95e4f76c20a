/* The entries of a stream, packed into sheaves. docs/formats.md gives the bytes. Command thread only. */
#pragma once

#include "base/scalar.h"
#include "base/varint.h"
#include "types/entry.h"
#include "types/rack.h"

enum {
    SHEAF_MAX_ENTRIES = 255,
    /* Unless it holds a single entry. */
    SHEAF_MAX_BYTES = 8000,
};

/* Zeroed, there are none. No sheaf is empty. */
struct stream_entries {
    struct rack rack;
    uint64_t length;
};

/* When a sheaf is full. Zero, or more than the above, means the above. */
struct sheaf_limits {
    uint64_t entries, bytes;
};

/* These two are 0 if there are no entries. */
stream_id entries_first_id(const struct stream_entries *entries);
stream_id entries_last_id(const struct stream_entries *entries);

size_t sheaf_entry_count(const struct sheaf *sheaf);

/* Whether one entry can hold these fields and values. Any thread. */
bool entries_can_hold(const struct bytes pairs[], size_t count);

/* `id` is above all others. `pairs` has `count` items: fields and values in turn. */
void entries_append(struct stream_entries *entries, stream_id id, const struct bytes pairs[], size_t count,
                    struct sheaf_limits limits);

/* Removes those from `first` through `last`, and returns how many there were. */
uint64_t entries_remove(struct stream_entries *entries, stream_id first, stream_id last);

/* Which of the oldest entries are to go: all that it takes to meet both conditions. */
struct trim_rule {
    uint64_t max_length;
    stream_id min_id;
    bool whole_sheaves; /* only those, and of at most `limit` entries in all unless that is 0 */
    uint64_t limit;
};

/* The id of the last entry that is to go, or 0. */
stream_id entries_plan_trim(const struct stream_entries *entries, const struct trim_rule *rule);

/* Makes a sheaf, whose bytes are not trusted, the last one, in place of all entries from its base on. */
MUST_USE bool entries_load_sheaf(struct stream_entries *entries, stream_id base, struct bytes data);

/* Starts to load what the next append will write to. The start of the last sheaf is loaded. */
void entries_prefetch_end(const struct stream_entries *entries);

/* An entry as it is read. It lasts until the next change. */
struct stream_entry {
    stream_id id;
    size_t fields;
    const char *names, *values;
};

/* Each of these two may be called once for each field. */
static ALWAYS_INLINE struct bytes stream_entry_take_name(struct stream_entry *entry)
{
    return prefixed_read(&entry->names);
}

static ALWAYS_INLINE struct scalar stream_entry_take_value(struct stream_entry *entry)
{
    uint64_t code = varint_read(&entry->values);
    if (code & 1)
        return scalar_of_integer(unzigzag(code >> 1));
    entry->values += code >> 1;
    return scalar_of_bytes((struct bytes){entry->values - (code >> 1), code >> 1});
}

/* Goes through a range of entries, which must not change meanwhile. */
struct entry_reader {
    const struct stream_entries *entries;
    stream_id first, last;
    bool backward;
    const struct sheaf *sheaf; /* NULL at the end */
    const char *at;
    size_t left; /* going backward: of `starts` */
    const char *starts[SHEAF_MAX_ENTRIES];
};

void entry_reader_start(struct entry_reader *reader, const struct stream_entries *entries, stream_id first,
                        stream_id last, bool backward);
bool entry_reader_next(struct entry_reader *reader, struct stream_entry *entry);

bool entries_find(const struct stream_entries *entries, stream_id id, struct stream_entry *entry);
