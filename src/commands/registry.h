/* Finds commands by name. It points into the engine's code, so it lives on the stack, and each engine builds
 * its own. The statistics outlast it. */
#pragma once

#include "base/vector.h"
#include "commands/traits.h"

enum {
    REGISTRY_MAX_COMMANDS = 512,
    REGISTRY_SLOTS = 2048,
    COMMAND_NAME_SIZE = 40,
};

struct command_stats {
    uint64_t calls, duration_ns, rejected, failed;
    struct histogram *histogram;  /* owned, or NULL */
    char name[COMMAND_NAME_SIZE]; /* in full, such as "config|get" */
};

typedef VECTOR(struct command_stats *) command_stats_vector;

struct known_command {
    struct command command;
    uint64_t signature; /* of `called` */
    size_t name_length;
    struct command_stats *stats;
    const struct command_family *family;
    const struct known_command *parent;
    size_t subcommand_count; /* they follow it */
    struct traits traits;
    const char *called; /* its name, unless `rename-command` gives it another, or "" for none */
};

struct registry {
    size_t count;
    struct known_command commands[REGISTRY_MAX_COMMANDS];
    const struct known_command *slots[REGISTRY_SLOTS];
};

/* Starts with the families of this module. */
void registry_init(struct registry *registry, command_stats_vector *stats);
void registry_add(struct registry *registry, const struct command_family *family,
                  command_stats_vector *stats);

bool known_command_is(const struct known_command *known, struct bytes name);

/* A command, never a subcommand; NULL if there is none. */
const struct known_command *registry_find(const struct registry *registry, struct bytes name);

const struct known_command *registry_find_subcommand(const struct known_command *parent, struct bytes name);

/* By the name that it has unless renamed, such as "get" or "config|get". */
const struct known_command *registry_find_original(const struct registry *registry, struct bytes name);

/* Does nothing if there is no such command. `to` must outlive the registry. */
void registry_rename(struct registry *registry, const char *from, const char *to);

/* What a request asks for: the subcommand if it names one that exists, else the command, or NULL. */
const struct known_command *registry_lookup(const struct registry *registry, const struct bytes arguments[],
                                            size_t count);

/* A command's name in upper case. Returns `room`. */
const char *command_shouted(const char *name, char room[COMMAND_NAME_SIZE]);
