/* Writes a whole value as records, for the log or for a snapshot. Command thread only. */
#pragma once

#include "base/cursor.h"
#include "log/record.h"
#include "types/entry.h"

/* Writes the next part: all of a small value, or a few kilobytes of a large one. The first part replaces
 * whatever the key held, and sets the deadline.
 *
 * The value may change between parts, even to another of the same type and encoding, provided that the log
 * has every change from before the first part on. */
void emit_value(struct record_writer *records, unsigned database, const struct entry *entry,
                struct cursor *cursor);

/* Whether one part may not be all. */
bool emit_takes_parts(const struct entry *entry);
