/* What access control has to know of each command, beyond its row in its family's table. Any thread. */
#pragma once

#include "commands/command.h"

struct known_command;

/* When a command starts to need `admin-password`. */
enum guard {
    GUARD_NEVER,
    GUARD_WITH_ADMIN_PASSWORD,
    GUARD_WITH_ANY_PASSWORD,
};

/* How a command uses the keys or channels that it names. */
enum naming {
    NAMING_PLAIN,   /* it reads them, and if it is a write, writes them too */
    NAMING_GLANCES, /* it tells only that they exist, or their size */
    NAMING_WRITES,  /* it tells nothing of what they held */
    NAMING_STORES,  /* it writes the first, and reads the rest */
    NAMING_COPIES,  /* it reads the first, and writes the rest */
    NAMING_MERGES,  /* it reads and writes the first, and reads the rest */
    NAMING_MOVES,   /* it reads and writes the first, and writes the rest */
    NAMING_SCRIPT,  /* it may do anything to them */
    NAMING_SET,     /* these three depend on their options */
    NAMING_BITFIELD,
    NAMING_SORT,
    NAMING_ANY_KEY,   /* it reads keys that it does not name */
    NAMING_PUBLISHES, /* the first argument is a channel */
    NAMING_CHANNELS,  /* all are */
    NAMING_PATTERNS,  /* all are patterns of channels */
    NAMING_NOTHING,
    NAMING_KINDS,
};

struct traits {
    bool is_watched; /* it is guarded, or logged */
    enum guard guard;
    enum naming naming;
    uint32_t categories; /* by their numbers */
};

/* Once the command's name, family and parent are set. */
struct traits traits_of(const struct known_command *known);

/* NULL past the last. */
const char *category_name(size_t number);

/* In any case; 0 if there is none. */
uint32_t category_bit(struct bytes name);

/* Whether Redis has this command, such as "module" or "memory|doctor", though Suanpan may not. Config files
 * and ACL rules may name those. */
bool is_command_of_redis(struct bytes name);

enum key_right {
    KEY_EITHER = 0,
    KEY_READ = 1 << 0,
    KEY_WRITE = 1 << 1,
    KEY_BOTH = KEY_READ | KEY_WRITE,
};

/* The keys that a request names, in order, and the rights that it needs to the first and to the others. */
struct named_keys {
    struct key_range ranges[2];
    enum key_right first, others;
};

struct named_keys request_keys(const struct known_command *known, const struct bytes arguments[],
                               size_t count);

/* The argument, SORT's BY or GET or a command's name, by which a request reads keys that it does not name.
 * `count` if there is none. */
size_t request_unnamed_read(const struct known_command *known, const struct bytes arguments[], size_t count);
