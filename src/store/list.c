/* Changes to lists cannot be replayed twice, nor over a later copy. These rules make up for that:
 *  1. Each record of a change names the revision that the list had, and the change adds one to it.
 *  2. A copy of a list is of one revision, which it notes.
 *  3. Replay skips a change unless the list is at its revision. So it skips what the copy holds already.
 *  4. A change to an earlier list of the same name may match by chance. It is then made if it is in range,
 * and does no harm: the log goes on to remove that list, and has all of the later one's history. */
#include "store/list.h"

#include "store/change.h"
#include "store/collection.h"
#include "types/value.h"

enum {
    /* A longer run of members is freed in the background. */
    FREED_AT_ONCE_MEMBERS = 4096,
    PART_BYTES = 8 * 1024,
};

enum status store_read_list(struct store *store, struct key *key)
{
    return status_allow_missing(store_expect(store_read(store, key), TYPE_LIST));
}

enum status store_find_list(struct store *store, struct key *key)
{
    return change_expect(store, key, TYPE_LIST);
}

uint64_t store_list_length(const struct key *key)
{
    return key->type == TYPE_NONE ? 0 : list_length(key_entry(key));
}

void store_list_read(const struct key *key, uint64_t first, size_t count, struct scalar members[])
{
    if (count > 0)
        list_read(key_entry(key), first, count, members);
}

bool store_list_search(const struct key *key, struct list_search *search, uint64_t *index)
{
    return key->type != TYPE_NONE && list_search_next(key_entry(key), search, index);
}

static ALWAYS_INLINE struct entry *create_if_missing(struct store *store, struct key *key)
{
    if (key->type == TYPE_NONE) {
        change_queue_event(store, key, EVENT_NEW);
        change_insert(key, list_create(key->name));
    }
    return key_entry(key);
}

/* Ends a change that was made to `list`. The record's first number is filled in here. */
static ALWAYS_INLINE void commit(struct store *store, struct key *key, struct entry *list,
                                 struct record_head *head, const struct bytes items[], size_t count,
                                 enum event event)
{
    uint64_t revision = list_revision(list);
    list_set_revision(&list, revision + 1);
    change_moved(key, list);
    head->numbers[0] = (int64_t)revision;
    change_log(store, head, items, count);
    change_announce(store, key, event);
    if (UNLIKELY(list_length(list) == 0)) {
        /* Redis counts the key's end as part of this change. */
        uint64_t changes = store->changes;
        change_delete_if_empty(store, key, 0);
        store->changes = changes;
    }
}

void store_list_push(struct store *store, struct key *key, enum list_end end, const struct bytes members[],
                     size_t count)
{
    struct entry *list = create_if_missing(store, key);
    for (size_t i = 0; i < count; i++)
        list_push(&list, end, members[i]);
    commit(store, key, list, RECORD_OF(key, LIST_PUSH, 0, end), members, count,
           end == LIST_LEFT ? EVENT_LPUSH : EVENT_RPUSH);
}

static struct entry *keep_range(struct store *store, struct entry *list, uint64_t first, uint64_t count)
{
    uint64_t length = list_length(list);
    /* This leaves a dead copy as the last owner of what is removed. */
    if (length - count > FREED_AT_ONCE_MEMBERS)
        VECTOR_PUSH(&store->dead_values, list_share(list));
    list_remove(&list, first + count, length - first - count);
    list_remove(&list, 0, first);
    return list;
}

void store_list_pop(struct store *store, struct key *key, enum list_end end, uint64_t count)
{
    struct entry *list =
        keep_range(store, key_entry(key), end == LIST_LEFT ? count : 0, store_list_length(key) - count);
    commit(store, key, list, RECORD_OF(key, LIST_POP, 0, end, (int64_t)count), NULL, 0,
           end == LIST_LEFT ? EVENT_LPOP : EVENT_RPOP);
}

/* Pushes before it pops, so that a list that is turned never runs empty. */
void store_list_move(struct store *store, struct key *source, enum list_end from, struct key *destination,
                     enum list_end to, struct bytes member)
{
    uint64_t changes = store->changes;
    store_list_push(store, destination, to, &member, 1);
    key_find(store, source);
    store_list_pop(store, source, from, 1);
    store->changes = changes + 1;
}

void store_list_trim(struct store *store, struct key *key, uint64_t first_kept, uint64_t kept)
{
    commit(store, key, keep_range(store, key_entry(key), first_kept, kept),
           RECORD_OF(key, LIST_TRIM, 0, (int64_t)first_kept, (int64_t)kept), NULL, 0, EVENT_LTRIM);
}

void store_list_insert(struct store *store, struct key *key, uint64_t index, struct bytes member)
{
    struct entry *list = key_entry(key);
    list_insert(&list, index, member);
    commit(store, key, list, RECORD_OF(key, LIST_INSERT, 0, (int64_t)index), &member, 1, EVENT_LINSERT);
}

void store_list_set(struct store *store, struct key *key, uint64_t index, struct bytes member)
{
    struct entry *list = key_entry(key);
    list_remove(&list, index, 1);
    list_insert(&list, index, member);
    commit(store, key, list, RECORD_OF(key, LIST_SET, 0, (int64_t)index), &member, 1, EVENT_LSET);
}

uint64_t store_list_remove(struct store *store, struct key *key, enum list_end from, uint64_t most,
                           struct bytes member)
{
    if (key->type == TYPE_NONE)
        return 0;
    struct entry *list = key_entry(key);
    struct list_search search = {member, from, UINT64_MAX};
    while (search.removed < most && list_search_remove(&list, &search))
        ;
    if (search.removed > 0)
        commit(store, key, list, RECORD_OF(key, LIST_REMOVE, 0, from, (int64_t)search.removed), &member, 1,
               EVENT_LREM);
    return search.removed;
}

void store_list_replace(struct store *store, struct key *key, struct entry *list, enum event event)
{
    if (list_length(list) > 0) {
        change_replace(store, key, list, event);
        return;
    }
    value_free_some(list);
    store_delete(store, key);
}

static void add_members(struct record_writer *records, const struct entry *pack)
{
    struct scalar members[PACK_MAX_MEMBERS];
    pack_read(pack, 0, pack_count(pack), members);
    for (size_t i = 0; i < pack_count(pack); i++)
        record_add(records, (struct bytes){members[i].data, members[i].length});
}

/* A part is a run of whole packs of one kind. The cursor counts members. */
static void emit(struct record_writer *records, struct record_head *head, const struct entry *list,
                 struct cursor *cursor)
{
    bool integers = pack_holds_integers(list_pack_at(list, &(uint64_t){cursor->position}));
    head->kind = integers && list_length(list) > 0 ? RECORD_LIST_COPY_PACKS : RECORD_LIST_COPY_TEXT;
    head->numbers[0] = (int64_t)list_revision(list);
    record_begin(records, head);
    size_t end = records->output.length + PART_BYTES;
    while (cursor->position < list_length(list) && records->output.length < end) {
        const struct entry *pack = list_pack_at(list, &(uint64_t){cursor->position});
        if (pack_holds_integers(pack) != integers)
            break;
        if (integers)
            record_add(records, pack_body(pack));
        else
            add_members(records, pack);
        cursor->position += pack_count(pack);
    }
    record_finish(records);
    cursor->done = cursor->position == list_length(list);
}

static bool apply_copy(struct store *store, struct key *key, const struct record_head *head,
                       const struct bytes items[], size_t count)
{
    struct entry *list = create_if_missing(store, key);
    size_t done = 0;
    for (; done < count; done++) {
        struct entry *piece;
        if (head->kind == RECORD_LIST_COPY_TEXT)
            list_push(&list, LIST_RIGHT, items[done]);
        else if ((piece = pack_load_integers(items[done])))
            list_append_piece(&list, piece);
        else
            break;
    }
    list_set_revision(&list, (uint64_t)head->numbers[0]);
    change_moved(key, list);
    change_announce(store, key, EVENT_NONE);
    return done == count;
}

static void apply_change(struct store *store, struct key *key, const struct record_head *head,
                         const struct bytes items[], size_t count)
{
    uint64_t index = (uint64_t)head->numbers[1], members = (uint64_t)head->numbers[2];
    uint64_t length = store_list_length(key);
    enum list_end end = head->numbers[1] == LIST_LEFT ? LIST_LEFT : LIST_RIGHT;
    if (head->kind == RECORD_LIST_PUSH)
        store_list_push(store, key, end, items, count);
    else if (length == 0)
        return;
    else if (head->kind == RECORD_LIST_POP && members <= length)
        store_list_pop(store, key, end, members);
    else if (head->kind == RECORD_LIST_TRIM && index + members <= length)
        store_list_trim(store, key, index, members);
    else if (head->kind == RECORD_LIST_INSERT && index <= length)
        store_list_insert(store, key, index, items[0]);
    else if (head->kind == RECORD_LIST_SET && index < length)
        store_list_set(store, key, index, items[0]);
    else if (head->kind == RECORD_LIST_REMOVE)
        store_list_remove(store, key, end, members, items[0]);
}

static bool numbers_are_valid(const struct record_head *head)
{
    bool has_end =
        head->kind == RECORD_LIST_PUSH || head->kind == RECORD_LIST_POP || head->kind == RECORD_LIST_REMOVE;
    return (uint64_t)head->numbers[0] < LIST_REVISIONS && head->numbers[1] >= 0 && head->numbers[2] >= 0 &&
           (!has_end || head->numbers[1] <= LIST_RIGHT);
}

static bool apply(struct store *store, struct key *key, const struct record_head *head,
                  const struct bytes items[], size_t count)
{
    if (!numbers_are_valid(head) || store_find_list(store, key) != STATUS_OK)
        return false;
    if (head->kind == RECORD_LIST_COPY_TEXT || head->kind == RECORD_LIST_COPY_PACKS)
        return apply_copy(store, key, head, items, count);
    if ((uint64_t)head->numbers[0] == (key->type == TYPE_NONE ? 0 : list_revision(key_entry(key))))
        apply_change(store, key, head, items, count);
    return true;
}

const struct collection_methods list_records = {emit, apply};
