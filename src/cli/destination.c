#include "cli/destination.h"

#include "base/clock.h"
#include "cli/packed.h"
#include "cli/report.h"
#include "cli/shard_facts.h"

enum {
    /* Well over what a failover takes. */
    PATIENCE_MS = 60 * 1000
};

/* A command is kept until it is answered: its head, its key, and in a cluster its words, each packed. */
struct command_head {
    uint64_t tag;
    size_t word_count;
};

struct outlet {
    struct pipeline pipeline;
    struct destination *destination;
    struct buffer unanswered;
    size_t answered_bytes; /* at the front of that */
    struct buffer refused_key;
    bool has_refused; /* the last command, which had that key */
};

/* Takes all but the words off the front of some kept commands. */
static struct command_head take_head(struct bytes *commands, struct bytes *key)
{
    struct command_head head;
    memcpy(&head, packed_take(commands).data, sizeof head);
    *key = packed_take(commands);
    return head;
}

/* With these, the command has not been run. */
static bool is_turned_away(const redisReply *reply)
{
    static const char *const codes[] = {"MOVED ", "TRYAGAIN ", "CLUSTERDOWN ", "READONLY ", "LOADING "};
    for (size_t i = 0; reply->type == REDIS_REPLY_ERROR && i < COUNT_OF(codes); i++) {
        if (strncmp(reply->str, codes[i], strlen(codes[i])) == 0)
            return true;
    }
    return false;
}

static void on_reply(void *context, struct bytes second_word, const redisReply *reply)
{
    (void)second_word;
    struct outlet *outlet = context;
    struct destination *destination = outlet->destination;
    struct bytes kept = {outlet->unanswered.data + outlet->answered_bytes,
                         outlet->unanswered.length - outlet->answered_bytes};
    struct bytes rest = kept, key;
    struct command_head head = take_head(&rest, &key);
    for (size_t i = 0; destination->is_cluster && i < head.word_count; i++)
        packed_take(&rest);
    kept.length -= rest.length;
    outlet->answered_bytes += kept.length;

    bool is_refused = destination->is_cluster && is_turned_away(reply);
    if (is_refused) {
        buffer_append(&destination->refused, kept);
        failure_set(&destination->refusal, "%s", reply->str);
        outlet->refused_key.length = 0;
        buffer_append(&outlet->refused_key, key);
    } else if (outlet->has_refused && bytes_equal(key, buffer_bytes(&outlet->refused_key))) {
        fail("the cluster has turned away only a part of the key %s: %s", show(key).text,
             destination->refusal.message);
    } else {
        destination->on_answer(destination->context, (struct answer){key, head.tag, reply});
    }
    outlet->has_refused = is_refused;
}

void destination_expect_written(void *context, struct answer answer)
{
    (void)context;
    if (answer.reply->type == REDIS_REPLY_ERROR)
        fail("cannot write the key %s: %s", show(answer.key).text, answer.reply->str);
}

static void add_outlet(struct destination *destination, redisContext *connection)
{
    struct outlet *outlet = connection ? memory_allocate(sizeof *outlet) : NULL;
    if (outlet)
        *outlet = (struct outlet){{connection, on_reply, outlet}, destination};
    VECTOR_PUSH(&destination->outlets, outlet);
}

static void close_outlets(struct destination *destination)
{
    VECTOR_FOR_EACH (outlet, &destination->outlets) {
        if (!*outlet)
            continue;
        connection_close((*outlet)->pipeline.connection);
        buffer_free(&(*outlet)->unanswered);
        buffer_free(&(*outlet)->refused_key);
        memory_free(*outlet);
    }
    VECTOR_FREE(&destination->outlets);
}

/* SLOT_COUNT if there is none. */
static unsigned first_unserved_slot(const struct view *view)
{
    unsigned slot = 0;
    while (slot < SLOT_COUNT && view_owner(view, slot) && view_owner(view, slot)->primary_lease)
        slot++;
    return slot;
}

static void connect_to_primaries(struct destination *destination)
{
    const struct registrar *registrar = &destination->registrar;
    FOR_EACH_SHARD (shard, registrar->view)
        add_outlet(destination, shard->primary_lease ? registrar_connect_primary(registrar, shard) : NULL);
}

struct destination *destination_open(const struct invocation *invocation)
{
    struct destination *destination = memory_allocate_zeroed(sizeof *destination);
    destination->is_cluster = invocation->cluster.given;
    if (!destination->is_cluster) {
        add_outlet(destination, connection_open(&invocation->server));
        return destination;
    }
    registrar_open(&destination->registrar, &invocation->cluster, &invocation->server);
    unsigned slot = first_unserved_slot(destination->registrar.view);
    if (slot < SLOT_COUNT)
        fail("no primary serves the slot %u; see suanpan cluster status", slot);
    connect_to_primaries(destination);
    return destination;
}

void destination_close(struct destination *destination)
{
    close_outlets(destination);
    if (destination->is_cluster)
        registrar_close(&destination->registrar);
    memory_free(destination);
}

static void keep_word(struct destination *destination, struct bytes word)
{
    if (destination->is_cluster)
        packed_append(&destination->current->unanswered, word);
}

static void start_command(struct destination *destination, struct command_head head, struct bytes key,
                          struct bytes verb, struct bytes second_word)
{
    size_t shard =
        destination->is_cluster ? destination->registrar.view->owners[key_slot(key, BY_CHECKSUM)] - 1U : 0;
    struct outlet *outlet = destination->current = destination->outlets.items[shard];
    pipeline_command(&outlet->pipeline, verb, second_word, head.word_count - 2);
    if (outlet->answered_bytes > 0)
        buffer_consume(&outlet->unanswered, outlet->answered_bytes);
    outlet->answered_bytes = 0;
    packed_append(&outlet->unanswered, (struct bytes){(const char *)&head, sizeof head});
    packed_append(&outlet->unanswered, key);
    keep_word(destination, verb);
    keep_word(destination, second_word);
}

void destination_argument(struct destination *destination, struct bytes argument)
{
    pipeline_argument(&destination->current->pipeline, argument);
    keep_word(destination, argument);
}

static void drain_outlets(struct destination *destination)
{
    VECTOR_FOR_EACH (outlet, &destination->outlets) {
        if (*outlet)
            pipeline_drain(&(*outlet)->pipeline);
    }
}

static void send_again(struct destination *destination)
{
    struct buffer commands = destination->refused;
    destination->refused = (struct buffer){0};
    for (struct bytes rest = buffer_bytes(&commands), key; rest.length > 0;) {
        struct command_head head = take_head(&rest, &key);
        struct bytes verb = packed_take(&rest);
        start_command(destination, head, key, verb, packed_take(&rest));
        for (size_t i = 2; i < head.word_count; i++)
            destination_argument(destination, packed_take(&rest));
    }
    buffer_free(&commands);
}

/* The map changes only while nothing is under way, so the commands of a key never take two ways at once. */
void destination_drain(struct destination *destination)
{
    drain_outlets(destination);
    for (int64_t end_ms = clock_steady_ms() + PATIENCE_MS; destination->refused.length > 0;) {
        if (clock_steady_ms() > end_ms)
            fail("the cluster keeps turning keys away: %s", destination->refusal.message);
        pause_briefly();
        registrar_refresh(&destination->registrar);
        if (first_unserved_slot(destination->registrar.view) < SLOT_COUNT)
            continue;
        close_outlets(destination);
        connect_to_primaries(destination);
        send_again(destination);
        drain_outlets(destination);
    }
}

void destination_command(struct destination *destination, struct bytes verb, struct bytes key,
                         size_t argument_count)
{
    if (destination->refused.length > 0)
        destination_drain(destination);
    start_command(destination, (struct command_head){destination->tag, 2 + argument_count}, key, verb, key);
}

void destination_subcommand(struct destination *destination, struct bytes verb, struct bytes subcommand,
                            struct bytes key, size_t argument_count)
{
    if (destination->refused.length > 0)
        destination_drain(destination);
    start_command(destination, (struct command_head){destination->tag, 3 + argument_count}, key, verb,
                  subcommand);
    destination_argument(destination, key);
}

redisContext *destination_next_server(struct destination *destination, size_t *at)
{
    destination_drain(destination);
    while (*at < destination->outlets.count) {
        const struct outlet *outlet = destination->outlets.items[(*at)++];
        if (outlet)
            return outlet->pipeline.connection;
    }
    return NULL;
}

bool destination_is_empty(struct destination *destination)
{
    bool is_empty = true;
    size_t at = 0;
    for (redisContext *server; is_empty && (server = destination_next_server(destination, &at));) {
        redisReply *size = connection_try(server, "DBSIZE");
        is_empty = size->type == REDIS_REPLY_INTEGER && size->integer == 0;
        freeReplyObject(size);
    }
    return is_empty;
}
