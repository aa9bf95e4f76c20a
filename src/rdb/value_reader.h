/* Decodes a value's members, in each layout that Redis has had. A part of rdb/reader.h.
 *
 * Each of these returns false if it is starved or refused, and sets `event` if it has one. */
#pragma once

#include "rdb/reader.h"

/* After the value's key, if it has one. */
MUST_USE bool rdb_value_begin(struct rdb_reader *reader, unsigned code, enum rdb_event *event);

/* Takes a member, opens a blob of members, or ends the value. The reader's blob is done. */
MUST_USE bool rdb_value_step(struct rdb_reader *reader, enum rdb_event *event);

/* Takes a member from the reader's blob, which is not done. That needs no input. */
MUST_USE bool rdb_value_take_from_blob(struct rdb_reader *reader);
