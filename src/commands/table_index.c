#include "commands/table_index.h"

#include "store/eviction.h"
#include "store/indexing.h"
#include "store/tables.h"

#include <inttypes.h>

enum {
    /* Few indexes take more. */
    ENTRY_BYTES = 8
};

/* Rows can make way by spilling, but an index cannot. */
static enum status check_room(const struct call *call, const struct table *table)
{
    const struct capacity *capacity = &call->store->capacity;
    int64_t bytes = (int64_t)table->rows * ENTRY_BYTES;
    if (bytes > MAX(capacity_room_bytes(capacity), capacity->settings->maxmemory / 2))
        return reply_error(call->reply,
                           "OOM this index may take %" PRId64
                           " bytes, more than is free, and over half of maxmemory",
                           bytes);
    return STATUS_OK;
}

static enum status add_index(struct call *call, struct table *table, unsigned column, bool has_acted)
{
    struct store *store = call->store;
    if (!has_acted && !roster_index(table->roster, column)) {
        TRY(check_room(call, table));
        indexing_add(store, store->databases[call->client->database], table, column);
    }
    const struct column_index *index = roster_index(table->roster, column);
    if (!index)
        return reply_error(call->reply, "ERR the index was dropped before it was built");
    store_observe_all(store);
    if (index->built.done || !call->may_wait)
        return reply_ok(call->reply);
    if (index->stalled)
        return STATUS_COLD_FAILED;
    if (has_acted && capacity_is_exceeded(&store->capacity) &&
        eviction_make_room(store) == STATUS_OUT_OF_MEMORY)
        return reply_error(call->reply,
                           "OOM the index is added, but is not built until there is room under maxmemory");
    call->client->wait_token = true;
    return STATUS_NOT_YET;
}

enum status table_index(struct call *call)
{
    struct client *client = call->client;
    bool adds = call_is(call, 3, "add"), has_acted = client->resumed && client->wait_token;
    client->wait_token = false;
    if (!adds && !call_is(call, 3, "drop"))
        return reply_error(call->reply, "ERR syntax error: ADD or DROP was expected, not '%.*s'",
                           SHOWN(call->args[3]));
    struct table *table = tables_find(call->store, client->database, call->args[2]);
    if (!table || table->dropped)
        return reply_error(call->reply, "ERR no table has the pattern '%.*s'; TABLE CREATE makes one",
                           SHOWN(call->args[2]));
    if (table->sheet->lexicon)
        return reply_error(call->reply, "ERR a text table cannot have an index");
    unsigned column = family_column(table, call->args[4]);
    if (column == FAMILY_NO_COLUMN)
        return reply_error(call->reply, "ERR the table has no column '%.*s'; %s", SHOWN(call->args[4]),
                           table->type == TYPE_HASH ? "TABLE CREATE adds one"
                                                    : "a string's is called 'value'");
    if (adds)
        return add_index(call, table, column, has_acted);

    if (!roster_index(table->roster, column))
        return reply_error(call->reply, "ERR the column '%.*s' has no index", SHOWN(call->args[4]));
    indexing_drop(call->store, call->store->databases[client->database], table, column);
    return reply_ok(call->reply);
}

void reply_indexes(struct reply *reply, const struct table *table)
{
    size_t count = bits_count(table->indexed_columns);
    reply_map(reply, count);
    for (size_t i = 0; i < count; i++) {
        struct column_index *index = &table->roster->indexes.items[i];
        index_settle(&index->index);
        reply_bulk(reply, family_column_name(table, index->column));
        reply_map(reply, 3);
        reply_named_integer(reply, "ready", index->built.done);
        reply_named_integer(reply, "rows", (int64_t)index->index.entries);
        reply_named_integer(reply, "bytes", (int64_t)index_bytes(&index->index));
    }
}
