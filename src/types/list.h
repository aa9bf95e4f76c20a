/* The list type, as an entry's value. Command thread only.
 *
 * A small list is one pack, in its entry. A larger one is a tree of packs. Functions that take a
 * `struct entry **` may move the entry. Indexes must be in range, and a member that is added must not lie in
 * the list. */
#pragma once

#include "types/list_pack.h"

/* Stored in files. */
enum list_end {
    LIST_LEFT,
    LIST_RIGHT,
};

/* Empty, at revision 0. */
struct entry *list_create(struct bytes key);

uint64_t list_length(const struct entry *list);

/* A number that the list keeps for its user, modulo LIST_REVISIONS. */
#define LIST_REVISIONS ((uint64_t)1 << 56)
uint64_t list_revision(const struct entry *list);
void list_set_revision(struct entry **list, uint64_t revision);

/* The members last until the next change. */
void list_read(const struct entry *list, uint64_t first, size_t count, struct scalar members[]);

/* The pack that holds a member. Turns `index` into the member's place in it. */
const struct entry *list_pack_at(const struct entry *list, uint64_t *index);

/* Puts a member before the one at `index`, or after the last. */
void list_insert(struct entry **list, uint64_t index, struct bytes member);
void list_push(struct entry **list, enum list_end end, struct bytes member);

/* Adds the members of a new piece on the right, and takes it over. */
void list_append_piece(struct entry **list, struct entry *piece);

/* Takes time in proportion to the members that no other list shares. The list may be left empty. */
void list_remove(struct entry **list, uint64_t first, uint64_t count);

/* A copy that is made in constant time, since the two share all that neither changes. It has the same name,
 * deadline and revision. */
struct entry *list_share(const struct entry *list);

/* A search for the members that equal one, from one end. */
struct list_search {
    struct bytes text;
    enum list_end from;
    uint64_t limit; /* of members to look at */

    /* Zero at the start. Members are counted from that end, as they were then. */
    uint64_t examined, removed;
    uint64_t matches, matches_start; /* those not yet returned, as bits */
};

/* The index of the next match. False if there is none. */
bool list_search_next(const struct entry *list, struct list_search *search, uint64_t *index);

/* Removes the next match. False if there is none. */
bool list_search_remove(struct entry **list, struct list_search *search);
