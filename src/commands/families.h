/* The families of commands in this folder. */
#pragma once

#include "commands/command.h"

#define FAMILY_LIST(X)       \
    X(string_commands)       \
    X(hash_commands)         \
    X(field_expiry_commands) \
    X(list_commands)         \
    X(set_commands)          \
    X(zset_commands)         \
    X(zset_combine_commands) \
    X(zset_range_commands)   \
    X(stream_commands)       \
    X(stream_read_commands)  \
    X(stream_group_commands) \
    X(stream_info_commands)  \
    X(bitmap_commands)       \
    X(hll_commands)          \
    X(geo_commands)          \
    X(sort_commands)         \
    X(key_commands)          \
    X(dump_commands)         \
    X(expire_commands)       \
    X(database_commands)     \
    X(table_commands)        \
    X(connection_commands)   \
    X(client_commands)       \
    X(transaction_commands)  \
    X(pubsub_commands)       \
    X(latency_commands)      \
    X(trace_commands)        \
    X(eval_commands)         \
    X(function_commands)     \
    X(introspection_commands)

#define X(name) extern const struct command_family name;
FAMILY_LIST(X)
#undef X
