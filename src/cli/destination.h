/* Where an import's commands go: to one server, or each to the primary that has its key's slot. They are sent
 * in batches, as by a pipeline. Any fault is fatal.
 *
 * A command that a cluster turns away, as while slots move, is sent again, and keeps its place among those of
 * its key. That needs the commands of one key to be given one after the other. */
#pragma once

#include "cli/registrar.h"
#include "cli/subcommand.h"

struct answer {
    struct bytes key;
    uint64_t tag; /* as when its command was given */
    const redisReply *reply;
};

/* The owner sets the first three members, and may change them while it is drained; `tag` at any time. */
struct destination {
    void (*on_answer)(void *context, struct answer answer);
    void *context;
    uint64_t tag;

    bool is_cluster;
    struct registrar registrar;
    VECTOR(struct outlet *) outlets; /* by shard; NULL for one with no primary */
    struct outlet *current;          /* that takes the arguments */
    struct buffer refused;           /* commands to send again */
    struct failure refusal;          /* the last */
};

/* An `on_answer` that fails at an error. */
void destination_expect_written(void *context, struct answer answer);

/* Connects, as the command line says. A cluster has to be serving all its slots. */
struct destination *destination_open(const struct invocation *invocation);
void destination_close(struct destination *destination);

/* These two start VERB KEY or VERB SUBCOMMAND KEY, which takes `argument_count` calls of the third. */
void destination_command(struct destination *destination, struct bytes verb, struct bytes key,
                         size_t argument_count);
void destination_subcommand(struct destination *destination, struct bytes verb, struct bytes subcommand,
                            struct bytes key, size_t argument_count);
void destination_argument(struct destination *destination, struct bytes argument);

/* Returns once every answer has been handled. Those below drain it too. */
void destination_drain(struct destination *destination);

/* For commands without a key: the connection to each server in turn, from `*at` zero on, and then NULL. */
redisContext *destination_next_server(struct destination *destination, size_t *at);

/* Whether it is known to have no keys, in the selected database. */
bool destination_is_empty(struct destination *destination);
