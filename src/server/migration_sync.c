/* Agreeing with a Redis on where to go on from, and taking its RDB file. */
#include "server/server.h"
#include "store/indexing.h"
#include "store/tables.h"

#include <inttypes.h>

/* Takes `prefix` off the text, if it starts with that. */
static bool take_prefix(struct bytes *text, struct bytes prefix)
{
    if (!bytes_equal(bytes_head(*text, prefix.length), prefix))
        return false;
    *text = bytes_slice(*text, prefix.length, text->length);
    return true;
}

static bool take_id(struct bytes *text, struct source_mark *mark)
{
    if (!take_prefix(text, BYTES(" ")) || text->length < SOURCE_ID_SIZE)
        return false;
    bytes_copy(mark->id, bytes_head(*text, SOURCE_ID_SIZE));
    *text = bytes_slice(*text, SOURCE_ID_SIZE, text->length);
    return source_is_set(mark);
}

void migration_begin(struct server *server)
{
    struct migration *migration = &server->follower.migration;
    migration->active = true;
    migration->mark = source_of(server->instance.store);
    migration->guards = replication_offer(server).has_keys && !server->follower.known.ordered;
    if (migration->guards && !source_is_set(&migration->mark)) {
        follower_lose(server,
                      "it is a Redis, and the data here is not a copy of its own, so this replica keeps "
                      "that. To give it up, send REPLICAOF again");
        return;
    }
    migration->greeting = MIGRATION_TELLS_CAPABILITIES;
    follower_send(
        server,
        (struct bytes[]){BYTES("REPLCONF"), BYTES("capa"), BYTES("eof"), BYTES("capa"), BYTES("psync2")}, 5);
}

static void ask_to_sync(struct server *server)
{
    const struct source_mark *mark = &server->follower.migration.mark;
    char room[INTEGER_TEXT_SIZE];
    bool resumes = source_is_set(mark);
    struct bytes arguments[] = {BYTES("PSYNC"),
                                resumes ? (struct bytes){mark->id, SOURCE_ID_SIZE} : BYTES("?"),
                                i64_to_bytes(room, resumes ? mark->offset + 1 : -1)};
    follower_send(server, arguments, COUNT_OF(arguments));
}

/* To ask again would have the source fork each time, so a refusal halts. */
static bool take_answer(struct server *server, struct bytes line)
{
    struct migration *migration = &server->follower.migration;
    struct source_mark offered = migration->mark;
    if (take_prefix(&line, BYTES("+CONTINUE"))) {
        if (!source_is_set(&offered) || (line.length > 0 && !take_id(&line, &offered)))
            return false;
        follower_begin_stream(server);
        /* After a failover there, the id is new. */
        migration->mark = offered;
        return true;
    }
    if (!take_prefix(&line, BYTES("+FULLRESYNC")) || !take_id(&line, &offered) ||
        !take_prefix(&line, BYTES(" ")) || !bytes_to_i64(line, &offered.offset) || offered.offset < 0)
        return false;
    if (migration->guards && memcmp(offered.id, migration->mark.id, SOURCE_ID_SIZE) != 0) {
        follower_halt(server, "it has another replication id",
                      &(struct failure){"this replica keeps its data unless it is told otherwise"});
        return true;
    }
    notice(NOTICE_NORMAL, "The primary is a Redis. Waiting for its RDB file");
    failure_set(&server->follower.trouble, "it is saving its RDB file");
    migration->mark = offered;
    migration->greeting = MIGRATION_AWAITS_FILE;
    return true;
}

/* As through a flush, the tables that users have declared stay, with their indexes. */
static void carry_over_tables(const struct store *store, struct record_writer *records)
{
    for (unsigned i = 0; i < store->database_count; i++) {
        const struct catalog *catalog = &store->databases[i]->catalog;
        for (size_t j = 0; j < catalog->tables.count; j++) {
            const struct table *table = catalog->tables.items[j];
            if (table->declared && !table->dropped) {
                tables_describe(records, i, table);
                indexing_describe(records, i, table);
            }
        }
    }
    record_end_group(records);
}

static bool take_file_heading(struct server *server, struct bytes line)
{
    struct follower *follower = &server->follower;
    struct transfer_job transfer = {.is_marked = take_prefix(&line, BYTES("$EOF:"))};
    if (transfer.is_marked ? line.length != RDB_MARK_SIZE
                           : !take_prefix(&line, BYTES("$")) || !digits_to_u64(line, &transfer.size))
        return false;
    bytes_copy(transfer.mark, bytes_head(line, RDB_MARK_SIZE));
    transfer.staging = staging_create(server->keeper.folder, &server->instance.settings, true);
    transfer.staging->source = follower->migration.mark;
    carry_over_tables(server->instance.store, &transfer.staging->translation.records);

    follower->job.transfer = transfer;
    follower->decision = (struct decision){COURSE_COPY};
    follower->trouble.message[0] = '\0';
    follower->copied_bytes = 0;
    follower->copy_bytes = transfer.size;
    follower->phase = FOLLOWER_COPIES;
    return true;
}

void migration_take_line(struct server *server, struct bytes line)
{
    struct migration *migration = &server->follower.migration;
    /* These are signs of life while it saves. */
    while (take_prefix(&line, BYTES("\n")))
        ;
    /* A server that lacks what is told answers with an error, which does no harm. */
    if (migration->greeting == MIGRATION_TELLS_CAPABILITIES) {
        /* Valkey would not send its newest format otherwise, and would hang up on a key that needs it. */
        follower_send(server, (struct bytes[]){BYTES("REPLCONF"), BYTES("version"), BYTES("9.0.0")}, 3);
        migration->greeting = MIGRATION_TELLS_VERSION;
    } else if (migration->greeting == MIGRATION_TELLS_VERSION) {
        ask_to_sync(server);
        migration->greeting = MIGRATION_ASKS;
    } else if (!(migration->greeting == MIGRATION_ASKS ? take_answer : take_file_heading)(server, line)) {
        take_prefix(&line, BYTES("-"));
        follower_lose(server, "it answers PSYNC with: %.*s", BYTES_ARGS(bytes_head(line, 256)));
    }
}

/* Nothing follows the mark until it is acknowledged. What may be its start is held back. */
static void feed(struct transfer_job *transfer, struct wire_reader *wire)
{
    struct rdb_reader *reader = &transfer->staging->translation.reader;
    struct bytes unread = wire_unread(wire), part = bytes_head(unread, transfer->size - reader->received);
    bool is_last = reader->received + part.length == transfer->size;
    if (transfer->is_marked) {
        part = bytes_head(unread, unread.length - MIN(unread.length, RDB_MARK_SIZE));
        is_last = bytes_equal(bytes_slice(unread, part.length, unread.length),
                              (struct bytes){transfer->mark, RDB_MARK_SIZE});
    }
    rdb_reader_feed(reader, part, is_last);
    wire->taken += transfer->is_marked && is_last ? unread.length : part.length;
}

bool migration_receive(struct follower_job *job)
{
    struct transfer_job *transfer = &job->transfer;
    /* The stage is no longer that of a copy from Suanpan. */
    copy_close(&job->copy);
    feed(transfer, &job->wire);
    enum translation_outcome outcome;
    while ((outcome = staging_run(transfer->staging)) == TRANSLATION_HAS_BATCH)
        ;
    transfer->whole = outcome == TRANSLATION_DONE;
    return outcome != TRANSLATION_REFUSED;
}

void migration_collect(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct follower *follower = &server->follower;
    const struct staging *staging = follower->job.transfer.staging;
    const struct translation *translation = &staging->translation;
    follower->copied_bytes = translation->reader.received;
    follower->copy_bytes = follower->job.transfer.size;
    if (!follower->job.succeeded) {
        follower_halt(server, "its RDB file cannot be loaded", &translation->reader.failure);
    } else if (follower->job.transfer.whole && translation->keys == 0 && follower->migration.guards) {
        follower_halt(server, "it is empty",
                      &(struct failure){"this replica keeps its data unless it is told otherwise"});
    } else if (follower->job.transfer.whole) {
        notice(NOTICE_NORMAL, "The primary's RDB file is sound. Loading its %" PRIu64 " keys",
               translation->keys);
        follower_load_stage(outer, staging->log_end);
        /* It will load far faster than that log. */
        server->keeper.scheduled = true;
    }
}
