#include "commands/table_index.h"

#include "store/indexing.h"
#include "store/tables.h"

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
    unsigned column = family_column(table, call->args[4]);
    if (column == FAMILY_NO_COLUMN)
        return reply_error(call->reply, "ERR the table has no column '%.*s'; %s", SHOWN(call->args[4]),
                           table->type == TYPE_HASH ? "TABLE CREATE adds one"
                                                    : "a string's is called 'value'");

    struct database *database = call->store->databases[client->database];
    if (!adds) {
        if (!roster_index(table->roster, column))
            return reply_error(call->reply, "ERR the column '%.*s' has no index", SHOWN(call->args[4]));
        indexing_drop(call->store, database, table, column);
        return reply_ok(call->reply);
    }
    if (!has_acted)
        indexing_add(call->store, database, table, column);
    const struct column_index *index = roster_index(table->roster, column);
    if (!index)
        return reply_error(call->reply, "ERR the index was dropped before it was built");
    store_observe_all(call->store);
    client->wait_token = !index->built.done && call->may_wait;
    return client->wait_token ? STATUS_NOT_YET : reply_ok(call->reply);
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
