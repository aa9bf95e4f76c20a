#include "commands/registry.h"

#include "commands/call.h"
#include "commands/families.h"

#include <ctype.h>
#include <stdio.h>

/* Skips the values of other options, which might be the word too. */
static struct key_range keys_after_streams(const struct bytes arguments[], size_t count)
{
    size_t at = 1;
    while (at < count && !bytes_is(arguments[at], "streams"))
        at += bytes_is(arguments[at], "group") ? 3 : bytes_is(arguments[at], "noack") ? 1 : 2;
    return (struct key_range){at + 1, at < count ? (count - at - 1) / 2 : 0, 1};
}

static struct key_range key_after_store(const struct bytes arguments[], size_t first, size_t count)
{
    struct key_range range = {.step = 1};
    for (size_t at = first; at + 1 < count; at++) {
        if (bytes_is(arguments[at], "store") || bytes_is(arguments[at], "storedist"))
            range = (struct key_range){++at, 1, 1};
    }
    return range;
}

static struct key_range keys_after_keys(const struct bytes arguments[], size_t count)
{
    size_t at = 6;
    while (at < count && !bytes_is(arguments[at], "keys"))
        at += bytes_is(arguments[at], "auth2") ? 3 : bytes_is(arguments[at], "auth") ? 2 : 1;
    return at < count ? (struct key_range){at + 1, count - at - 1, 1} : (struct key_range){3, count > 3, 1};
}

struct key_range command_counted_keys(const struct command *command, const struct bytes arguments[],
                                      size_t count)
{
    if (command->keys.keyword == KEYWORD_STREAMS)
        return keys_after_streams(arguments, count);
    if (command->keys.keyword == KEYWORD_KEYS)
        return keys_after_keys(arguments, count);
    if (command->keys.keyword == KEYWORD_STORE)
        return key_after_store(arguments, (size_t)command->keys.keyword_from, count);
    size_t at = (size_t)command->keys.count_at;
    int64_t keys;
    if (at == 0 || at >= count || !bytes_to_i64(arguments[at], &keys) || keys < 0 ||
        (uint64_t)keys >= count - at)
        return (struct key_range){.step = 1};
    return (struct key_range){at + 1, (size_t)keys, 1};
}

/* A name's first and last bytes, in lower case if they are letters: all of it if it has at most eight. */
static ALWAYS_INLINE uint64_t signature_of(struct bytes name)
{
    const uint8_t *data = (const uint8_t *)name.data;
    if (name.length >= 4)
        return (load_u32(data) | (uint64_t)load_u32(data + name.length - 4) << 32) | 0x2020202020202020U;
    return name.length ? (data[0] | data[name.length / 2] << 8 | data[name.length - 1] << 16) | 0x202020U : 0;
}

static size_t first_slot(uint64_t signature)
{
    return (signature * 0x9e3779b97f4a7c15U >> 40) % REGISTRY_SLOTS;
}

bool known_command_is(const struct known_command *known, struct bytes name)
{
    return known->name_length == name.length && known->signature == signature_of(name) &&
           (name.length <= 8 || bytes_is(name, known->called));
}

const struct known_command *registry_find(const struct registry *registry, struct bytes name)
{
    size_t slot = first_slot(signature_of(name));
    while (registry->slots[slot] && !known_command_is(registry->slots[slot], name))
        slot = (slot + 1) % REGISTRY_SLOTS;
    return registry->slots[slot];
}

const struct known_command *registry_find_subcommand(const struct known_command *parent, struct bytes name)
{
    for (size_t i = 1; i <= parent->subcommand_count; i++) {
        if (bytes_is(name, parent[i].command.name))
            return &parent[i];
    }
    return NULL;
}

const struct known_command *registry_find_original(const struct registry *registry, struct bytes name)
{
    for (size_t i = 0; i < registry->count; i++) {
        if (bytes_is(name, registry->commands[i].stats->name))
            return &registry->commands[i];
    }
    return NULL;
}

const struct known_command *registry_lookup(const struct registry *registry, const struct bytes arguments[],
                                            size_t count)
{
    const struct known_command *known = registry_find(registry, arguments[0]);
    if (LIKELY(!known || known->subcommand_count == 0 || count < 2))
        return known;
    const struct known_command *subcommand = registry_find_subcommand(known, arguments[1]);
    return subcommand ? subcommand : known;
}

static enum status help(struct call *call)
{
    const struct known_command *parent = call->known->parent;
    char name[COMMAND_NAME_SIZE];
    reply_array(call->reply, 1 + 2 * parent->subcommand_count);
    reply_simple(call->reply, "%s <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
                 command_shouted(parent->command.name, name));
    for (size_t i = 1; i <= parent->subcommand_count; i++) {
        const struct command *command = &parent[i].command;
        reply_simple(call->reply, "%s%s%s", command_shouted(command->name, name),
                     command->usage[0] ? " " : "", command->usage);
        reply_simple(call->reply, "    %s", command->summary);
    }
    return STATUS_OK;
}

const char *command_shouted(const char *name, char room[COMMAND_NAME_SIZE])
{
    for (size_t i = 0; i == 0 || name[i - 1]; i++)
        room[i] = (char)toupper((unsigned char)name[i]);
    return room;
}

/* `hint` is where they are if the engine before had the same commands. */
static struct command_stats *stats_named(command_stats_vector *all, const char *name, size_t hint)
{
    for (size_t i = 0; i < all->count; i++) {
        struct command_stats *stats = all->items[(hint + i) % all->count];
        if (strcmp(stats->name, name) == 0)
            return stats;
    }
    struct command_stats *stats = memory_allocate_zeroed(sizeof *stats);
    snprintf(stats->name, sizeof stats->name, "%s", name);
    VECTOR_PUSH(all, stats);
    return stats;
}

static struct known_command *add_known(struct registry *registry, const struct command_family *family,
                                       struct known_command *parent, const struct command *command,
                                       command_stats_vector *stats)
{
    ASSERT(registry->count < REGISTRY_MAX_COMMANDS);
    char name[COMMAND_NAME_SIZE];
    snprintf(name, sizeof name, "%s%s%s", parent ? parent->command.name : "", parent ? "|" : "",
             command->name);
    struct known_command *known = &registry->commands[registry->count];
    *known = (struct known_command){*command,
                                    signature_of(bytes_of(command->name)),
                                    strlen(command->name),
                                    stats_named(stats, name, registry->count),
                                    family,
                                    parent};
    known->traits = traits_of(known);
    known->called = command->name;
    registry->count++;
    if (parent)
        parent->subcommand_count++;
    return known;
}

static void give_slot(struct registry *registry, const struct known_command *known)
{
    size_t slot = first_slot(known->signature);
    while (registry->slots[slot])
        slot = (slot + 1) % REGISTRY_SLOTS;
    registry->slots[slot] = known;
}

void registry_rename(struct registry *registry, const char *from, const char *to)
{
    const struct known_command *found = registry_find(registry, bytes_of(from));
    memset(registry->slots, 0, sizeof registry->slots);
    for (struct known_command *known = registry->commands; known < registry->commands + registry->count;
         known += 1 + known->subcommand_count) {
        if (known == found) {
            known->called = to;
            known->name_length = strlen(to);
            known->signature = signature_of(bytes_of(to));
        }
        if (known->name_length > 0)
            give_slot(registry, known);
    }
}

void registry_add(struct registry *registry, const struct command_family *family, command_stats_vector *stats)
{
    static const struct command help_command = {
        "help", help, 2, COMMAND_ANYTIME, NO_KEYS, "", "Shows this text."};

    for (const struct command *command = family->commands; command->name; command++) {
        ASSERT(!registry_find(registry, bytes_of(command->name)));
        struct known_command *known = add_known(registry, family, NULL, command, stats);
        give_slot(registry, known);

        if (!command->subcommands)
            continue;
        for (const struct command *subcommand = command->subcommands; subcommand->name; subcommand++)
            add_known(registry, family, known, subcommand, stats);
        add_known(registry, family, known, &help_command, stats);
    }
}

void registry_init(struct registry *registry, command_stats_vector *stats)
{
    registry->count = 0;
    memset(registry->slots, 0, sizeof registry->slots);
#define X(name) registry_add(registry, &(name), stats);
    FAMILY_LIST(X)
#undef X
}
