/* Which keys have changed, whatever their databases, for those who cache them elsewhere. Command thread only.
 *
 * The store adds to the notes while they are `wanted`, and their reader clears them. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "base/varint.h"

struct change_notes {
    bool wanted;
    bool all_changed;
    struct buffer keys;
};

struct change_note {
    struct bytes name;
    bool is_asked_for; /* by the running command, rather than an expiry, an eviction or a replay */
};

static inline void change_notes_add(struct change_notes *notes, struct change_note note)
{
    buffer_append_byte(&notes->keys, note.is_asked_for);
    buffer_commit(&notes->keys,
                  prefixed_write(buffer_reserve(&notes->keys, prefixed_size(note.name)), note.name));
}

/* Moves the offset on to the next. */
static inline struct change_note change_note_at(const struct change_notes *notes, size_t *offset)
{
    const char *start = notes->keys.data + *offset, *at = start + 1;
    struct change_note note = {prefixed_read(&at), *start};
    *offset += (size_t)(at - start);
    return note;
}

static inline void change_notes_clear(struct change_notes *notes)
{
    notes->all_changed = false;
    notes->keys.length = 0;
    if (!notes->wanted || notes->keys.capacity > MIB)
        buffer_free(&notes->keys);
}
