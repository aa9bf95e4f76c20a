/* MIGRATE. One runs at a time: a worker talks to the other server, while commands/transit.h keeps everyone
 * off its keys. Inside a transaction or a script it has to hold up the whole server instead. Command thread
 * only. */
#pragma once

#include "commands/call.h"
#include "net/courier.h"

struct server;

/* Zeroed, none is running. */
struct migrate {
    struct courier courier;
    uint64_t client_id;  /* whose command is running, or 0 */
    VECTOR(size_t) sent; /* the arguments that name the keys, in the order of the courier's requests */
    int64_t used_ms;
};

/* Ends the command once the worker has, and closes an idle connection. Between commands. */
void migrate_advance(const struct call *outer);

void migrate_close(struct server *server);

extern const struct command_family migrate_commands;
