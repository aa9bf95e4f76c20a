/* What a command, or a request to the store, came to. Each error has the text that a client is sent. */
#pragma once

#include "base/macros.h"

#define STATUS_LIST(X)                                                                                       \
    X(OK, "OK")                                                                                              \
    /* The command changed nothing, and is to be run again once its connection is woken. */                  \
    X(NOT_YET, "ERR this command cannot wait here")                                                          \
    /* The handler wrote an error of its own. */                                                             \
    X(REPLIED, "ERR")                                                                                        \
    X(WRONG_ARITY, "ERR wrong number of arguments")                                                          \
    X(BAD_SUBCOMMAND, "ERR unknown subcommand or wrong number of arguments")                                 \
    X(NOT_FOUND, "ERR no such key")                                                                          \
    X(WRONG_TYPE, "WRONGTYPE Operation against a key holding the wrong kind of value")                       \
    X(SYNTAX, "ERR syntax error")                                                                            \
    X(NOT_INTEGER, "ERR value is not an integer or out of range")                                            \
    X(NOT_FLOAT, "ERR value is not a valid float")                                                           \
    X(NOT_POSITIVE, "ERR value is out of range, must be positive")                                           \
    X(OUT_OF_RANGE, "ERR value is out of range")                                                             \
    X(OVERFLOW, "ERR increment or decrement would overflow")                                                 \
    X(NOT_FINITE, "ERR increment would produce NaN or Infinity")                                             \
    X(FIELD_NOT_INTEGER, "ERR hash value is not an integer")                                                 \
    X(FIELD_NOT_FLOAT, "ERR hash value is not a float")                                                      \
    X(STRING_TOO_LONG, "ERR string exceeds maximum allowed size (proto-max-bulk-len)")                       \
    X(NOT_SKETCH, "WRONGTYPE Key is not a valid HyperLogLog string value.")                                  \
    X(DAMAGED_SKETCH, "INVALIDOBJ Corrupted HLL object detected")                                            \
    X(BAD_DATABASE, "ERR DB index is out of range")                                                          \
    X(SAME_OBJECT, "ERR source and destination objects are the same")                                        \
    X(BAD_STREAM_ID, "ERR Invalid stream ID specified as stream command argument")                           \
    X(BAD_CURSOR, "ERR invalid cursor")                                                                      \
    X(NO_TABLE, "ERR no such table")                                                                         \
    X(TABLE_OF_OTHER_TYPE, "ERR a table of another type has this pattern; drop it first")                    \
    X(TOO_MANY_TABLES, "ERR a database holds at most 1024 tables")                                           \
    X(TOO_MANY_FIELDS, "ERR a table has at most 63 fields, with names of at most 63 bytes")                  \
    X(BAD_PATTERN, "ERR a pattern has exactly one '*', with no digit beside it, and at most 200 bytes")      \
    X(OUT_OF_MEMORY, "OOM command not allowed when used memory > 'maxmemory'.")                              \
    X(NO_ROOM, "OOM The machine has too little memory left for this command")                                \
    X(REPLY_TOO_LONG,                                                                                        \
      "OOM The reply is over maxmemory-clients, or the memory that is left. Any writes stand")               \
    X(COLD_FAILED, "IOERR Some rows cannot be read")                                                         \
    X(READ_ONLY, "READONLY You can't write against a read only replica.")                                    \
    X(NO_REPLICAS, "NOREPLICAS Not enough good replicas to write.")                                          \
    X(PRIMARY_DOWN, "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")      \
    X(CLUSTER_DOWN, "CLUSTERDOWN The cluster is down")                                                       \
    X(LOADING, "LOADING Suanpan is loading the dataset in memory")                                           \
    X(SNAPSHOT_FAILED, "MISCONF Snapshots are failing, so writes are refused (stop-writes-on-bgsave-error)") \
    X(LOG_FAILED, "MISCONF Errors writing to the log")

enum status {
#define X(name, message) STATUS_##name,
    STATUS_LIST(X)
#undef X
};

/* Starts with Redis's error code. */
const char *status_message(enum status status);

/* Returns from the caller unless the status is STATUS_OK. */
#define TRY(expression)                   \
    do {                                  \
        enum status tried = (expression); \
        if (UNLIKELY(tried != STATUS_OK)) \
            return tried;                 \
    } while (0)

/* For reads to which a missing key is simply empty. */
static inline enum status status_allow_missing(enum status status)
{
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

/* Why something that involves files or settings failed, in words for the operator. */
struct failure {
    char message[512];
};

/* Always returns false, so that a caller can return it. */
bool failure_set(struct failure *failure, const char *format, ...) PRINTF_LIKE(2);

/* The same, followed by the text of an errno value. */
bool failure_set_errno(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3);
