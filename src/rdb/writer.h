/* Writes the store's values in Redis's RDB format. It uses the plain encodings only, which Redis turns into
 * its compact ones as it loads. Command thread only. */
#pragma once

#include "store/store.h"

/* Appends what DUMP gives for a key that was just found. */
void rdb_write_payload(struct buffer *to, const struct key *key);

/* The same for FUNCTION DUMP. */
void rdb_write_libraries(struct buffer *to, const struct libraries *libraries);

/* Takes the next part of a file. */
typedef void rdb_sink(struct bytes part);

/* Writes a whole file, in one go, of a store that nothing else changes. If a cold row cannot be read, the
 * file gets no end. */
MUST_USE bool rdb_write_file(struct store *store, int64_t saved_ms, rdb_sink *sink, struct failure *failure);

/* For the types that are written by files of their own. */
struct writer;
void rdb_put_u64(struct writer *writer, uint64_t number);
void rdb_put_length(struct writer *writer, uint64_t length);
void rdb_put_text(struct writer *writer, struct bytes text);
