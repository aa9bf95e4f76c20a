/* Letters from any threads to one, without a lock. A writer gathers its letters in a buffer and posts them
 * together, so that the threads share one word, once for each batch. Those of one writer arrive in order.
 * The users bound what is under way. */
#pragma once

#include "base/buffer.h"
#include "base/cache.h"

#include <stdatomic.h>

struct mailbox {
    int wake_fd; /* an eventfd, which the reader watches edge-triggered */
    _Atomic(struct parcel *) newest;
    char gap[CACHE_LINE_SIZE];

    /* The reader's alone. */
    struct parcel *oldest;
    size_t offset;
};

/* Room for a letter of this size, aligned to 8 bytes. It stays where it is until the next is added. */
static inline void *letters_add(struct buffer *letters, size_t size)
{
    size_t whole_size = sizeof whole_size + (size + 7) / 8 * 8;
    char *room = buffer_reserve(letters, letters->data ? whole_size : MAX(whole_size, 4 * KIB));
    memcpy(room, &whole_size, sizeof whole_size);
    letters->length += whole_size;
    return room + sizeof whole_size;
}

/* Takes the buffer, if it holds any letters, and wakes the reader if it sleeps. */
void mailbox_post(struct mailbox *mailbox, struct buffer *letters);

/* The next letter, which is valid until the next call of either of these; or NULL. */
const void *mailbox_read(struct mailbox *mailbox);

/* Whether there is nothing to read, in which case the next post will wake the reader. */
bool mailbox_may_sleep(struct mailbox *mailbox);
