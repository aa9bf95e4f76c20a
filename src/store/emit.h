/* Writes a whole value as records, for the log or for a snapshot. Command thread only. */
#pragma once

#include "base/cursor.h"
#include "log/record.h"
#include "types/entry.h"

/* Writes the next part: all of a small value, or a few kilobytes of a large one. The first part replaces
 * whatever the key held, and sets the deadline.
 *
 * The value may change between parts, even to another of the same type and encoding, provided that the log
 * has every change from before the first part on. A list may not: see emit_from_shared_list. */
void emit_value(struct record_writer *records, unsigned database, const struct entry *entry,
                struct cursor *cursor);

/* The same for a copy that list_share made of a list that goes on changing. Takes what was written off the
 * copy, so that it holds on to no more than it must. Returns whether any is left. */
bool emit_from_shared_list(struct record_writer *records, unsigned database, struct entry **list, bool first);

/* Whether one part may not be all. */
bool emit_takes_parts(const struct entry *entry);
