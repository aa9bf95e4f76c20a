#include "base/mailbox.h"

#include "base/memory.h"

#include <sys/eventfd.h>

struct parcel {
    struct parcel *next; /* the one before it while posted, and the one after it once taken */
    struct buffer letters;
};

/* What `newest` holds in place of NULL while the reader sleeps. */
static struct parcel *asleep(struct mailbox *mailbox)
{
    return (struct parcel *)mailbox;
}

void mailbox_post(struct mailbox *mailbox, struct buffer *letters)
{
    if (letters->length == 0)
        return;
    struct parcel *parcel = memory_allocate(sizeof *parcel), *newest = mailbox->newest;
    parcel->letters = *letters;
    *letters = (struct buffer){0};
    do
        parcel->next = newest == asleep(mailbox) ? NULL : newest;
    while (!atomic_compare_exchange_weak(&mailbox->newest, &newest, parcel));
    if (newest == asleep(mailbox))
        eventfd_write(mailbox->wake_fd, 1);
}

/* Returns whether there is a letter to read. */
static bool refill(struct mailbox *mailbox)
{
    struct parcel *oldest = mailbox->oldest;
    if (oldest && mailbox->offset < oldest->letters.length)
        return true;
    if (oldest) {
        mailbox->oldest = oldest->next;
        buffer_free(&oldest->letters);
        memory_free(oldest);
    }
    struct parcel *posted =
        !mailbox->oldest && mailbox->newest ? atomic_exchange(&mailbox->newest, NULL) : NULL;
    while (posted && posted != asleep(mailbox)) {
        struct parcel *parcel = posted;
        posted = parcel->next;
        parcel->next = mailbox->oldest;
        mailbox->oldest = parcel;
    }
    mailbox->offset = 0;
    if (!mailbox->oldest)
        return false;
    /* It lies in another core's cache. */
    cache_fetch_range(mailbox->oldest->letters.data, MIN(mailbox->oldest->letters.length, 4 * KIB));
    return true;
}

const void *mailbox_read(struct mailbox *mailbox)
{
    if (!refill(mailbox))
        return NULL;
    const char *letter = mailbox->oldest->letters.data + mailbox->offset;
    size_t whole_size;
    memcpy(&whole_size, letter, sizeof whole_size);
    mailbox->offset += whole_size;
    return letter + sizeof whole_size;
}

bool mailbox_may_sleep(struct mailbox *mailbox)
{
    return !refill(mailbox) &&
           atomic_compare_exchange_strong(&mailbox->newest, &(struct parcel *){NULL}, asleep(mailbox));
}
