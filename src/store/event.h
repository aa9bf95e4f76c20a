/* What can happen to a key, under Redis's names for keyspace notifications. */
#pragma once

#include "base/bytes.h"

/* X(name, Redis's name, the letter of its class in `notify-keyspace-events`) */
#define EVENT_LIST(X)                                                        \
    /* A change that WATCH sees, but that has no notification of its own. */ \
    X(NONE, "", ' ')                                                         \
    X(NEW, "new", 'n')                                                       \
    X(KEYMISS, "keymiss", 'm')                                               \
    X(DEL, "del", 'g')                                                       \
    X(EXPIRE, "expire", 'g')                                                 \
    X(PERSIST, "persist", 'g')                                               \
    X(RENAME_FROM, "rename_from", 'g')                                       \
    X(RENAME_TO, "rename_to", 'g')                                           \
    X(MOVE_FROM, "move_from", 'g')                                           \
    X(MOVE_TO, "move_to", 'g')                                               \
    X(COPY_TO, "copy_to", 'g')                                               \
    X(RESTORE, "restore", 'g')                                               \
    X(EXPIRED, "expired", 'x')                                               \
    X(EVICTED, "evicted", 'e')                                               \
    X(SET, "set", '$')                                                       \
    X(SETRANGE, "setrange", '$')                                             \
    X(APPEND, "append", '$')                                                 \
    X(INCRBY, "incrby", '$')                                                 \
    X(INCRBYFLOAT, "incrbyfloat", '$')                                       \
    X(HSET, "hset", 'h')                                                     \
    X(HDEL, "hdel", 'h')                                                     \
    X(HEXPIRE, "hexpire", 'h')                                               \
    X(HPERSIST, "hpersist", 'h')                                             \
    X(HEXPIRED, "hexpired", 'h')                                             \
    X(HINCRBY, "hincrby", 'h')                                               \
    X(HINCRBYFLOAT, "hincrbyfloat", 'h')                                     \
    X(SETBIT, "setbit", '$')                                                 \
    X(PFADD, "pfadd", '$')                                                   \
    X(GEORADIUSSTORE, "georadiusstore", 'z')                                 \
    X(GEOSEARCHSTORE, "geosearchstore", 'z')                                 \
    X(SORTSTORE, "sortstore", 'l')                                           \
    X(LPUSH, "lpush", 'l')                                                   \
    X(RPUSH, "rpush", 'l')                                                   \
    X(LPOP, "lpop", 'l')                                                     \
    X(RPOP, "rpop", 'l')                                                     \
    X(LINSERT, "linsert", 'l')                                               \
    X(LSET, "lset", 'l')                                                     \
    X(LREM, "lrem", 'l')                                                     \
    X(LTRIM, "ltrim", 'l')                                                   \
    X(SADD, "sadd", 's')                                                     \
    X(SREM, "srem", 's')                                                     \
    X(SPOP, "spop", 's')                                                     \
    X(SINTERSTORE, "sinterstore", 's')                                       \
    X(SUNIONSTORE, "sunionstore", 's')                                       \
    X(SDIFFSTORE, "sdiffstore", 's')                                         \
    X(XADD, "xadd", 't')                                                     \
    X(XTRIM, "xtrim", 't')                                                   \
    X(XDEL, "xdel", 't')                                                     \
    X(XSETID, "xsetid", 't')                                                 \
    X(XGROUP_CREATE, "xgroup-create", 't')                                   \
    X(XGROUP_SETID, "xgroup-setid", 't')                                     \
    X(XGROUP_DESTROY, "xgroup-destroy", 't')                                 \
    X(XGROUP_CREATECONSUMER, "xgroup-createconsumer", 't')                   \
    X(XGROUP_DELCONSUMER, "xgroup-delconsumer", 't')                         \
    X(ZADD, "zadd", 'z')                                                     \
    X(ZINCR, "zincr", 'z')                                                   \
    X(ZREM, "zrem", 'z')                                                     \
    X(ZPOPMIN, "zpopmin", 'z')                                               \
    X(ZPOPMAX, "zpopmax", 'z')                                               \
    X(ZREMRANGEBYSCORE, "zremrangebyscore", 'z')                             \
    X(ZREMRANGEBYRANK, "zremrangebyrank", 'z')                               \
    X(ZREMRANGEBYLEX, "zremrangebylex", 'z')                                 \
    X(ZINTERSTORE, "zinterstore", 'z')                                       \
    X(ZUNIONSTORE, "zunionstore", 'z')                                       \
    X(ZDIFFSTORE, "zdiffstore", 'z')                                         \
    X(ZRANGESTORE, "zrangestore", 'z')

enum event {
#define X(name, text, letter) EVENT_##name,
    EVENT_LIST(X)
#undef X
    EVENT_COUNT
};

struct event_notice {
    enum event event;
    unsigned database;
    struct bytes key;
};
