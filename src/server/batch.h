/* Serves the clients that have input: parses a window of their requests, prefetches what those will touch,
 * and runs them in order. It points into the engine's code, and holds nothing between calls, so it lives on
 * the stack. */
#pragma once

#include "commands/dispatch.h"

enum {
    BATCH_REQUESTS = 64,
    BATCH_KEYS = STORE_PREFETCH_KEYS,
    BATCH_CLIENTS = 16,
    BATCH_READ_SIZE = REQUEST_OUTLINE_INPUT,
    /* A client with this much output unsent runs nothing more until it has read some. */
    OUTPUT_BACKLOG_BYTES = 64 * 1024 * 1024,
};

struct request {
    struct client *client;
    const struct known_command *known;
    struct bytes text; /* all of it, in the client's input */
    size_t first_argument, argument_count;
    struct key *keys;
    struct key_range key_range;
};

struct batch {
    struct instance *instance;
    const struct registry *registry;
    struct call call;

    size_t request_count, key_estimate, client_count, input_used;
    const struct known_command *last_known;
    struct request requests[BATCH_REQUESTS];
    struct key keys[BATCH_KEYS];
    struct client *clients[BATCH_CLIENTS]; /* those whose input has been parsed, but perhaps not run */
    struct request_parser parser;
    char input[2 * BATCH_READ_SIZE];
    struct outline_reader outline_reader;
    uint16_t outline[REQUEST_OUTLINE_LENGTH];
};

void batch_init(struct batch *batch, struct instance *instance, const struct registry *registry);
void batch_free(struct batch *batch);

/* Reads from a client once, and takes in its requests, some of which may run now. */
void batch_add_client(struct batch *batch, struct client *client);

/* The same with what an I/O thread has read and outlined, which is copied. The client may be served, is in no
 * batch, and has no input left over. */
void batch_add_input(struct batch *batch, struct client *client, struct bytes input, const uint16_t outline[],
                     size_t outline_length);

/* Whether a client needs more input to go on. */
bool batch_wants_input(const struct client *client);

/* Runs what is left. Clients with replies are then in the instance's `sending`. */
void batch_finish(struct batch *batch);

/* In the middle of a command: hands back the other clients, with what they have yet to run, so that another
 * batch can serve them. */
void batch_release_others(struct batch *batch);
