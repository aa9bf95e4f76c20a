/* Decides when I/O threads are worth their hand-overs and which connections each gets, and acts on their
 * reports. Command thread only. */
#pragma once

#include "commands/instance.h"
#include "net/crew.h"

struct batch;
struct server;

struct io_load {
    uint64_t transfers; /* reads and writes, with more for their bytes */
    size_t clients;
};

struct io_threads {
    struct crew crew;
    size_t active;        /* how many of the crew are to have connections */
    size_t default_limit; /* for this machine's cores */

    int64_t crowded_us;          /* of this tick */
    uint64_t transfers;          /* before it */
    int64_t tick_ms;             /* when it began, by the store's clock */
    struct io_load crowded_load; /* of the tick that brought the threads in */
    unsigned slack_ticks;        /* in a row, for which fewer would have done */
};

void io_threads_open(struct server *server);

/* Takes back every connection. Blocks. */
void io_threads_close(struct server *server);

/* A turn is crowded if requests have waited longer for each other than they would for other threads. */
static inline void io_threads_note_turn(struct io_threads *io, size_t clients, int64_t turn_us)
{
    io->crowded_us += clients > 1 && turn_us >= 50 ? turn_us : 0;
}

void io_threads_tick(struct server *server, int64_t tick_us);

/* Lends or recalls a client whose output has been seen to, if it is not where it should be. */
void io_threads_place(struct server *server, struct client *client);

/* Serves the input that the threads have read, up to that many reports, and finishes the batch. */
void io_threads_serve(struct server *server, struct batch *batch, size_t most);

void io_threads_add_info(const struct io_threads *io, struct buffer *text);
