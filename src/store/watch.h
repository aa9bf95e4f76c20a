/* Keys whose changes someone needs to know of. Command thread only.
 *
 * A watched key has a version, which goes up with each change, for as long as anyone watches it. Watches
 * belong to a database's number, and so stay where they are in a swap. */
#pragma once

#include "store/store.h"

/* Each call needs a watch_stop. Returns the version. */
uint64_t watch_start(struct store *store, unsigned database, struct bytes name);
void watch_stop(struct store *store, unsigned database, struct bytes name);

/* Of a watched key. Reaching its deadline counts as a change. */
uint64_t watch_version(struct store *store, unsigned database, struct bytes name);

/* Turns the store's `notes` on or off. They count as a watch, so that they cost nothing while off. */
void watch_note_changes(struct store *store, bool wanted);

/* Those who wait for a key to hold a value. When the key changes, its line joins the store's `stirred_lines`.
 */
struct waiting_line {
    struct chain waiters[TYPE_STREAM + 1]; /* by the type that they want; the links are the caller's */
    struct link in_stirred;
    size_t holders, group_readers;
    unsigned database;
    const struct entry *watched;
};

/* A key has one line, which lasts until each hold has been released. */
struct waiting_line *watch_hold_line(struct store *store, unsigned database, struct bytes name);
void watch_release_line(struct store *store, struct waiting_line *line);

static inline struct bytes waiting_line_key(const struct waiting_line *line)
{
    return entry_key(line->watched);
}

/* The rest is private to the store. */
void watch_touch(struct store *store, struct key *key);

/* Stirs the key's line, but leaves its version. */
void watch_stir(struct store *store, struct key *key);

/* For keys that are about to go, or that have just arrived. One that arrives expired is no change. */
void watch_touch_existing(struct store *store, unsigned database, bool arrived);
