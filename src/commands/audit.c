#include "commands/audit.h"

#include "base/clock.h"
#include "commands/client.h"
#include "commands/trace.h"
#include "commands/zset_reply.h"

#include <inttypes.h>

enum {
    PERIOD_MS = 10 * 1000,
    ACTIONS_A_PERIOD = 100,
    REFUSALS_A_PERIOD = 10,
    MAX_SHOWN_BYTES = 400,

    /* A denial like one of the latest, soon after it, is only counted. */
    SIMILAR_AMONG = 10,
    SIMILAR_WITHIN_MS = 60 * 1000,
    MAX_KEPT_BYTES = 1024,
    DEFAULT_DENIALS_SHOWN = 10,
};

enum context {
    CONTEXT_TOP,
    CONTEXT_TRANSACTION,
    CONTEXT_SCRIPT,
};

struct denial_entry {
    struct link link;
    enum denial denial;
    enum context context;
    int64_t id, count, created_ms, updated_ms;
    struct buffer object, user, client;
};

static uint64_t allowance(const struct audit_tally *tally)
{
    return tally->refused ? REFUSALS_A_PERIOD : ACTIONS_A_PERIOD;
}

static void end_period(struct audit *audit)
{
    for (size_t i = 0; i < audit->tallies.count; i++) {
        const struct audit_tally *tally = &audit->tallies.items[i];
        if (tally->count > allowance(tally))
            notice(NOTICE_WARNING, "%" PRIu64 " more %s of %s were not logged one by one",
                   tally->count - allowance(tally), tally->refused ? "refusals" : "uses",
                   tally->command ? tally->command->name : "other commands");
    }
    audit->tallies.count = 0;
}

void audit_review(struct audit *audit)
{
    if (clock_steady_ms() >= audit->period_end_ms)
        end_period(audit);
}

static bool may_log(const struct call *call, bool refused)
{
    struct audit *audit = &call->instance->access.audit;
    bool has_own = call->known->traits.is_watched || call->known->command.flags & COMMAND_NO_AUTH;
    const struct command_stats *command = has_own ? call->known->stats : NULL;
    if (audit->tallies.count == 0)
        audit->period_end_ms = clock_steady_ms() + PERIOD_MS;
    size_t at = 0;
    while (at < audit->tallies.count &&
           (audit->tallies.items[at].command != command || audit->tallies.items[at].refused != refused))
        at++;
    if (at == audit->tallies.count)
        VECTOR_PUSH(&audit->tallies, (struct audit_tally){command, refused});
    return ++audit->tallies.items[at].count <= allowance(&audit->tallies.items[at]);
}

/* Only a watched command's arguments are shown: those of the others are users' data. */
static void log_line(const struct call *call, enum notice_level level, const char *verb, const char *why)
{
    const struct client *client = call->client;
    const struct known_command *known = call->known;
    char address[ADDRESS_TEXT_SIZE], name[COMMAND_NAME_SIZE];
    connection_address(&client->connection, false, address);
    struct buffer text = {0};
    if (known->parent)
        buffer_printf(&text, "%s ", command_shouted(known->parent->command.name, name));
    buffer_printf(&text, "%s", command_shouted(known->command.name, name));
    size_t at = known->parent ? 2 : 1, end = known->traits.is_watched ? call->count : at;
    for (; at < end && text.length < MAX_SHOWN_BYTES; at++) {
        buffer_append_byte(&text, ' ');
        buffer_append_quoted(&text, bytes_head(trace_argument(trace_of(call), at), MAX_SHOWN_BYTES / 4));
    }
    notice(level, "Client %" PRIu64 " (%s, user %.64s%s) %s %s%s%s%s", client->id, address,
           client_user_name(client), client->is_admin ? ", admin" : "", verb, text.data,
           at < end ? " ..." : "", why ? ": " : "", why ? why : "");
    buffer_free(&text);
}

void audit_action(const struct call *call)
{
    if (may_log(call, false))
        log_line(call, NOTICE_NORMAL, "runs", NULL);
}

void audit_refusal(const struct call *call, const char *why)
{
    if (may_log(call, true))
        log_line(call, NOTICE_WARNING, "is refused", why);
}

static struct denial_entry *entry_of(struct link *link)
{
    return LINK_OWNER(link, struct denial_entry, link);
}

static struct denial_entry *take_similar(struct audit *audit, const struct denial_entry *fresh,
                                         struct bytes object, struct bytes user)
{
    struct link *link = audit->denials.last;
    for (size_t i = 0; link && i < SIMILAR_AMONG; i++, link = link->previous) {
        struct denial_entry *old = entry_of(link);
        if (old->denial == fresh->denial && old->context == fresh->context &&
            fresh->created_ms - old->updated_ms <= SIMILAR_WITHIN_MS &&
            bytes_equal(buffer_bytes(&old->object), object) && bytes_equal(buffer_bytes(&old->user), user)) {
            chain_remove(&audit->denials, link);
            return old;
        }
    }
    return NULL;
}

void audit_denial(const struct call *call, enum denial denial, struct bytes object, struct bytes user)
{
    struct audit *audit = &call->instance->access.audit;
    bool in_transaction = call->client->transaction.open || !call->may_wait;
    struct denial_entry fresh = {.denial = denial,
                                 .context = call->in_script  ? CONTEXT_SCRIPT
                                            : in_transaction ? CONTEXT_TRANSACTION
                                                             : CONTEXT_TOP,
                                 .created_ms = call->store->now_ms};
    object = bytes_head(object, MAX_KEPT_BYTES);
    user = bytes_head(user, MAX_KEPT_BYTES);
    struct denial_entry *entry = take_similar(audit, &fresh, object, user);
    if (!entry) {
        entry = memory_allocate(sizeof *entry);
        *entry = fresh;
        entry->id = audit->denial_ids++;
        buffer_append(&entry->object, object);
        buffer_append(&entry->user, user);
    }
    entry->count++;
    entry->updated_ms = fresh.created_ms;
    struct buffer client = {0};
    client_describe(call->store, call->client, &client);
    entry->client.length = 0;
    buffer_append(&entry->client, (struct bytes){client.data, MIN(client.length - 1, MAX_KEPT_BYTES)});
    buffer_free(&client);

    chain_append(&audit->denials, &entry->link);
    audit->denial_counts[denial]++;
    audit_trim(audit, (size_t)call->instance->settings.acllog_max_len);
}

void audit_trim(struct audit *audit, size_t denials)
{
    while (audit->denials.length > denials) {
        struct denial_entry *entry = entry_of(chain_pop(&audit->denials));
        buffer_free(&entry->object);
        buffer_free(&entry->user);
        buffer_free(&entry->client);
        memory_free(entry);
    }
}

static void reply_entry(struct reply *reply, const struct denial_entry *entry, int64_t now_ms)
{
    static const char *const contexts[] = {"toplevel", "multi", "lua"};
    static const char *const reasons[] = {
#define X(name, reason, field) reason,
        DENIAL_LIST(X)
#undef X
    };
    reply_map(reply, 10);
    reply_named_integer(reply, "count", entry->count);
    reply_named_text(reply, "reason", reasons[entry->denial]);
    reply_named_text(reply, "context", contexts[entry->context]);
    reply_text(reply, "object");
    reply_bulk(reply, buffer_bytes(&entry->object));
    reply_text(reply, "username");
    reply_bulk(reply, buffer_bytes(&entry->user));
    reply_text(reply, "age-seconds");
    reply_score(reply, (double)(now_ms - entry->updated_ms) / 1000);
    reply_text(reply, "client-info");
    reply_bulk(reply, buffer_bytes(&entry->client));
    reply_named_integer(reply, "entry-id", entry->id);
    reply_named_integer(reply, "timestamp-created", entry->created_ms);
    reply_named_integer(reply, "timestamp-last-updated", entry->updated_ms);
}

enum status audit_log_command(struct call *call)
{
    struct audit *audit = &call->instance->access.audit;
    int64_t wanted = DEFAULT_DENIALS_SHOWN;
    if (call->count > 3)
        return STATUS_BAD_SUBCOMMAND;
    if (call->count == 3 && call_is(call, 2, "reset")) {
        audit_action(call);
        audit_trim(audit, 0);
        return reply_ok(call->reply);
    }
    if (call->count == 3)
        TRY(call_integer(call, 2, &wanted));
    size_t count = MIN((size_t)MAX(wanted, 0), audit->denials.length);
    reply_array(call->reply, count);
    for (struct link *link = audit->denials.last; count-- > 0; link = link->previous)
        reply_entry(call->reply, entry_of(link), call->store->now_ms);
    return STATUS_OK;
}

void audit_add_info(const struct audit *audit, struct buffer *text)
{
#define X(name, reason, field) \
    buffer_printf(text, "acl_access_denied_" field ":%" PRIu64 "\r\n", audit->denial_counts[DENIAL_##name]);
    DENIAL_LIST(X)
#undef X
}

void audit_free(struct audit *audit)
{
    end_period(audit);
    VECTOR_FREE(&audit->tallies);
    audit_trim(audit, 0);
}
