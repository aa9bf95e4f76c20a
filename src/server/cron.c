#include "server/cron.h"

#include "base/clock.h"
#include "server/clients.h"
#include "server/info.h"
#include "server/loop.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SLICE_US = 500,
    /* A clock that goes back further was wrong, and the times that it comes to again are taken as new. */
    CORRECTION_MS = 3 * 3600 * 1000,
    DRAIN_BYTES = 64 * KIB,
    RUN_RECORD_BYTES = 256,
};

static void set_result(struct cron_entry *entry, bool has_failed, struct bytes text)
{
    entry->has_failed = has_failed;
    snprintf(entry->result, sizeof entry->result, "%.*s", BYTES_ARGS(text));
}

static void hang_up(struct cron *cron, struct cron_entry *entry)
{
    if (entry->fd < 0)
        return;
    close(entry->fd);
    entry->fd = -1;
    cron->running--;
}

void cron_catch_up(struct server *server)
{
    struct cron *cron = &server->cron;
    const struct store *store = server->instance.store;
    const struct cron_jobs *jobs = &store->jobs;
    if (cron->version == jobs->version)
        return;
    size_t count = 0;
    for (size_t i = 0; i < cron->entries.count; i++) {
        if (count < jobs->all.count && cron->entries.items[i].serial == jobs->all.items[count]->serial)
            cron->entries.items[count++] = cron->entries.items[i];
        else
            hang_up(cron, &cron->entries.items[i]);
    }
    for (cron->entries.count = count; count < jobs->all.count; count++) {
        const struct cron_job *job = jobs->all.items[count];
        struct cron_entry entry = {job->serial, .after_ms = store->now_ms, .fd = -1};
        /* A later release may have written it. */
        struct failure failure;
        entry.is_valid = schedule_parse(job->items[JOB_SCHEDULE], &entry.schedule, &failure);
        if (!entry.is_valid)
            set_result(&entry, true, bytes_of(failure.message));
        VECTOR_PUSH(&cron->entries, entry);
    }
    cron->version = jobs->version;
    cron->next_ms = 0;
    clients_retry(&server->instance);
}

bool cron_plan(struct cron *cron, struct cron_entry *entry, const struct cron_job *job)
{
    /* Another primary, whose clock may be ahead, has begun that run. */
    if (job->last_due_ms > entry->after_ms && job->last_due_ms - CORRECTION_MS < entry->after_ms) {
        entry->after_ms = job->last_due_ms;
        entry->next_ms = 0;
    }
    if (entry->next_ms || !entry->is_valid)
        return true;
    const struct named_zone *named = zones_find(&cron->zones, entry->schedule.zone);
    if (named && named->failure.message[0])
        set_result(entry, true, bytes_of(named->failure.message));
    else if (named)
        entry->next_ms = schedule_next_ms(&entry->schedule, &named->zone, entry->after_ms);
    return named != NULL;
}

/* A message reaches the replicas by itself. */
bool cron_is_for_primary(const struct registry *registry, const struct cron_job *job)
{
    const struct known_command *known =
        registry_lookup(registry, job->items + JOB_COMMAND, job->item_count - JOB_COMMAND);
    unsigned flags = known ? known->command.flags : 0;
    return flags & (COMMAND_WRITE | COMMAND_PUBLISHES | COMMAND_SCRIPT) && !(flags & COMMAND_SCRIPT_READS);
}

static void end_run(struct server *server, struct cron_entry *entry, const struct cron_job *job,
                    bool has_failed, struct bytes result)
{
    struct cron *cron = &server->cron;
    hang_up(cron, entry);
    /* One that fails again and again says so once. */
    enum notice_level level = has_failed && !entry->has_failed ? NOTICE_WARNING : NOTICE_VERBOSE;
    set_result(entry, has_failed, result);
    notice(level, "The job %.*s %s%s", BYTES_ARGS(job->items[JOB_NAME]), has_failed ? "failed: " : "has run",
           has_failed ? entry->result : "");
    entry->duration_ms = server->instance.store->now_ms - entry->started_ms;
    entry->runs++;
    entry->failures += has_failed;
    cron->runs++;
    cron->failures += has_failed;
    /* Another may be waiting for its place. */
    cron->next_ms = 0;
    clients_retry(&server->instance);
}

/* A simple reply as it is, the start of a string, and the length of an array. */
static struct bytes sum_up(struct bytes reply, char room[CRON_RESULT_SIZE])
{
    const char *line_end = memchr(reply.data, '\r', reply.length);
    struct bytes line = bytes_slice(reply, 1, line_end ? (size_t)(line_end - reply.data) : reply.length);
    int64_t length;
    if (!strchr("$*", reply.data[0]) || !bytes_to_i64(line, &length))
        return line;
    if (length < 0)
        return BYTES("(nil)");
    if (reply.data[0] == '$')
        return bytes_head(bytes_slice(reply, MIN(line.length + 3, reply.length), reply.length),
                          (size_t)length);
    snprintf(room, CRON_RESULT_SIZE, "(array of %" PRId64 ")", length);
    return bytes_of(room);
}

static void read_reply(struct server *server, struct cron_entry *entry, const struct cron_job *job)
{
    char piece[DRAIN_BYTES];
    ssize_t count = recv(entry->fd, piece, sizeof piece, 0);
    if (count > 0) {
        size_t kept = MIN((size_t)count, sizeof entry->reply - entry->reply_length);
        memcpy(entry->reply + entry->reply_length, piece, kept);
        entry->reply_length += kept;
    } else if (count < 0 && errno == EAGAIN) {
        return;
    } else if (entry->reply_length == 0) {
        end_run(server, entry, job, true, BYTES("ERR its connection was closed"));
    } else {
        end_run(server, entry, job, entry->reply[0] == '-',
                sum_up((struct bytes){entry->reply, entry->reply_length}, piece));
    }
}

static bool send_command(int fd, const struct cron_job *job)
{
    struct reply request = {0};
    reply_array(&request, job->item_count - JOB_COMMAND);
    for (size_t i = JOB_COMMAND; i < job->item_count; i++)
        reply_bulk(&request, job->items[i]);
    bool sent =
        send(fd, request.buffer.data, request.buffer.length, MSG_NOSIGNAL) == (ssize_t)request.buffer.length;
    buffer_free(&request.buffer);
    return sent && shutdown(fd, SHUT_WR) == 0;
}

/* Returns why it could not, or NULL. */
static const char *start_run(struct server *server, struct cron_entry *entry, const struct cron_job *job)
{
    struct instance *instance = &server->instance;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return "ERR there is no socket to spare";
    entry->fd = ends[0];
    entry->reply_length = 0;
    server->cron.running++;

    struct client *client = clients_adopt(server, ends[1]);
    struct buffer name = {0};
    buffer_printf(&name, "cron:%.*s", BYTES_ARGS(job->items[JOB_NAME]));
    client->name = name.data;
    client->database = job->database;
    client->is_never_shed = true;
    client->reads_stale = true;
    const char *trouble = NULL;
    if (!access_assume(instance, client, job->items[JOB_USER], job->is_admin))
        trouble = "NOPERM the user who made this job is gone or disabled";
    else if (!loop_wake_for(server, entry->fd) || !send_command(entry->fd, job))
        trouble = "ERR its command could not be sent";
    if (trouble)
        client_free(instance, client);
    return trouble;
}

/* The run is logged before its command is, so that no later primary repeats it. */
static enum status claim(struct instance *instance, struct cron_job *job, int64_t due_ms)
{
    if (instance->concerns & CONCERN_PAUSE)
        return STATUS_NOT_YET;
    TRY(instance->write_gate);
    TRY(log_admit(instance->store->log, RUN_RECORD_BYTES));
    jobs_note_run(instance->store, job, due_ms);
    store_end_group(instance->store);
    return STATUS_OK;
}

static void start_if_due(const struct call *outer, struct cron_entry *entry, struct cron_job *job)
{
    struct server *server = server_of(outer);
    int64_t now_ms = outer->store->now_ms;
    bool is_due = entry->next_ms && entry->next_ms <= now_ms;
    if (!is_due && !entry->is_asked)
        return;
    bool writes = cron_is_for_primary(outer->registry, job), overruns = entry->fd >= 0;
    bool is_primary = !outer->store->following && outer->instance->write_gate != STATUS_READ_ONLY;
    bool runs = !overruns && (entry->is_asked || !writes || is_primary);
    if (runs && server->cron.running == CRON_RUNS_AT_ONCE)
        return;
    enum status status = runs && writes && is_due ? claim(outer->instance, job, entry->next_ms) : STATUS_OK;
    if (status == STATUS_NOT_YET)
        return;

    entry->is_asked = false;
    entry->overruns += overruns;
    if (is_due) {
        entry->after_ms = now_ms;
        entry->next_ms = 0;
    }
    if (!runs)
        return;
    entry->started_ms = now_ms;
    const char *trouble = status == STATUS_OK ? start_run(server, entry, job) : status_message(status);
    if (trouble)
        end_run(server, entry, job, true, bytes_of(trouble));
}

/* Returns when to look at it again. */
static int64_t look_at(const struct call *outer, struct cron_entry *entry, struct cron_job *job)
{
    struct server *server = server_of(outer);
    int64_t now_ms = outer->store->now_ms;
    if (entry->after_ms > now_ms + CORRECTION_MS) {
        entry->after_ms = now_ms;
        entry->next_ms = 0;
    }
    cron_plan(&server->cron, entry, job);
    start_if_due(outer, entry, job);
    cron_plan(&server->cron, entry, job);
    /* What is due but has not begun waits for something else. */
    return entry->is_asked || entry->next_ms <= now_ms
               ? now_ms + (entry->next_ms || entry->is_asked ? 10 : 1000)
               : entry->next_ms;
}

void cron_advance(const struct call *outer)
{
    struct server *server = server_of(outer);
    struct cron *cron = &server->cron;
    const struct store *store = outer->store;
    if (zones_collect(&cron->zones)) {
        cron->next_ms = 0;
        clients_retry(&server->instance);
    }
    if (!server->instance.loading)
        cron_catch_up(server);
    for (size_t i = 0; cron->running > 0 && cron->version == store->jobs.version && i < cron->entries.count;
         i++) {
        if (cron->entries.items[i].fd >= 0)
            read_reply(server, &cron->entries.items[i], store->jobs.all.items[i]);
    }
    if (server->instance.loading || server->stopping ||
        (store->now_ms < cron->next_ms && store->now_ms >= cron->looked_ms))
        return;

    cron->looked_ms = store->now_ms;
    cron->next_ms = INT64_MAX;
    int64_t end_us = clock_steady_us() + SLICE_US;
    for (size_t left = cron->entries.count; left > 0; left--) {
        /* In rotation, so that the first jobs cannot starve the last. */
        size_t i = cron->rotation++ % cron->entries.count;
        int64_t next_ms = look_at(outer, &cron->entries.items[i], store->jobs.all.items[i]);
        cron->next_ms = MIN(cron->next_ms, next_ms);
        if (left > 1 && clock_steady_us() > end_us) {
            cron->next_ms = 0;
            break;
        }
    }
}

int64_t cron_rest_us(const struct server *server)
{
    int64_t rest_ms = server->stopping ? INT64_MAX : server->cron.next_ms - server->instance.store->now_ms;
    return MIN(rest_ms, 1000) * 1000;
}

void cron_close(struct cron *cron)
{
    for (size_t i = 0; i < cron->entries.count; i++)
        hang_up(cron, &cron->entries.items[i]);
    VECTOR_FREE(&cron->entries);
    zones_close(&cron->zones);
}

void cron_add_info(const struct cron *cron, struct buffer *text)
{
    size_t failing = 0;
    for (size_t i = 0; i < cron->entries.count; i++)
        failing += cron->entries.items[i].has_failed;
    add_count(text, "cron_jobs", cron->entries.count);
    add_count(text, "cron_failing_jobs", failing);
    add_count(text, "total_cron_runs", cron->runs);
    add_count(text, "total_cron_failures", cron->failures);
}
