#include "cli/passing_reply.h"

#include "base/bytes.h"
#include "base/memory.h"

#include <obstack.h>

#define obstack_chunk_alloc memory_allocate
#define obstack_chunk_free memory_free

enum {
    CHUNK_BYTES = 256 * 1024
};

static struct obstack stack;

static redisReply *build(const redisReadTask *task)
{
    redisReply *reply = obstack_alloc(&stack, sizeof *reply);
    *reply = (redisReply){task->type};
    if (task->parent)
        ((redisReply *)task->parent->obj)->element[task->idx] = reply;
    return reply;
}

static void *build_string(const redisReadTask *task, char *text, size_t length)
{
    redisReply *reply = build(task);
    reply->str = obstack_alloc(&stack, length + 1);
    *bytes_copy(reply->str, (struct bytes){text, length}) = '\0';
    reply->len = length;
    return reply;
}

static void *build_array(const redisReadTask *task, int count)
{
    redisReply *reply = build(task);
    reply->element = obstack_alloc(&stack, (size_t)count * sizeof(redisReply *));
    reply->elements = (size_t)count;
    return reply;
}

static void *build_integer(const redisReadTask *task, long long integer)
{
    redisReply *reply = build(task);
    reply->integer = integer;
    return reply;
}

static void *build_nil(const redisReadTask *task)
{
    redisReply *reply = build(task);
    reply->type = REDIS_REPLY_NIL;
    return reply;
}

redisReplyObjectFunctions *passing_reply_builders(void)
{
    static redisReplyObjectFunctions builders = {build_string, build_array, build_integer, build_nil};
    if (!obstack_chunk_size(&stack))
        obstack_begin(&stack, CHUNK_BYTES);
    return &builders;
}

void passing_reply_free(redisReply *reply)
{
    obstack_free(&stack, reply);
}
