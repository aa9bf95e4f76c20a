#include "store/source.h"

#include "store/store.h"

struct source_mark source_of(const struct store *store)
{
    return store->changes == store->changes_at_source ? store->source : (struct source_mark){0};
}

void source_set(struct store *store, const struct source_mark *mark)
{
    store->source = *mark;
    store->changes_at_source = store->changes;
    if (store->records)
        source_write(store->records, mark);
}

void source_forget(struct store *store)
{
    store->source.id[0] = '\0';
}

void source_write(struct record_writer *records, const struct source_mark *mark)
{
    if (source_is_set(mark))
        record_write(records, &(struct record_head){RECORD_SOURCE, mark->database, .numbers = {mark->offset}},
                     &(struct bytes){mark->id, SOURCE_ID_SIZE}, 1);
}

bool source_apply(struct store *store, const struct record_head *head, struct bytes id)
{
    struct source_mark mark = {.offset = head->numbers[0], .database = head->database};
    if (id.length != SOURCE_ID_SIZE || mark.offset < 0)
        return false;
    bytes_copy(mark.id, id);
    source_set(store, &mark);
    return true;
}
