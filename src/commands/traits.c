#include "commands/traits.h"

#include "base/words.h"
#include "commands/registry.h"

#include <ctype.h>

/* In these lists a command stands for all its subcommands too. */

static const char GUARDED_WITH_ANY_PASSWORD[] = " flushall flushdb swapdb debug ";

static const char GUARDED_WITH_ADMIN_PASSWORD[] =
    " config|set config|rewrite replicaof slaveof failover shutdown cron table|drop monitor keys acl|setuser "
    " acl|deluser acl|load acl|save replicate replconf sync psync "
    " cluster|failover shard|take shard|handover shard|adopt shard|purge ";

static const char ALSO_LOGGED[] = " client|kill client|pause client|unpause client|unblock config|resetstat "
                                  " slowlog|reset latency|reset save bgsave bgrewriteaof migrate ";

/* A command that is not listed needs the most rights that its flags could call for. */
static const char *const NAMINGS[NAMING_KINDS] = {
    [NAMING_GLANCES] =
        (" exists touch type watch strlen hexists hlen hstrlen llen scard sismember zcard object "
         " memory|usage xlen "),
    [NAMING_WRITES] =
        (" del unlink expire pexpire expireat pexpireat persist restore setnx setex psetex mset "
         " msetnx append setrange hset hmset hsetnx hdel lpush rpush lpushx rpushx linsert lset "
         " lrem ltrim sadd srem zadd zrem zremrangebyrank zremrangebyscore zremrangebylex "
         " xadd xdel xtrim xsetid xack xgroup xclaim xautoclaim hexpire hpexpire hexpireat hpexpireat "
         "hpersist "
         " hsetex pfadd geoadd "),
    [NAMING_STORES] = (" bitop sinterstore sunionstore sdiffstore zinterstore zunionstore zdiffstore "
                       " zrangestore geosearchstore "),
    [NAMING_COPIES] = " copy georadius georadiusbymember ",
    [NAMING_MERGES] = " pfmerge ",
    [NAMING_MOVES] = " rename renamenx lmove blmove rpoplpush brpoplpush smove ",
    [NAMING_SCRIPT] = " eval evalsha fcall ",
    [NAMING_SET] = " set ",
    [NAMING_BITFIELD] = " bitfield ",
    [NAMING_SORT] = " sort sort_ro ",
    [NAMING_ANY_KEY] = " table|top table|query ",
    [NAMING_PUBLISHES] = " publish spublish ",
    [NAMING_CHANNELS] = " subscribe ssubscribe ",
    [NAMING_PATTERNS] = " psubscribe ",
    [NAMING_NOTHING] = " sunsubscribe ",
};

/* A command is in its family's category, in those of its flags, and in those that list it. */
static const struct {
    const char *name;
    unsigned flags;
    const char *others;
} CATEGORIES[] = {
    {"keyspace"},
    {"read", COMMAND_READONLY},
    {"write", COMMAND_WRITE},
    {"set", 0, " sort sort_ro "},
    {"sortedset", 0, " sort sort_ro "},
    {"list", 0, " sort sort_ro "},
    {"hash"},
    {"string"},
    {"bitmap"},
    {"hyperloglog"},
    {"geo"},
    {"stream"},
    {"pubsub"},
    {"admin", COMMAND_ADMIN, " role lastsave "},
    {"fast", COMMAND_FAST},
    {"slow"},
    {"blocking", COMMAND_BLOCKING},
    {"dangerous", COMMAND_ADMIN | COMMAND_DANGEROUS},
    {"connection", 0, " wait waitaof asking readonly readwrite "},
    {"transaction"},
    {"scripting"},
};

static const char OTHER_COMMANDS_OF_REDIS[] =
    " module debug sentinel restore-asking lolwut pfdebug pfselftest memory|doctor memory|malloc-stats "
    " function|dump function|restore cluster|bumpepoch cluster|count-failure-reports cluster|delslotsrange "
    " cluster|flushslots cluster|links cluster|reset cluster|saveconfig cluster|set-config-epoch ";

static bool is_listed(const struct known_command *known, const char *list)
{
    return list && (words_hold(list, known->stats->name) ||
                    (known->parent && words_hold(list, known->parent->stats->name)));
}

static uint32_t categories_of(const struct known_command *known)
{
    const char *own = known->command.handler ? known->family->category : NULL;
    uint32_t categories = own ? category_bit(bytes_of(own)) : 0;
    for (size_t i = 0; i < COUNT_OF(CATEGORIES); i++) {
        if (known->command.flags & CATEGORIES[i].flags || is_listed(known, CATEGORIES[i].others))
            categories |= 1U << i;
    }
    return known->command.flags & COMMAND_FAST ? categories : categories | category_bit(BYTES("slow"));
}

struct traits traits_of(const struct known_command *known)
{
    struct traits traits = {.categories = categories_of(known)};
    if (known->parent && strcmp(known->command.name, "help") == 0)
        return traits;
    traits.guard = is_listed(known, GUARDED_WITH_ANY_PASSWORD)     ? GUARD_WITH_ANY_PASSWORD
                   : is_listed(known, GUARDED_WITH_ADMIN_PASSWORD) ? GUARD_WITH_ADMIN_PASSWORD
                                                                   : GUARD_NEVER;
    for (enum naming naming = 0; naming < NAMING_KINDS; naming++)
        traits.naming = is_listed(known, NAMINGS[naming]) ? naming : traits.naming;
    traits.is_watched = traits.guard != GUARD_NEVER || is_listed(known, ALSO_LOGGED);
    return traits;
}

const char *category_name(size_t number)
{
    return number < COUNT_OF(CATEGORIES) ? CATEGORIES[number].name : NULL;
}

uint32_t category_bit(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(CATEGORIES); i++) {
        if (bytes_is(name, CATEGORIES[i].name))
            return 1U << i;
    }
    return 0;
}

bool is_command_of_redis(struct bytes name)
{
    char lower[COMMAND_NAME_SIZE] = "";
    for (size_t i = 0; i < name.length; i++) {
        if (name.length >= sizeof lower || !isgraph((unsigned char)name.data[i]))
            return false;
        lower[i] = (char)tolower((unsigned char)name.data[i]);
    }
    if (words_hold(OTHER_COMMANDS_OF_REDIS, lower))
        return true;
    lower[strcspn(lower, "|")] = '\0';
    return words_hold(OTHER_COMMANDS_OF_REDIS, lower);
}

static bool has_word(const struct bytes arguments[], size_t first, size_t count, const char *word)
{
    while (first < count && !bytes_is(arguments[first], word))
        first++;
    return first < count;
}

static bool bitfield_only_gets(const struct bytes arguments[], size_t count)
{
    size_t at = 2;
    while (at < count && (bytes_is(arguments[at], "get") || bytes_is(arguments[at], "overflow")))
        at += bytes_is(arguments[at], "get") ? 3 : 2;
    return at == count;
}

static bool is_sort_lookup(struct bytes option)
{
    return bytes_is(option, "by") || bytes_is(option, "get");
}

/* The key after the last STORE, if there is one. */
static struct key_range sort_destination(const struct bytes arguments[], size_t count)
{
    struct key_range range = {.step = 1};
    for (size_t i = 2; i + 1 < count; i++) {
        if (bytes_is(arguments[i], "store"))
            range = (struct key_range){++i, 1, 1};
        else if (is_sort_lookup(arguments[i]))
            i++;
    }
    return range;
}

struct named_keys request_keys(const struct known_command *known, const struct bytes arguments[],
                               size_t count)
{
    static const enum key_right rights[NAMING_KINDS][2] = {
        [NAMING_WRITES] = {KEY_WRITE, KEY_WRITE}, [NAMING_STORES] = {KEY_WRITE, KEY_READ},
        [NAMING_COPIES] = {KEY_READ, KEY_WRITE},  [NAMING_MOVES] = {KEY_BOTH, KEY_WRITE},
        [NAMING_MERGES] = {KEY_BOTH, KEY_READ},   [NAMING_SORT] = {KEY_READ, KEY_WRITE},
        [NAMING_SCRIPT] = {KEY_BOTH, KEY_BOTH},
    };
    const struct command *command = &known->command;
    enum naming naming = known->traits.naming;
    struct named_keys keys = {
        {key_spec_range(command->keys, count), command_counted_keys(command, arguments, count)},
        rights[naming][0],
        rights[naming][1]};
    if (naming == NAMING_PLAIN || naming == NAMING_ANY_KEY) {
        keys.first = keys.others = command->flags & COMMAND_WRITE ? KEY_BOTH : KEY_READ;
    } else if (naming == NAMING_SET) {
        keys.first = has_word(arguments, 3, count, "get") ? KEY_BOTH : KEY_WRITE;
    } else if (naming == NAMING_BITFIELD) {
        keys.first = bitfield_only_gets(arguments, count) ? KEY_READ : KEY_BOTH;
    } else if (naming == NAMING_SORT && command->flags & COMMAND_WRITE) {
        keys.ranges[1] = sort_destination(arguments, count);
    }
    return keys;
}

size_t request_unnamed_read(const struct known_command *known, const struct bytes arguments[], size_t count)
{
    for (size_t i = 2; known->traits.naming == NAMING_SORT && i + 1 < count; i++) {
        if (is_sort_lookup(arguments[i]) && memchr(arguments[i + 1].data, '*', arguments[i + 1].length))
            return i;
        i += is_sort_lookup(arguments[i]) || bytes_is(arguments[i], "store");
    }
    return known->traits.naming == NAMING_ANY_KEY ? 0 : count;
}
