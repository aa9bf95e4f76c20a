#include "commands/expire.h"

#include "commands/families.h"

static bool is_relative(enum deadline_form form)
{
    return form == IN_SECONDS || form == IN_MILLISECONDS;
}

static int64_t unit_ms(enum deadline_form form)
{
    return form == IN_SECONDS || form == AT_SECONDS ? 1000 : 1;
}

enum status call_deadline(struct call *call, size_t index, enum deadline_form form, bool must_be_positive,
                          int64_t *deadline_ms)
{
    int64_t value;
    TRY(call_integer(call, index, &value));
    if ((must_be_positive && value <= 0) || __builtin_mul_overflow(value, unit_ms(form), deadline_ms) ||
        __builtin_add_overflow(*deadline_ms, is_relative(form) ? call->store->now_ms : 0, deadline_ms))
        return reply_error(call->reply, "ERR invalid expire time in '%s' command", call->known->command.name);
    return STATUS_OK;
}

struct conditions {
    bool if_none, if_any, if_later, if_earlier;
};

static enum status parse_conditions(struct call *call, struct conditions *conditions)
{
    for (size_t i = 3; i < call->count; i++) {
        if (call_is(call, i, "nx"))
            conditions->if_none = true;
        else if (call_is(call, i, "xx"))
            conditions->if_any = true;
        else if (call_is(call, i, "gt"))
            conditions->if_later = true;
        else if (call_is(call, i, "lt"))
            conditions->if_earlier = true;
        else
            return reply_error(call->reply, "ERR Unsupported option %.*s", BYTES_ARGS(call->args[i]));
    }
    if (conditions->if_none && (conditions->if_any || conditions->if_later || conditions->if_earlier))
        return reply_error(call->reply,
                           "ERR NX and XX, GT or LT options at the same time are not compatible");
    if (conditions->if_later && conditions->if_earlier)
        return reply_error(call->reply, "ERR GT and LT options at the same time are not compatible");
    return STATUS_OK;
}

/* No deadline counts as the latest of all. */
static bool conditions_hold(struct conditions conditions, int64_t old_ms, int64_t new_ms)
{
    if (old_ms == DEADLINE_NONE)
        return !conditions.if_any && !conditions.if_later;
    return !conditions.if_none && (!conditions.if_later || new_ms > old_ms) &&
           (!conditions.if_earlier || new_ms < old_ms);
}

static enum status set_deadline(struct call *call, enum deadline_form form)
{
    struct conditions conditions = {0};
    int64_t deadline_ms;
    TRY(parse_conditions(call, &conditions));
    TRY(call_deadline(call, 2, form, false, &deadline_ms));
    struct key *key = call_key(call, 1);
    if (call->count > 3 && (store_find(call->store, key) == TYPE_NONE ||
                            !conditions_hold(conditions, store_deadline_ms(key), deadline_ms)))
        return reply_integer(call->reply, 0);
    return reply_integer(call->reply, store_set_deadline(call->store, key, MAX(deadline_ms, 1)));
}

static enum status expire(struct call *call)
{
    return set_deadline(call, IN_SECONDS);
}

static enum status pexpire(struct call *call)
{
    return set_deadline(call, IN_MILLISECONDS);
}

static enum status expireat(struct call *call)
{
    return set_deadline(call, AT_SECONDS);
}

static enum status pexpireat(struct call *call)
{
    return set_deadline(call, AT_MILLISECONDS);
}

static enum status show_deadline(struct call *call, enum deadline_form form)
{
    struct key *key = call_key(call, 1);
    if (store_read(call->store, key) == TYPE_NONE)
        return reply_integer(call->reply, -2);
    int64_t deadline_ms = store_deadline_ms(key);
    if (deadline_ms == DEADLINE_NONE)
        return reply_integer(call->reply, -1);
    uint64_t shown_ms = (uint64_t)(deadline_ms - (is_relative(form) ? call->store->now_ms : 0));
    uint64_t unit = (uint64_t)unit_ms(form);
    return reply_integer(call->reply, (int64_t)((shown_ms + unit / 2) / unit));
}

static enum status ttl(struct call *call)
{
    return show_deadline(call, IN_SECONDS);
}

static enum status pttl(struct call *call)
{
    return show_deadline(call, IN_MILLISECONDS);
}

static enum status expiretime(struct call *call)
{
    return show_deadline(call, AT_SECONDS);
}

static enum status pexpiretime(struct call *call)
{
    return show_deadline(call, AT_MILLISECONDS);
}

static enum status persist(struct call *call)
{
    struct key *key = call_key(call, 1);
    return reply_integer(call->reply, store_find(call->store, key) != TYPE_NONE &&
                                          store_deadline_ms(key) != DEADLINE_NONE &&
                                          store_set_deadline(call->store, key, DEADLINE_NONE));
}

static const struct command COMMANDS[] = {
    {"expire", expire, -3, COMMAND_WRITES_FAST, ONE_KEY, "key seconds [NX|XX|GT|LT]",
     "Has a key deleted after some seconds."},
    {"pexpire", pexpire, -3, COMMAND_WRITES_FAST, ONE_KEY, "key milliseconds [NX|XX|GT|LT]",
     "Has a key deleted after some milliseconds."},
    {"expireat", expireat, -3, COMMAND_WRITES_FAST, ONE_KEY, "key unix-seconds [NX|XX|GT|LT]",
     "Has a key deleted at a Unix time."},
    {"pexpireat", pexpireat, -3, COMMAND_WRITES_FAST, ONE_KEY, "key unix-milliseconds [NX|XX|GT|LT]",
     "Has a key deleted at a Unix time in milliseconds."},
    {"ttl", ttl, 2, COMMAND_PEEKS_FAST, ONE_KEY, "key", "Tells how many seconds a key has left."},
    {"pttl", pttl, 2, COMMAND_PEEKS_FAST, ONE_KEY, "key", "Tells how many milliseconds a key has left."},
    {"expiretime", expiretime, 2, COMMAND_PEEKS_FAST, ONE_KEY, "key", "Tells a key's deadline as Unix time."},
    {"pexpiretime", pexpiretime, 2, COMMAND_PEEKS_FAST, ONE_KEY, "key",
     "Tells a key's deadline as Unix time in milliseconds."},
    {"persist", persist, 2, COMMAND_WRITES_FAST, ONE_KEY, "key", "Takes a key's deadline away."},
    {0},
};

const struct command_family expire_commands = {"generic", "keyspace", COMMANDS};
