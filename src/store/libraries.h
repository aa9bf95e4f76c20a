/* The code of the function libraries, which is data like any other: it is logged, and snapshots repeat it.
 * Running it is for others. Command thread only, but for library_name and library_write. */
#pragma once

#include "base/status.h"
#include "log/record.h"

struct store;

struct library {
    char *name;
    struct bytes code;
    uint64_t version; /* of the libraries, once it had been put */
};

struct libraries {
    VECTOR(struct library) all; /* in the order of their names */
    uint64_t version;           /* goes up with each change */
};

/* The name that the code's first line gives, which the caller frees. NULL if that line is not valid. */
char *library_name(struct bytes code, struct failure *failure);

/* Whether it may name a library or a function. */
bool library_name_is_valid(struct bytes name);

/* NULL if there is none. It lasts until the next change. */
const struct library *library_find(const struct libraries *libraries, struct bytes name);

/* Replaces any library of the same name. False, and nothing changes, if the code has no name. */
bool library_put(struct store *store, struct bytes code);

/* Returns whether there was one. */
bool library_delete(struct store *store, struct bytes name);

/* As a record that puts it; and all of them so. */
void library_write(struct record_writer *records, struct bytes code);
void libraries_write(const struct libraries *libraries, struct record_writer *records);

/* In memory only. */
void libraries_clear(struct libraries *libraries);

/* What follows the first line, from its end on, so that lines keep their numbers. */
static inline struct bytes without_first_line(struct bytes code)
{
    size_t end = 0;
    while (end < code.length && code.data[end] != '\n' && code.data[end] != '\r')
        end++;
    return bytes_slice(code, end, code.length);
}
