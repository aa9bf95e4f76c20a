/* CRON: adding, removing, listing and running jobs. */
#include "base/words.h"
#include "commands/dispatch.h"
#include "server/server.h"

enum {
    NAME_MAX_LENGTH = 64,
    JOBS_MAX = 1000,
    /* So that a command fits a socket's buffer, and all of them a slice of a snapshot. */
    JOB_MAX_BYTES = 64 * KIB,
    JOBS_MAX_BYTES = 2 * MIB,
    NEXT_MAX_COUNT = 100,
    FIRST_COMMAND_ARGUMENT = 4,
};

#define YEAR_3000_MS 32503680000000

/* They are about a connection, never end, or would do to every node what is meant for one. */
static const char NOT_FOR_JOBS[] =
    " cron auth hello reset quit select monitor multi exec discard watch unwatch client|reply "
    " shutdown replicaof slaveof failover replicate replconf sync psync wait waitaof "
    " subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe ";

static enum status read_schedule(struct call *call, size_t index, struct schedule *schedule,
                                 const struct zone **zone)
{
    struct failure failure;
    if (!schedule_parse(call->args[index], schedule, &failure))
        return reply_error(call->reply, "ERR invalid schedule: %s", failure.message);
    const struct named_zone *named = zones_find(&server_of(call)->cron.zones, schedule->zone);
    if (!named)
        return STATUS_NOT_YET;
    *zone = &named->zone;
    return named->failure.message[0]
               ? reply_error(call->reply, "ERR invalid schedule: %s", named->failure.message)
               : STATUS_OK;
}

static enum status check_name(struct call *call, struct bytes name)
{
    bool valid = name.length > 0 && name.length <= NAME_MAX_LENGTH;
    for (size_t i = 0; valid && i < name.length; i++)
        valid = (unsigned char)name.data[i] > ' ' && name.data[i] != 0x7f;
    return valid ? STATUS_OK
                 : reply_error(call->reply,
                               "ERR a job's name has 1 to %d bytes, with no spaces or control characters",
                               NAME_MAX_LENGTH);
}

static enum status check_command(struct call *call)
{
    struct call inner;
    call_prepare(&inner, call, call->client, call->args + FIRST_COMMAND_ARGUMENT,
                 call->count - FIRST_COMMAND_ARGUMENT);
    const struct known_command *known = inner.known;
    if (!known || (known->subcommand_count > 0 && inner.count > 1))
        return reply_error(
            call->reply, "ERR unknown command or subcommand '%.*s'; give each word as an argument of its own",
            SHOWN(inner.args[known != NULL]));
    const char *name = known->stats->name;
    if (!command_takes(&known->command, inner.count))
        return reply_error(call->reply, "ERR wrong number of arguments for '%s' command", name);
    if (known->command.flags & COMMAND_BLOCKING || words_hold(NOT_FOR_JOBS, name) ||
        (known->parent && words_hold(NOT_FOR_JOBS, known->parent->stats->name)))
        return reply_error(call->reply, "ERR '%s' cannot be a job", name);
    for (size_t i = 0; i < inner.count; i++) {
        if (!bytes_equal(trace_argument(trace_of(&inner), i), inner.args[i]))
            return reply_error(call->reply,
                               "ERR a job cannot hold a password, since it is written to the log");
    }
    return access_vet(&inner);
}

static enum status check_room(struct call *call)
{
    const struct cron_jobs *jobs = &call->store->jobs;
    const struct cron_job *old = jobs_find(call->store, call->args[2]);
    size_t size = 0;
    for (size_t i = 2; i < call->count; i++)
        size += sizeof(struct bytes) + call->args[i].length;
    if (size > JOB_MAX_BYTES || jobs->bytes - (old ? old->size : 0) + size > JOBS_MAX_BYTES ||
        (!old && jobs->all.count >= JOBS_MAX))
        return reply_error(call->reply, "ERR there can be %d jobs, of 64 KB each and 2 MB together",
                           JOBS_MAX);
    return STATUS_OK;
}

static enum status add(struct call *call)
{
    TRY(check_name(call, call->args[2]));
    TRY(check_room(call));
    TRY(read_schedule(call, 3, &(struct schedule){0}, &(const struct zone *){NULL}));
    TRY(check_command(call));

    bytes_vector items = {0};
    VECTOR_PUSH(&items, call->args[2]);
    VECTOR_PUSH(&items, call->args[3]);
    VECTOR_PUSH(&items, bytes_of(client_user_name(call->client)));
    for (size_t i = FIRST_COMMAND_ARGUMENT; i < call->count; i++)
        VECTOR_PUSH(&items, call->args[i]);
    jobs_put(call->store, call->client->database, call->client->is_admin, items.items, items.count);
    VECTOR_FREE(&items);
    return reply_ok(call->reply);
}

static enum status del(struct call *call)
{
    int64_t count = 0;
    for (size_t i = 2; i < call->count; i++) {
        struct cron_job *job = jobs_find(call->store, call->args[i]);
        count += job != NULL;
        if (job)
            jobs_remove(call->store, job);
    }
    store_observe_all(call->store);
    return reply_integer(call->reply, count);
}

static void reply_named_time(struct reply *reply, const char *name, int64_t unix_ms)
{
    reply_text(reply, name);
    if (unix_ms)
        reply_integer(reply, unix_ms);
    else
        reply_null(reply);
}

static void reply_job(struct call *call, const struct cron_job *job, const struct cron_entry *entry)
{
    static const char *const names[JOB_COMMAND] = {
        [JOB_NAME] = "name", [JOB_SCHEDULE] = "schedule", [JOB_USER] = "user"};
    struct reply *reply = call->reply;
    reply_map(reply, 14);
    for (size_t i = 0; i < JOB_COMMAND; i++) {
        reply_text(reply, names[i]);
        reply_bulk(reply, job->items[i]);
    }
    reply_text(reply, "command");
    reply_array(reply, job->item_count - JOB_COMMAND);
    for (size_t i = JOB_COMMAND; i < job->item_count; i++)
        reply_bulk(reply, job->items[i]);
    reply_named_integer(reply, "db", job->database);
    reply_named_text(reply, "runs_on", cron_is_for_primary(call->registry, job) ? "primary" : "every node");
    reply_named_time(reply, "next_run_ms", entry->next_ms);
    reply_named_time(reply, "last_run_ms", entry->started_ms ? entry->started_ms : job->last_due_ms);
    reply_named_text(reply, "last_status",
                     entry->fd >= 0      ? "running"
                     : entry->has_failed ? "err"
                     : entry->runs       ? "ok"
                                         : "none");
    reply_named_text(reply, "last_result", entry->result);
    reply_named_integer(reply, "last_duration_ms", entry->duration_ms);
    reply_named_integer(reply, "runs", (int64_t)entry->runs);
    reply_named_integer(reply, "failures", (int64_t)entry->failures);
    reply_named_integer(reply, "overruns", (int64_t)entry->overruns);
}

static enum status list(struct call *call)
{
    struct cron *cron = &server_of(call)->cron;
    const struct cron_jobs *jobs = &call->store->jobs;
    cron_catch_up(server_of(call));
    for (size_t i = 0; i < jobs->all.count; i++) {
        if (!cron_plan(cron, &cron->entries.items[i], jobs->all.items[i]) && call->may_wait)
            return STATUS_NOT_YET;
    }
    store_observe_all(call->store);
    reply_array(call->reply, jobs->all.count);
    for (size_t i = 0; i < jobs->all.count; i++)
        reply_job(call, jobs->all.items[i], &cron->entries.items[i]);
    return STATUS_OK;
}

static struct cron_entry *find_entry(struct call *call, const struct cron_job *job)
{
    cron_catch_up(server_of(call));
    struct cron_entry *entry = server_of(call)->cron.entries.items;
    while (entry->serial != job->serial)
        entry++;
    return entry;
}

/* The client's token is the job's serial, and the low bits of its count of runs. */
static uint64_t token_of(const struct cron_entry *entry)
{
    return entry->serial << 24 | (entry->runs & 0xffffff);
}

/* Nobody borrows another's rights by running that one's job. */
static enum status vet_caller(struct call *call, const struct cron_job *job)
{
    struct call inner;
    call_prepare(&inner, call, call->client, job->items + JOB_COMMAND, job->item_count - JOB_COMMAND);
    return inner.known && command_takes(&inner.known->command, inner.count) ? access_vet(&inner) : STATUS_OK;
}

static enum status run(struct call *call)
{
    const struct cron_job *job = jobs_find(call->store, call->args[2]);
    struct cron_entry *entry = job ? find_entry(call, job) : NULL;
    struct client *client = call->client;
    if (client->resumed && (!entry || entry->serial != client->wait_token >> 24))
        return reply_error(call->reply, "ERR the job was removed or replaced meanwhile");
    if (!entry)
        return reply_error(call->reply, "ERR no such job");
    if (!client->resumed) {
        if (entry->fd >= 0)
            return reply_error(call->reply, "ERR the job is running");
        TRY(vet_caller(call, job));
        entry->is_asked = true;
        server_of(call)->cron.next_ms = 0;
        client->wait_token = token_of(entry);
    }
    if (client->wait_token == token_of(entry))
        return STATUS_NOT_YET;
    return entry->has_failed ? reply_error(call->reply, "%s", entry->result)
                             : reply_text(call->reply, entry->result);
}

static enum status next(struct call *call)
{
    int64_t count = 1, time_ms = call->store->now_ms;
    for (size_t i = 3; i < call->count; i += 2) {
        if (i + 1 < call->count && call_is(call, i, "count"))
            TRY(call_integer_between(call, i + 1, 1, NEXT_MAX_COUNT, &count));
        else if (i + 1 < call->count && call_is(call, i, "after"))
            TRY(call_integer_between(call, i + 1, 86400 * 1000, YEAR_3000_MS, &time_ms));
        else
            return STATUS_SYNTAX;
    }
    struct schedule schedule;
    const struct zone *zone = NULL;
    TRY(read_schedule(call, 2, &schedule, &zone));
    reply_array(call->reply, (size_t)count);
    while (count-- > 0)
        reply_integer(call->reply, time_ms = schedule_next_ms(&schedule, zone, time_ms));
    return STATUS_OK;
}

enum {
    MANAGES = COMMAND_ADMIN | COMMAND_NOSCRIPT,
    MAY_WAIT = MANAGES | COMMAND_NO_MULTI,
};

static const struct command SUBCOMMANDS[] = {
    {"add", add, -5, MAY_WAIT | COMMAND_WRITE, NO_KEYS, "name schedule command [argument ...]",
     "Has a command run on a schedule, such as \"30 4 * * * Asia/Shanghai\" or \"@every 10s\"."},
    {"del", del, -3, MANAGES | COMMAND_WRITE, NO_KEYS, "name [name ...]", "Removes jobs."},
    {"list", list, 2, MANAGES | COMMAND_STALE, NO_KEYS, "",
     "Shows the jobs, with their next run and last result."},
    {"run", run, 3, MAY_WAIT, NO_KEYS, "name", "Runs a job now, and answers with its result."},
    {"next", next, -3, MAY_WAIT | COMMAND_STALE, NO_KEYS,
     "schedule [AFTER unix-time-milliseconds] [COUNT count]", "Tells when a schedule is due."},
    {0},
};

static const struct command COMMANDS[] = {
    {"cron", NULL, -2, 0, NO_KEYS, "subcommand ...", "Manages jobs that run on a schedule.", SUBCOMMANDS},
    {0},
};

const struct command_family cron_commands = {"server", NULL, COMMANDS};
