/* suanpan export: scans for a pattern's keys, reads them, and writes them as one table. */
#include "cli/cell.h"
#include "cli/connection.h"
#include "cli/csv_table.h"
#include "cli/key_pattern.h"
#include "cli/output.h"
#include "cli/rdb_export.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    FLAG_CSV,
    FLAG_RDB,
    FLAG_DIR,
    FLAG_SWAP,
    FLAG_FROM,
    FLAG_TYPE,
    FLAG_TEXT_IDS,
};

struct export_job {
    struct key_pattern pattern;
    enum key_type type;
    bool only_this_type; /* if not, a key of another type is an error */
    bool text_ids;

    struct pipeline pipeline;
    struct csv_table *table;
    uint64_t keys_read;
    uint64_t keys_passed_over;
    struct shown first_passed_over;
};

static void on_value(void *context, struct bytes key, const redisReply *reply)
{
    struct export_job *job = context;
    if (reply->type == REDIS_REPLY_ERROR)
        fail("cannot read the key %s as a %s: %s%s", show(key).text, key_type_name(job->type), reply->str,
             strstr(reply->str, "WRONGTYPE") ? "; --type exports the keys of one type" : "");

    struct bytes id, column = BYTES("value");
    bool matches = key_pattern_match(&job->pattern, key, &id, &column);
    ASSERT(matches);

    /* A key that has gone since the scan gives nil or an empty array, and so no row. */
    if (reply->type == REDIS_REPLY_STRING)
        csv_table_put(job->table, column, reply_bytes(reply));
    for (size_t i = 0; i + 1 < reply->elements; i += 2)
        csv_table_put(job->table, reply_bytes(reply->element[i]), reply_bytes(reply->element[i + 1]));
    csv_table_end_row(job->table, id);
    job->keys_read++;
}

/* KEY_UNKNOWN if the key has gone. */
static enum key_type ask_type(redisContext *connection, struct bytes key)
{
    redisReply *reply = connection_call(connection, "TYPE %b", key.data, key.length);
    enum key_type type = KEY_HASH;
    while (type != KEY_UNKNOWN && strcmp(reply->str, key_type_name(type)) != 0)
        type++;
    if (type == KEY_UNKNOWN && strcmp(reply->str, "none") != 0)
        fail("the key %s holds a %s, which has no place in a table; --type exports the keys of one type",
             show(key).text, reply->str);
    freeReplyObject(reply);
    return type;
}

static void request_key(struct export_job *job, struct bytes key)
{
    struct bytes id, column;
    if (!key_pattern_match(&job->pattern, key, &id, &column) || !(job->text_ids || all_digits(id))) {
        if (job->keys_passed_over++ == 0)
            job->first_passed_over = show(key);
        return;
    }

    if (job->type == KEY_UNKNOWN)
        job->type = ask_type(job->pipeline.connection, key);
    if (job->type != KEY_UNKNOWN)
        pipeline_command(&job->pipeline, job->type == KEY_HASH ? BYTES("HGETALL") : BYTES("GET"), key, 0);
}

static void read_keys(struct export_job *job)
{
    struct buffer glob = {0}, cursor = {0};
    key_pattern_glob(&job->pattern, &glob);
    const char *type = job->only_this_type ? key_type_name(job->type) : NULL;

    progress_start("Reading", "key");
    do {
        redisReply *page = connection_scan(job->pipeline.connection, &cursor, buffer_bytes(&glob), type);
        const redisReply *keys = page->element[1];
        for (size_t i = 0; i < keys->elements; i++)
            request_key(job, reply_bytes(keys->element[i]));
        pipeline_drain(&job->pipeline);
        passing_reply_free(page);
        progress_update(job->keys_read, -1);
    } while (cursor.length > 0);
    progress_finish(job->keys_read);

    buffer_free(&glob);
    buffer_free(&cursor);
}

/* Without --from, the operand with a * in it is the pattern. */
static void read_operands(const struct invocation *invocation, const char **pattern, const char **path)
{
    const char *from = invocation->values[FLAG_FROM];
    *pattern = from;
    *path = NULL;
    for (size_t i = 0; i < invocation->operand_count; i++) {
        const char *operand = invocation->operands[i];
        const char **role = !from && strchr(operand, '*') ? pattern : path;
        if (*role)
            fail_usage("export takes one pattern, in quotes, and at most one file");
        *role = operand;
    }
    if (!*pattern)
        fail_usage("export needs a pattern, as in --from 'post:*'");
}

static void write_part(void *context, struct bytes part)
{
    (void)context;
    output_write(part);
}

static void export_rdb(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    const char *path = invocation->operand_count ? invocation->operands[0] : NULL;
    if (values[FLAG_FROM] || values[FLAG_TYPE] || values[FLAG_TEXT_IDS] || invocation->server.database != 0 ||
        invocation->operand_count > 1 || (path && strchr(path, '*')))
        fail_usage("--rdb writes all keys of all databases, to at most one file");
    if (values[FLAG_DIR] && invocation->server.given)
        fail_usage("give either --dir or a server");
    if (!path && isatty(STDOUT_FILENO))
        fail_usage("name a file, as in: suanpan export --rdb dump.rdb");
    output_open(path);
    if (values[FLAG_DIR])
        rdb_export_folder(values[FLAG_DIR], values[FLAG_SWAP]);
    else
        rdb_export_server(&invocation->server, write_part, NULL);
    output_publish();
}

static void run_export(const struct invocation *invocation)
{
    if (!invocation->values[FLAG_CSV] == !invocation->values[FLAG_RDB])
        fail_usage("export needs a format: give --csv or --rdb");
    if (invocation->values[FLAG_SWAP] && !invocation->values[FLAG_DIR])
        fail_usage("--swap is for --dir only");
    if (invocation->values[FLAG_RDB]) {
        export_rdb(invocation);
        return;
    }
    if (invocation->values[FLAG_DIR])
        fail_usage("--dir is for --rdb only");
    const char *pattern, *path;
    read_operands(invocation, &pattern, &path);

    struct export_job job = {
        .pattern = key_pattern_parse(pattern),
        .only_this_type = invocation->values[FLAG_TYPE],
        .text_ids = invocation->values[FLAG_TEXT_IDS],
    };
    job.type = key_pattern_type(&job.pattern, invocation_choice(invocation, FLAG_TYPE, KEY_UNKNOWN));
    job.pipeline = (struct pipeline){connection_open(&invocation->server), on_value, &job};
    job.table = csv_table_create();
    output_open(path);

    read_keys(&job);
    connection_close(job.pipeline.connection);
    uint64_t rows = csv_table_write(job.table);
    output_publish();
    csv_table_free(job.table);

    if (job.keys_passed_over > 0)
        note("left out %" PRIu64 " key%s with no id where the * stands, such as %s%s", job.keys_passed_over,
             plural(job.keys_passed_over), job.first_passed_over.text,
             job.text_ids ? "" : "; --text-ids allows ids that are not made of digits");
    if (rows == 0)
        note("no key matches %s", show(bytes_of(pattern)).text);
}

const struct subcommand export_subcommand = {
    .name = "export",
    .synopsis = "--csv [--from] PATTERN [FILE] [OPTION...]\n       suanpan export --rdb [FILE] [--dir FOLDER "
                "[--swap FOLDER]]",
    .summary = "Write some keys as CSV, or all as an RDB file, to a file or standard output",
    .uses_server = true,
    .flags =
        {
            [FLAG_CSV] = {"csv", NULL, "a table of one pattern's keys, in order of id"},
            [FLAG_RDB] = {"rdb", NULL, "all keys as of one moment, for Redis or Valkey"},
            [FLAG_DIR] = {"dir", "FOLDER", "for --rdb: read a data folder or a backup, not a server"},
            [FLAG_SWAP] = {"swap", "FOLDER", "for --dir: hold the data in a file there, if memory is short"},
            [FLAG_FROM] = {"from", "PATTERN", "the keys: 'post:*', or a string for each cell: '*.{column}'"},
            [FLAG_TYPE] = {"type", KEY_TYPE_CHOICES,
                           "only keys of this type; default: all must have one type"},
            [FLAG_TEXT_IDS] = {"text-ids", NULL, "also keys whose id is not made of digits"},
        },
    .run = run_export,
};
