/* COMMAND: the tables of commands, as clients ask for them. */
#include "base/glob.h"
#include "commands/call.h"
#include "commands/families.h"

/* SORT finds keys by its options, which no key spec can say. */
static bool is_sort(const struct known_command *known)
{
    return known->family == &sort_commands;
}

static void reply_flags(struct reply *reply, const struct known_command *known)
{
    const struct command *command = &known->command;
    bool has_movable_keys = command->keys.count_at || command->keys.keyword || is_sort(known);
    static const char *const names[] = {
#define X(name, text) text,
        COMMAND_FLAG_LIST(X)
#undef X
    };
    size_t start = reply_length(reply), count = has_movable_keys;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (command->flags >> i & 1 && names[i][0]) {
            reply_simple(reply, "%s", names[i]);
            count++;
        }
    }
    if (has_movable_keys)
        reply_simple(reply, "movablekeys");
    reply_heading_at(reply, start, reply_set, count);
}

/* Coarser than Redis's, which tell a command's keys apart. */
static void reply_key_flags(struct reply *reply, const struct command *command)
{
    bool writes = command->flags & COMMAND_WRITE;
    reply_set(reply, 2 + (size_t)writes);
    reply_simple(reply, writes ? "RW" : "RO");
    reply_simple(reply, "access");
    if (writes)
        reply_simple(reply, "update");
}

static void reply_search(struct reply *reply, const char *name, const char *type, size_t spec_pairs)
{
    reply_text(reply, name);
    reply_map(reply, 2);
    reply_named_text(reply, "type", type);
    reply_text(reply, "spec");
    reply_map(reply, spec_pairs);
}

static void reply_key_spec(struct reply *reply, const struct command *command, bool counted)
{
    struct key_spec keys = command->keys;
    reply_map(reply, 3);
    reply_text(reply, "flags");
    reply_key_flags(reply, command);
    reply_search(reply, "begin_search", "index", 1);
    reply_named_integer(reply, "index", counted ? keys.count_at : keys.first);
    reply_search(reply, "find_keys", counted ? "keynum" : "range", 3);
    if (counted) {
        reply_named_integer(reply, "keynumidx", 0);
        reply_named_integer(reply, "firstkey", 1);
        reply_named_integer(reply, "keystep", 1);
    } else {
        reply_named_integer(reply, "lastkey", keys.last < 0 ? keys.last : keys.last - keys.first);
        reply_named_integer(reply, "keystep", keys.step);
        reply_named_integer(reply, "limit", 0);
    }
}

static void reply_keyword_spec(struct reply *reply, const struct command *command, const char *keyword)
{
    bool takes_half = command->keys.keyword == KEYWORD_STREAMS;
    reply_map(reply, 3);
    reply_text(reply, "flags");
    reply_key_flags(reply, command);
    reply_search(reply, "begin_search", "keyword", 2);
    reply_named_text(reply, "keyword", keyword);
    reply_named_integer(reply, "startfrom", command->keys.keyword_from);
    reply_search(reply, "find_keys", "range", 3);
    reply_named_integer(reply, "lastkey", command->keys.keyword == KEYWORD_STORE ? 0 : -1);
    reply_named_integer(reply, "keystep", 1);
    reply_named_integer(reply, "limit", takes_half ? 2 : 0);
}

static void reply_info(struct reply *reply, const struct known_command *known)
{
    struct command shown = known->command, *command = &shown;
    if (command->keys.keyword == KEYWORD_KEYS) {
        shown.keys.first = shown.keys.last = 3;
        shown.keys.step = 1;
    }
    reply_array(reply, 10);
    reply_text(reply, known->stats->name);
    reply_integer(reply, command->arity);
    reply_flags(reply, known);
    reply_integer(reply, command->keys.first);
    reply_integer(reply, command->keys.last);
    reply_integer(reply, command->keys.step);

    reply_set(reply, (size_t)__builtin_popcount(known->traits.categories));
    for (size_t i = 0; category_name(i); i++) {
        if (known->traits.categories >> i & 1)
            reply_simple(reply, "@%s", category_name(i));
    }
    reply_set(reply, 0);

    static const char *const keywords[][3] = {
        [KEYWORD_STREAMS] = {"STREAMS"}, [KEYWORD_KEYS] = {"KEYS"}, [KEYWORD_STORE] = {"STORE", "STOREDIST"}};
    size_t start = reply_length(reply),
           specs = (size_t)(command->keys.first != 0) + (command->keys.count_at != 0);
    if (command->keys.first)
        reply_key_spec(reply, command, false);
    if (command->keys.count_at)
        reply_key_spec(reply, command, true);
    for (const char *const *word = keywords[command->keys.keyword]; *word; word++, specs++)
        reply_keyword_spec(reply, command, *word);
    reply_heading_at(reply, start, reply_set, specs);
    (known->subcommand_count ? reply_array : reply_set)(reply, known->subcommand_count);
    for (size_t i = 1; i <= known->subcommand_count; i++)
        reply_info(reply, known + i);
}

/* The name, then a map. */
static void reply_docs(struct reply *reply, const struct known_command *known)
{
    reply_text(reply, known->stats->name);
    reply_map(reply, 2 + (size_t)(known->subcommand_count > 0) + (known->command.usage[0] != '\0'));
    reply_named_text(reply, "summary", known->command.summary);
    reply_named_text(reply, "group", known->family->group);
    if (known->command.usage[0]) {
        /* redis-cli shows an argument's name as its hint, so the whole usage goes as one. */
        reply_text(reply, "arguments");
        reply_array(reply, 1);
        reply_map(reply, 2);
        reply_named_text(reply, "name", known->command.usage);
        reply_named_text(reply, "type", "string");
    }
    if (known->subcommand_count == 0)
        return;
    reply_text(reply, "subcommands");
    reply_map(reply, known->subcommand_count);
    for (size_t i = 1; i <= known->subcommand_count; i++)
        reply_docs(reply, known + i);
}

/* Also takes "config|get". */
static const struct known_command *find_by_full_name(const struct registry *registry, struct bytes name)
{
    const char *bar = memchr(name.data, '|', name.length);
    size_t length = bar ? (size_t)(bar - name.data) : name.length;
    const struct known_command *known = registry_find(registry, bytes_head(name, length));
    return known && bar ? registry_find_subcommand(known, bytes_slice(name, length + 1, name.length)) : known;
}

static size_t count_top_level(const struct registry *registry)
{
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++)
        count += !registry->commands[i].parent;
    return count;
}

/* Describes the named commands, or all. Returns how many elements that made. */
static size_t describe_each(struct call *call, void (*describe)(struct reply *, const struct known_command *),
                            bool null_for_unknown)
{
    const struct registry *registry = call->registry;
    if (call->count <= 2) {
        for (size_t i = 0; i < registry->count; i += 1 + registry->commands[i].subcommand_count)
            describe(call->reply, &registry->commands[i]);
        return count_top_level(registry);
    }
    size_t count = 0;
    for (size_t i = 2; i < call->count; i++) {
        const struct known_command *known = find_by_full_name(registry, call->args[i]);
        if (known)
            describe(call->reply, known);
        else if (null_for_unknown)
            reply_null(call->reply);
        count += known || null_for_unknown;
    }
    return count;
}

static enum status command_info(struct call *call)
{
    size_t start = reply_length(call->reply);
    return reply_heading_at(call->reply, start, reply_array, describe_each(call, reply_info, true));
}

static enum status command_docs(struct call *call)
{
    size_t start = reply_length(call->reply);
    return reply_heading_at(call->reply, start, reply_map, describe_each(call, reply_docs, false));
}

static enum status command_count(struct call *call)
{
    return reply_integer(call->reply, (int64_t)count_top_level(call->registry));
}

static bool passes_filter(const struct call *call, const struct known_command *known)
{
    if (call->count == 2)
        return true;
    if (call_is(call, 3, "pattern"))
        return glob_matches(call->args[4], bytes_of(known->stats->name), true);
    return call_is(call, 3, "aclcat") && known->traits.categories & category_bit(call->args[4]);
}

static enum status command_list(struct call *call)
{
    if (call->count != 2 &&
        (call->count != 5 || !call_is(call, 2, "filterby") ||
         !(call_is(call, 3, "pattern") || call_is(call, 3, "aclcat") || call_is(call, 3, "module"))))
        return STATUS_SYNTAX;
    size_t start = reply_length(call->reply), count = 0;
    for (size_t i = 0; i < call->registry->count; i++) {
        if (passes_filter(call, &call->registry->commands[i])) {
            reply_text(call->reply, call->registry->commands[i].stats->name);
            count++;
        }
    }
    return reply_heading_at(call->reply, start, reply_array, count);
}

static enum status reply_keys(struct call *call, bool with_flags)
{
    const struct bytes *arguments = call->args + 2;
    size_t count = call->count - 2;
    const struct known_command *known = registry_lookup(call->registry, arguments, count);
    if (!known || (known->subcommand_count > 0 && count > 1))
        return reply_error(call->reply, "ERR Invalid command specified");
    const struct command *command = &known->command;
    if (!command->keys.first && !command->keys.count_at && !command->keys.keyword)
        return reply_error(call->reply, "ERR The command has no key arguments");
    if (!command_takes(command, count))
        return reply_error(call->reply, "ERR Invalid number of arguments specified for command");
    struct named_keys keys = request_keys(known, arguments, count);
    const struct key_range *ranges = keys.ranges;
    if ((command->keys.count_at || command->keys.keyword == KEYWORD_STREAMS) && ranges[1].count == 0 &&
        !(command->flags & COMMAND_SCRIPT))
        return reply_error(call->reply, "ERR Invalid arguments specified for command");

    reply_array(call->reply, ranges[0].count + ranges[1].count);
    for (const struct key_range *range = ranges; range < ranges + COUNT_OF(keys.ranges); range++) {
        for (size_t i = 0; i < range->count; i++) {
            if (with_flags)
                reply_array(call->reply, 2);
            reply_bulk(call->reply, arguments[range->first + i * range->step]);
            if (with_flags)
                reply_key_flags(call->reply, command);
        }
    }
    return STATUS_OK;
}

static enum status command_getkeys(struct call *call)
{
    return reply_keys(call, false);
}

static enum status command_getkeysandflags(struct call *call)
{
    return reply_keys(call, true);
}

static const struct command SUBCOMMANDS[] = {
    {"count", command_count, 2, COMMAND_ANYTIME, NO_KEYS, "", "Counts the commands."},
    {"list", command_list, -2, COMMAND_ANYTIME, NO_KEYS,
     "[FILTERBY ACLCAT category|PATTERN pattern|MODULE name]", "Lists the names of commands."},
    {"info", command_info, -2, COMMAND_ANYTIME, NO_KEYS, "[name ...]",
     "Tells the arity, flags and keys of commands."},
    {"docs", command_docs, -2, COMMAND_ANYTIME, NO_KEYS, "[name ...]", "Tells what commands do and take."},
    {"getkeys", command_getkeys, -3, COMMAND_ANYTIME, NO_KEYS, "command [arg ...]",
     "Picks the keys out of a request."},
    {"getkeysandflags", command_getkeysandflags, -3, COMMAND_ANYTIME, NO_KEYS, "command [arg ...]",
     "Picks the keys out of a request, each with how it is used."},
    {0},
};

static const struct command COMMANDS[] = {
    {"command", command_info, -1, COMMAND_ANYTIME, NO_KEYS, "", "Describes the server's commands.",
     SUBCOMMANDS},
    {0},
};

const struct command_family introspection_commands = {"server", "connection", COMMANDS};
