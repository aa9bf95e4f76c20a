/* An intrusive, doubly linked list. A zeroed chain is empty, and a zeroed link is in no chain. */
#pragma once

#include "base/macros.h"

struct link {
    struct link *previous, *next;
};

struct chain {
    struct link *first, *last;
    size_t length;
};

/* The `type` whose `member` is `link`, or NULL if that is NULL. */
#define LINK_OWNER(link, type, member) ((type *)link_owner(link, offsetof(type, member)))

static inline void *link_owner(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* `link` is either in this chain or in none. */
static inline bool chain_holds(const struct chain *chain, const struct link *link)
{
    return link->previous || chain->first == link;
}

static inline void chain_append(struct chain *chain, struct link *link)
{
    *link = (struct link){.previous = chain->last};
    *(chain->last ? &chain->last->next : &chain->first) = link;
    chain->last = link;
    chain->length++;
}

static inline void chain_remove(struct chain *chain, struct link *link)
{
    *(link->previous ? &link->previous->next : &chain->first) = link->next;
    *(link->next ? &link->next->previous : &chain->last) = link->previous;
    *link = (struct link){0};
    chain->length--;
}

/* These two do nothing if the link is already in, or already out. */
static inline void chain_include(struct chain *chain, struct link *link)
{
    if (!chain_holds(chain, link))
        chain_append(chain, link);
}

static inline void chain_exclude(struct chain *chain, struct link *link)
{
    if (chain_holds(chain, link))
        chain_remove(chain, link);
}

static inline struct link *chain_pop(struct chain *chain)
{
    struct link *link = chain->first;
    if (link)
        chain_remove(chain, link);
    return link;
}
