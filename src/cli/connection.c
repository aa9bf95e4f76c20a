#include "cli/connection.h"

#include "base/number.h"
#include "cli/packed.h"
#include "cli/report.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CONNECT_TIMEOUT_SECONDS = 10,
    LOADING_PAUSE_US = 200 * 1000,
    /* Small enough for a socket's buffer, so that sending seldom has to wait for the server. */
    BATCH_BYTES = 64 * KIB,
    RECEIVE_SIZE = 16 * KIB,
};

/* About a millisecond of the server's time. */
#define SCAN_COUNT "2000"

static _Noreturn void fail_lost(const char *cause)
{
    fail("lost the connection to the server: %s", cause);
}

/* hiredis has no TLS, so it only parses here. Its reader keeps the session, or NULL. */
static struct tls *tls_of(const redisContext *connection)
{
    return connection->reader->privdata;
}

static bool await(const redisContext *connection, int events, int timeout_ms)
{
    return poll(&(struct pollfd){connection->fd, (short)events}, 1, timeout_ms) != 0;
}

static const char *cause_of_error(const redisContext *connection)
{
    return tls_fault(tls_of(connection)) ? tls_fault(tls_of(connection)) : strerror(errno);
}

void connection_write(redisContext *connection, struct bytes requests)
{
    struct tls *tls = tls_of(connection);
    for (size_t done = 0; done < requests.length;) {
        const char *from = requests.data + done;
        size_t size = requests.length - done;
        ssize_t sent = tls ? tls_send(tls, from, size) : send(connection->fd, from, size, MSG_NOSIGNAL);
        if (sent < 0 && (!tls || errno != EAGAIN))
            fail_lost(cause_of_error(connection));
        if (sent < 0)
            await(connection, POLLOUT, -1);
        done += (size_t)MAX(sent, 0);
    }
}

size_t connection_read(redisContext *connection, char *to, size_t size)
{
    struct tls *tls = tls_of(connection);
    for (bool more = true;;) {
        if (!more)
            await(connection, POLLIN, -1);
        ssize_t count = tls ? tls_receive(tls, to, size, &more) : recv(connection->fd, to, size, 0);
        if (count >= 0)
            return (size_t)count;
        if (!tls || errno != EAGAIN)
            fail_lost(cause_of_error(connection));
    }
}

static redisReply *receive(redisContext *connection)
{
    char input[RECEIVE_SIZE];
    void *reply = NULL;
    while (redisReaderGetReply(connection->reader, &reply) == REDIS_OK && !reply) {
        size_t count = connection_read(connection, input, sizeof input);
        if (count == 0)
            fail_lost("Server closed the connection");
        redisReaderFeed(connection->reader, input, count);
    }
    if (!reply)
        fail_lost(connection->reader->errstr);
    return reply;
}

static redisReply *receive_passing(redisContext *connection)
{
    redisReplyObjectFunctions *lasting_builders = connection->reader->fn;
    connection->reader->fn = passing_reply_builders();
    redisReply *reply = receive(connection);
    connection->reader->fn = lasting_builders;
    return reply;
}

/* Starts a RESP array or string, and returns room for `extra` bytes after its first line. */
static ALWAYS_INLINE char *start_element(struct buffer *requests, char type, size_t size, size_t extra)
{
    char *end = buffer_reserve(requests, 1 + INTEGER_TEXT_SIZE + extra);
    *end++ = type;
    if (LIKELY(size < 10))
        *end++ = (char)('0' + size);
    else
        end = format_u64(end, size);
    return bytes_copy(end, BYTES("\r\n"));
}

static ALWAYS_INLINE void append_string(struct buffer *requests, struct bytes argument)
{
    char *end = start_element(requests, '$', argument.length, argument.length + 2);
    buffer_commit(requests, bytes_copy(bytes_copy(end, argument), BYTES("\r\n")));
}

redisReply *connection_try_words(redisContext *connection, const struct bytes words[], size_t count)
{
    struct buffer request = {0};
    buffer_printf(&request, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++)
        append_string(&request, words[i]);
    connection_write(connection, buffer_bytes(&request));
    buffer_free(&request);
    return receive_passing(connection);
}

redisReply *connection_scan(redisContext *connection, struct buffer *cursor, struct bytes glob,
                            const char *type)
{
    struct bytes words[] = {BYTES("SCAN"),  cursor->length ? buffer_bytes(cursor) : BYTES("0"),
                            BYTES("MATCH"), glob,
                            BYTES("COUNT"), BYTES(SCAN_COUNT),
                            BYTES("TYPE"),  bytes_of(type ? type : "")};
    redisReply *page = connection_try_words(connection, words, COUNT_OF(words) - (type ? 0 : 2));
    if (page->type == REDIS_REPLY_ERROR)
        fail("the server refused SCAN: %s", page->str);
    if (page->elements != 2 || page->element[0]->type != REDIS_REPLY_STRING)
        fail("the server's answer to SCAN is not a cursor and keys");
    cursor->length = 0;
    if (!bytes_equal(reply_bytes(page->element[0]), BYTES("0")))
        buffer_append(cursor, reply_bytes(page->element[0]));
    return page;
}

static redisReply *exchange(redisContext *connection, const char *format, va_list arguments)
{
    char *request;
    int length = redisvFormatCommand(&request, format, arguments);
    ASSERT(length > 0);
    connection_write(connection, (struct bytes){request, (size_t)length});
    redisFreeCommand(request);
    return receive(connection);
}

redisReply *connection_try(redisContext *connection, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = exchange(connection, format, arguments);
    va_end(arguments);
    return reply;
}

redisReply *connection_call(redisContext *connection, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = exchange(connection, format, arguments);
    va_end(arguments);
    if (reply->type == REDIS_REPLY_ERROR)
        fail("the server refused %.*s: %s", (int)strcspn(format, " "), format, reply->str);
    return reply;
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

/* Other errors are left to the commands that matter: this user may be barred from PING alone. */
static bool is_loading(redisContext *connection)
{
    redisReply *reply = connection_try(connection, "PING");
    if (is_error(reply, "NOAUTH"))
        fail("the server wants a password: set REDISCLI_AUTH or give -a");
    if (is_error(reply, "DENIED"))
        fail("the server refused the connection: %s", reply->str);
    bool loading = is_error(reply, "LOADING");
    freeReplyObject(reply);
    return loading;
}

static redisContext *dial(const struct address *address)
{
    struct timeval timeout = {.tv_sec = CONNECT_TIMEOUT_SECONDS};
    const char *path = address->socket_path;
    redisContext *connection = path ? redisConnectUnixWithTimeout(path, timeout)
                                    : redisConnectWithTimeout(address->host, address->port, timeout);
    ASSERT(connection);
    if (connection->err && path)
        fail("cannot connect to %s: %s", path, connection->errstr);
    if (connection->err || (!path && redisEnableKeepAlive(connection) != REDIS_OK))
        fail("cannot connect to %s:%d: %s", address->host, address->port, connection->errstr);
    return connection;
}

/* As with redis-cli, any certificate from the user's own authority will do. The system's sign for anyone. */
static void secure(redisContext *connection, const struct address *address)
{
    struct failure failure;
    struct tls_context *context = tls_context_create(&address->tls, false, &failure);
    if (!context)
        fail("TLS cannot be set up: %s", failure.message);
    bool has_authority = address->tls.ca_cert_file[0] || address->tls.ca_cert_dir[0];
    struct tls *tls =
        tls_connect(context, connection->fd, address->server_name ? address->server_name : address->host,
                    address->is_insecure ? TLS_ANY
                    : has_authority      ? TLS_TRUSTED
                                         : TLS_TRUSTED_FOR_NAME);
    tls_context_free(context);
    connection->reader->privdata = tls;
    for (int awaited; (awaited = tls_shake_hands(tls)) != 0;) {
        if (awaited < 0 || !await(connection, awaited, CONNECT_TIMEOUT_SECONDS * 1000))
            fail("the TLS handshake with %s:%d has failed: %s", address->host, address->port,
                 awaited < 0 ? tls_fault(tls) : "there is no answer; is that its tls-port?");
    }
}

redisContext *connection_open(const struct address *address)
{
    if (address->user && !address->password)
        fail_usage("--user needs a password: set REDISCLI_AUTH or give -a");
    if (address->has_tls_options && !address->uses_tls && !address->has_scheme)
        fail_usage("options for TLS need --tls");

    redisContext *connection = dial(address);
    if (address->uses_tls && !address->socket_path)
        secure(connection, address);
    if (address->user)
        freeReplyObject(connection_call(connection, "AUTH %s %s", address->user, address->password));
    else if (address->password)
        freeReplyObject(connection_call(connection, "AUTH %s", address->password));

    for (bool told = false; is_loading(connection); told = true) {
        if (!told)
            note("waiting for the server, which is loading its data");
        usleep(LOADING_PAUSE_US);
    }
    if (address->database != 0)
        freeReplyObject(connection_call(connection, "SELECT %d", address->database));
    return connection;
}

void connection_close(redisContext *connection)
{
    if (connection)
        tls_close(tls_of(connection));
    redisFree(connection);
}

/* Sends the batch that was being built, then handles the replies to the one before it. */
static void advance(struct pipeline *pipeline)
{
    connection_write(pipeline->connection, buffer_bytes(&pipeline->requests));
    pipeline->requests.length = 0;

    for (struct bytes keys = buffer_bytes(&pipeline->sent_keys); keys.length > 0;) {
        redisReply *reply = receive_passing(pipeline->connection);
        pipeline->on_reply(pipeline->context, packed_take(&keys), reply);
        passing_reply_free(reply);
    }

    struct buffer answered = pipeline->sent_keys;
    pipeline->sent_keys = pipeline->keys;
    pipeline->keys = answered;
    pipeline->keys.length = 0;
}

void pipeline_argument(struct pipeline *pipeline, struct bytes argument)
{
    append_string(&pipeline->requests, argument);
}

void pipeline_command(struct pipeline *pipeline, struct bytes verb, struct bytes key, size_t argument_count)
{
    if (pipeline->requests.length >= BATCH_BYTES)
        advance(pipeline);

    packed_append(&pipeline->keys, key);
    buffer_commit(&pipeline->requests, start_element(&pipeline->requests, '*', 2 + argument_count, 0));
    pipeline_argument(pipeline, verb);
    pipeline_argument(pipeline, key);
}

void pipeline_drain(struct pipeline *pipeline)
{
    while (pipeline->keys.length > 0 || pipeline->sent_keys.length > 0)
        advance(pipeline);
    buffer_free(&pipeline->requests);
    buffer_free(&pipeline->keys);
    buffer_free(&pipeline->sent_keys);
}
