/* Writes a stream as Redis saves one. Command thread only. */
#pragma once

#include "rdb/writer.h"
#include "types/stream.h"

/* Whether the stream says when a consumer was last active, other than by when it was seen. */
bool rdb_stream_has_active_times(const struct stream *stream);

/* As RDB_STREAM_3 if `with_active_times`, else as RDB_STREAM_2. */
void rdb_put_stream(struct writer *writer, const struct stream *stream, bool with_active_times);
