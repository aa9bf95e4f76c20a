#include "cli/live_source.h"

#include "cli/connection.h"
#include "cli/report.h"

#include <stdlib.h>
#include <time.h>

enum {
    POLL_NS = 20 * 1000 * 1000
};

/* `line` is a field's name, between a line break and a colon. */
static uint64_t ask_info(redisContext *connection, const char *line)
{
    redisReply *reply = connection_call(connection, "INFO persistence");
    const char *found = reply->str ? strstr(reply->str, line) : NULL;
    if (!found)
        fail("the server is not Suanpan: its INFO has no %.*s", (int)strlen(line) - 2, line + 1);
    uint64_t value = strtoull(found + strlen(line), NULL, 10);
    freeReplyObject(reply);
    return value;
}

static void await_snapshot(redisContext *connection)
{
    while (ask_info(connection, "\nrdb_bgsave_in_progress:"))
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
}

/* One that is running may have started before writes that are not logged. */
static void take_snapshot(redisContext *connection)
{
    note("`appendonly no` has left changes unlogged, so the server takes a snapshot first");
    await_snapshot(connection);
    uint64_t before = ask_info(connection, "\nrdb_saves:");
    freeReplyObject(connection_call(connection, "BGSAVE SCHEDULE"));
    await_snapshot(connection);
    if (ask_info(connection, "\nrdb_saves:") == before)
        fail("the server's snapshot failed; its INFO says why");
}

struct live_source live_source_prepare(const struct address *address, bool lacks_snapshot)
{
    redisContext *connection = connection_open(address);
    ask_info(connection, "\nlog_written_position:");
    if (lacks_snapshot || !ask_info(connection, "\naof_enabled:") ||
        ask_info(connection, "\naof_rewrite_scheduled:"))
        take_snapshot(connection);

    redisReply *reply = connection_call(connection, "CONFIG GET dir");
    if (reply->elements != 2 || reply->element[1]->type != REDIS_REPLY_STRING)
        fail("the server does not tell its folder; give --dir");
    struct live_source source = {bytes_duplicate(reply_bytes(reply->element[1])),
                                 ask_info(connection, "\nlog_written_position:")};
    freeReplyObject(reply);
    connection_close(connection);
    return source;
}
