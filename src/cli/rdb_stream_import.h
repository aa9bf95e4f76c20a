/* Sends the members of a stream in an RDB file as plain commands. */
#pragma once

#include "cli/destination.h"
#include "rdb/reader.h"

/* The member that the reader has just given. */
void rdb_stream_send(struct destination *destination, const struct rdb_reader *reader);
