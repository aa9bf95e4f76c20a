/* The commands that take snapshots. */
#include "server/server.h"

static enum status already_saving(struct call *call)
{
    return reply_error(call->reply, "ERR Background save already in progress");
}

/* Only the caller waits. */
static enum status save(struct call *call)
{
    struct keeper *keeper = &server_of(call)->keeper;
    if (!call->client->resumed) {
        call->client->wait_token = keeper->attempts;
        if (keeper_awaits_turn(keeper))
            keeper->haste = HASTE_CAPPED;
        else if (keeper_is_saving(keeper))
            return already_saving(call);
        else
            keeper_start_snapshot(keeper, HASTE_CAPPED);
    }
    if (keeper->attempts == call->client->wait_token)
        return STATUS_NOT_YET;
    if (keeper->last_error)
        return reply_error(call->reply, "ERR The snapshot was not saved: %s", strerror(keeper->last_error));
    return reply_ok(call->reply);
}

/* It begins its walk after this command's group, so also inside a transaction. */
static enum status start_or_schedule(struct call *call, const char *what)
{
    struct keeper *keeper = &server_of(call)->keeper;
    if (keeper_is_saving(keeper)) {
        keeper->scheduled = true;
        return reply_simple(call->reply, "Background %s scheduled", what);
    }
    keeper_start_snapshot(keeper, HASTE_GENTLE);
    struct failure failure;
    if (!keeper_check_deadline(keeper, &failure))
        return reply_simple(call->reply, "Background %s started, but %s", what, failure.message);
    return reply_simple(call->reply, "Background %s started", what);
}

static enum status cancel(struct call *call)
{
    struct keeper *keeper = &server_of(call)->keeper;
    bool was_scheduled = keeper->scheduled;
    keeper->scheduled = false;
    if (!snapshot_cancel(&keeper->snapshot, call->store) && !was_scheduled)
        return reply_error(call->reply, "ERR Background saving is currently not in progress or scheduled");
    return reply_simple(call->reply, "Background saving cancelled");
}

static enum status bgsave(struct call *call)
{
    if (call->count == 2 && call_is(call, 1, "cancel"))
        return cancel(call);
    if (call->count > 2 || (call->count == 2 && !call_is(call, 1, "schedule")))
        return STATUS_SYNTAX;
    if (call->count == 1 && keeper_is_saving(&server_of(call)->keeper))
        return already_saving(call);
    return start_or_schedule(call, "saving");
}

static enum status bgrewriteaof(struct call *call)
{
    return start_or_schedule(call, "append only file rewriting");
}

static enum status lastsave(struct call *call)
{
    return reply_integer(call->reply, server_of(call)->keeper.last_save_ms / 1000);
}

enum {
    SAVES = COMMAND_ADMIN | COMMAND_NOSCRIPT | COMMAND_NO_ASYNC_LOADING
};

static const struct command COMMANDS[] = {
    {"save", save, 1, SAVES | COMMAND_NO_MULTI, NO_KEYS, "",
     "Takes a snapshot, and answers when it is done. Other clients are served meanwhile."},
    {"bgsave", bgsave, -1, SAVES, NO_KEYS, "[SCHEDULE|CANCEL]",
     "Starts a snapshot, or cancels the running one."},
    {"bgrewriteaof", bgrewriteaof, 1, SAVES, NO_KEYS, "", "The same as BGSAVE SCHEDULE."},
    {"lastsave", lastsave, 1, COMMAND_ANYTIME | COMMAND_FAST | COMMAND_DANGEROUS, NO_KEYS, "",
     "Tells the Unix time of the last snapshot."},
    {0},
};

const struct command_family snapshot_commands = {"server", NULL, COMMANDS};
