/* A connection to a server, for single commands and for pipelines. Losing it is fatal. */
#pragma once

#include "base/buffer.h"
#include "cli/address.h"
#include "cli/passing_reply.h"

/* Connects, logs in, selects the database, and waits until the server has loaded its data. */
redisContext *connection_open(const struct address *address);
void connection_close(redisContext *connection);

/* Runs a command given in hiredis's format. The caller frees the reply with freeReplyObject.
 * connection_try returns an error reply, where connection_call fails on it. */
redisReply *connection_try(redisContext *connection, const char *format, ...);
redisReply *connection_call(redisContext *connection, const char *format, ...);

/* These two are for replies that may be large, which the caller frees with passing_reply_free. */
redisReply *connection_try_words(redisContext *connection, const struct bytes words[], size_t count);

/* A page of SCAN, whose second element has the keys. The cursor is empty at the start, and again after the
 * last page. `type` may be NULL. */
redisReply *connection_scan(redisContext *connection, struct buffer *cursor, struct bytes glob,
                            const char *type);

/* Bytes as they are, for what is not RESP. Reading waits for some, and returns 0 at the end. No other code
 * may use the socket, which may carry TLS. */
void connection_write(redisContext *connection, struct bytes requests);
size_t connection_read(redisContext *connection, char *to, size_t size);

static inline struct bytes reply_bytes(const redisReply *reply)
{
    return (struct bytes){reply->str, reply->len};
}

/* Commands of the form VERB KEY [ARGUMENT...], sent in batches. While the server works on one batch, the
 * caller builds the next. Set the first three members and zero the rest; until the pipeline is drained, the
 * connection takes no other command. */
struct pipeline {
    redisContext *connection;
    void (*on_reply)(void *context, struct bytes key, const redisReply *reply);
    void *context;

    struct buffer requests;
    struct buffer keys;      /* of the commands in `requests`, packed */
    struct buffer sent_keys; /* of the commands whose replies are due */
};

/* Starts a command, which the caller completes with `argument_count` calls of pipeline_argument. */
void pipeline_command(struct pipeline *pipeline, struct bytes verb, struct bytes key, size_t argument_count);
void pipeline_argument(struct pipeline *pipeline, struct bytes argument);

/* Returns once every reply has been handled. The pipeline then holds no memory, and can be used again. */
void pipeline_drain(struct pipeline *pipeline);
