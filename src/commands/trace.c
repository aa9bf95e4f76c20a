#include "commands/trace.h"

#include "base/clock.h"
#include "commands/families.h"

#include <inttypes.h>

enum {
    SLOWLOG_MAX_ARGUMENTS = 32,
    SLOWLOG_MAX_ARGUMENT_LENGTH = 128,
    SLOWLOG_DEFAULT_COUNT = 10,
};

struct slow_entry {
    struct link link;
    struct reply reply; /* as SLOWLOG GET sends it, which is the same in both protocols */
};

void monitors_feed(struct instance *instance, struct trace trace)
{
    if (!(trace.known->command.flags & (COMMAND_ADMIN | COMMAND_SKIP_MONITOR)))
        monitors_show(instance, trace);
}

void monitors_show(struct instance *instance, struct trace trace)
{
    char address[ADDRESS_TEXT_SIZE] = "lua";
    if (!trace.in_script)
        connection_address(&trace.client->connection, false, address);
    int64_t now_us = clock_unix_us();
    struct buffer line = {0};
    buffer_printf(&line, "+%" PRId64 ".%06" PRId64 " [%u %s]", now_us / 1000000, now_us % 1000000,
                  trace.client->database, address);
    for (size_t i = 0; i < trace.count; i++) {
        buffer_append_byte(&line, ' ');
        buffer_append_quoted(&line, trace_argument(trace, i));
    }
    buffer_append(&line, BYTES("\r\n"));
    for (struct link *link = instance->monitors.first; link; link = link->next)
        client_push(instance, LINK_OWNER(link, struct client, in_monitors), buffer_bytes(&line),
                    trace.client);
    buffer_free(&line);
}

static enum status monitor(struct call *call)
{
    struct client *client = call->client;
    if (!call->may_wait)
        return reply_error(call->reply, "ERR MONITOR isn't allowed for DENY BLOCKING client");
    if (client->modes & MODE_MONITOR)
        return STATUS_OK;
    client->modes |= MODE_MONITOR;
    chain_append(&call->instance->monitors, &client->in_monitors);
    instance_set_concern(call->instance, CONCERN_MONITORS, true);
    return reply_ok(call->reply);
}

static void reply_arguments(struct reply *reply, struct trace trace, size_t run_length)
{
    size_t count = MIN(trace.count, SLOWLOG_MAX_ARGUMENTS);
    struct buffer text = {0};
    reply_array(reply, count + (run_length > 1));
    for (size_t i = 0; i < count + (run_length > 1); i++) {
        text.length = 0;
        if (i == count) {
            buffer_printf(&text, "... (timed together with the next %zu of this command)", run_length - 1);
        } else if (i == count - 1 && count < trace.count) {
            buffer_printf(&text, "... (%zu more arguments)", trace.count - i);
        } else {
            struct bytes argument = trace_argument(trace, i);
            buffer_append(&text, bytes_head(argument, SLOWLOG_MAX_ARGUMENT_LENGTH));
            if (argument.length > text.length)
                buffer_printf(&text, "... (%zu more bytes)", argument.length - text.length);
        }
        reply_bulk(reply, buffer_bytes(&text));
    }
    buffer_free(&text);
}

void slowlog_add(struct instance *instance, struct trace trace, size_t run_length, int64_t duration_us)
{
    if (trace.known->command.flags & COMMAND_SKIP_SLOWLOG)
        return;
    char address[ADDRESS_TEXT_SIZE];
    connection_address(&trace.client->connection, false, address);
    struct slow_entry *entry = memory_allocate_zeroed(sizeof *entry);
    reply_array(&entry->reply, 6);
    reply_integer(&entry->reply, instance->slowlog_ids++);
    reply_integer(&entry->reply, instance->store->now_ms / 1000);
    reply_integer(&entry->reply, duration_us);
    reply_arguments(&entry->reply, trace, run_length);
    reply_text(&entry->reply, address);
    reply_text(&entry->reply, trace.client->name ? trace.client->name : "");
    chain_append(&instance->slowlog, &entry->link);
    slowlog_trim(instance, (size_t)instance->settings.slowlog_max_len);
}

void slowlog_trim(struct instance *instance, size_t length)
{
    while (instance->slowlog.length > length) {
        struct slow_entry *entry = LINK_OWNER(chain_pop(&instance->slowlog), struct slow_entry, link);
        buffer_free(&entry->reply.buffer);
        memory_free(entry);
    }
}

static enum status slowlog_get(struct call *call)
{
    int64_t wanted = SLOWLOG_DEFAULT_COUNT;
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 3 && (!bytes_to_i64(call->args[2], &wanted) || wanted < -1))
        return reply_error(call->reply, "ERR count should be greater than or equal to -1");
    size_t count = MIN((size_t)wanted, call->instance->slowlog.length);
    reply_array(call->reply, count);
    for (struct link *link = call->instance->slowlog.last; count-- > 0; link = link->previous)
        reply_raw(call->reply, buffer_bytes(&LINK_OWNER(link, struct slow_entry, link)->reply.buffer));
    return STATUS_OK;
}

static enum status slowlog_len(struct call *call)
{
    return reply_integer(call->reply, (int64_t)call->instance->slowlog.length);
}

static enum status slowlog_reset(struct call *call)
{
    slowlog_trim(call->instance, 0);
    return reply_ok(call->reply);
}

enum {
    INSPECTS = COMMAND_ADMIN | COMMAND_ANYTIME
};

static const struct command SUBCOMMANDS[] = {
    {"get", slowlog_get, -2, INSPECTS, NO_KEYS, "[count]",
     "Shows the latest slow commands: 10, or with -1 all."},
    {"len", slowlog_len, 2, INSPECTS, NO_KEYS, "", "Counts the slow commands that are kept."},
    {"reset", slowlog_reset, 2, INSPECTS, NO_KEYS, "", "Forgets the slow commands."},
    {0},
};

static const struct command COMMANDS[] = {
    {"monitor", monitor, 1, COMMAND_OPERATES, NO_KEYS, "", "Shows every command as it is run."},
    {"slowlog", NULL, -2, 0, NO_KEYS, "subcommand ...", "Tells which commands were slow.", SUBCOMMANDS},
    {0},
};

const struct command_family trace_commands = {"server", NULL, COMMANDS};
