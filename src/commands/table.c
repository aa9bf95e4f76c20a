#include "commands/call.h"
#include "commands/families.h"
#include "commands/inquiry.h"
#include "commands/table_index.h"
#include "store/tables.h"
#include "table/shelf.h"
#include "types/value.h"

enum {
    /* About the least that one takes. */
    ORDINARY_KEY_BYTES = 48
};

/* NULL for a dropped table too. */
static struct table *find_table(const struct call *call)
{
    struct table *table = tables_find(call->store, call->client->database, call->args[2]);
    return table && !table->dropped ? table : NULL;
}

static const struct database *database_of(const struct call *call)
{
    return call->store->databases[call->client->database];
}

/* The reply waits for the keys to move, where it can, so that TABLE INFO then shows the result. */
static enum status reply_when(struct call *call, bool finished)
{
    call->client->wait_token = !finished && call->may_wait;
    return call->client->wait_token ? STATUS_NOT_YET : reply_ok(call->reply);
}

static bool has_acted(const struct call *call)
{
    return call->client->resumed && call->client->wait_token;
}

static enum status table_create_command(struct call *call)
{
    bool is_text = call->count == 4 && call_is(call, 3, "text"), is_hash = call->count > 3 && !is_text;
    if (is_hash && !call_is(call, 3, "hash"))
        return STATUS_SYNTAX;
    for (size_t i = 4; i < MIN(call->count, 4 + TABLE_MAX_FIELDS); i++) {
        for (size_t j = 4; j < i; j++) {
            if (bytes_equal(call->args[i], call->args[j]))
                return reply_error(call->reply, "ERR the field '%.*s' is named twice", SHOWN(call->args[i]));
        }
    }
    if (!has_acted(call)) {
        call->client->wait_token = false;
        struct table_request request = {call->args[2],
                                        is_hash ? TYPE_HASH : TYPE_STRING,
                                        true,
                                        call->args + 3 + is_hash,
                                        is_hash ? call->count - 4 : 0,
                                        is_text};
        TRY(tables_create(call->store, call->client->database, &request));
    }
    /* A snapshot holds the moving up, for what may be an hour. */
    return reply_when(call, !database_of(call)->adoption.forced || call->store->pins > 0);
}

static enum status table_drop(struct call *call)
{
    if (!has_acted(call)) {
        struct table *table = find_table(call);
        if (!table)
            return STATUS_NO_TABLE;
        if ((int64_t)table_bytes_as_keys(table) > capacity_room_bytes(&call->store->capacity) &&
            table->rows > 0)
            return reply_error(call->reply, "OOM the rows would not fit within 'maxmemory' as ordinary keys");
        if ((int64_t)table_cold_rows(table) >
            MAX(capacity_room_bytes(&call->store->capacity), 0) / ORDINARY_KEY_BYTES)
            return reply_error(call->reply,
                               "OOM the table's cold rows would not fit in 'maxmemory' as ordinary keys");
        tables_drop(call->store, call->client->database, table);
    }
    return reply_when(call, !database_of(call)->draining);
}

static enum status table_list(struct call *call)
{
    const struct catalog *catalog = &database_of(call)->catalog;
    store_observe_all(call->store);
    size_t start = reply_length(call->reply), count = 0;
    for (size_t i = 0; i < catalog->tables.count; i++) {
        if (!catalog->tables.items[i]->dropped) {
            reply_bulk(call->reply, catalog->tables.items[i]->text);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static enum status table_info(struct call *call)
{
    const struct table *table = find_table(call);
    store_observe_all(call->store);
    if (!table)
        return STATUS_NO_TABLE;
    struct reply *reply = call->reply;
    const struct lexicon *lexicon = table->sheet->lexicon;
    reply_map(reply, lexicon ? 10 : 9);
    reply_text(reply, "pattern");
    reply_bulk(reply, table->text);
    reply_text(reply, "type");
    reply_text(reply, lexicon ? "text" : value_type_name(table->type));
    reply_named_integer(reply, "declared", table->declared);
    reply_text(reply, "fields");
    reply_array(reply, table->fields.count);
    for (unsigned column = 1; column <= table->fields.count; column++)
        reply_bulk(reply, table_field_name(table, column));
    if (lexicon)
        reply_named_integer(reply, "dictionaries", (int64_t)lexicon->dictionaries.count);
    reply_text(reply, "indexes");
    reply_indexes(reply, table);
    reply_named_integer(reply, "rows", (int64_t)table->rows);
    reply_named_integer(reply, "expiring_rows", (int64_t)table->deadlines);
    reply_named_integer(reply, "bytes", (int64_t)table_bytes(table));
    return reply_named_integer(reply, "cold_rows", (int64_t)table_cold_rows(table));
}

static const struct command SUBCOMMANDS[] = {
    {"create", table_create_command, -3, COMMAND_WRITE, NO_KEYS, "pattern [TEXT | HASH [field ...]]",
     "Packs the keys that fit the pattern, in which * stands for the id."},
    {"drop", table_drop, 3, COMMAND_WRITE | COMMAND_DANGEROUS, NO_KEYS, "pattern",
     "Turns a table's rows into ordinary keys. Nothing is lost."},
    {"index", table_index, 5, COMMAND_WRITE, NO_KEYS, "pattern ADD|DROP column",
     "Adds or drops an index, which queries use by themselves."},
    {"top", inquiry_top, 5, COMMAND_READS, NO_KEYS, "pattern column count",
     "Lists the keys with the highest values in a column, each followed by its value."},
    {"query", inquiry_query, -3, COMMAND_READS, NO_KEYS, INQUIRY_USAGE,
     "Filters, sorts and pages the keys that fit a pattern, or adds them up."},
    {"list", table_list, 2, COMMAND_READS, NO_KEYS, "", "Lists the patterns of this database's tables."},
    {"info", table_info, 3, COMMAND_READS, NO_KEYS, "pattern",
     "Tells a table's type, fields, rows and bytes."},
    {0},
};

static const struct command COMMANDS[] = {
    {"table", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages packed tables.", SUBCOMMANDS},
    {0},
};

const struct command_family table_commands = {"generic", "keyspace", COMMANDS};
