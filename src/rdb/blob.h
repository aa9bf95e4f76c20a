/* Goes through the items of a small collection that Redis has saved as it lay in memory. It trusts none of
 * the bytes. Any thread. */
#pragma once

#include "base/scalar.h"

enum blob_kind {
    BLOB_NONE,
    BLOB_ZIPMAP,
    BLOB_ZIPLIST,
    BLOB_LISTPACK,
    BLOB_INTSET,
};

/* Borrows its bytes. A zeroed one is done. */
struct blob {
    enum blob_kind kind;
    struct bytes rest;
    size_t taken;
    size_t stated; /* how many items the header says that there are, or SIZE_MAX */
    size_t width;  /* of an intset's members */
};

/* These two are false if it is malformed. */
MUST_USE bool blob_open(struct blob *blob, enum blob_kind kind, struct bytes bytes);
MUST_USE bool blob_take(struct blob *blob, struct scalar *item);

static inline bool blob_is_done(const struct blob *blob)
{
    return blob->rest.length == 0;
}

const char *blob_kind_name(enum blob_kind kind);
