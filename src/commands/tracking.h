/* Client-side caching: tells clients when keys that they may have cached have changed. Command thread only.
 *
 * Invariants:
 *  1. A client that has read a key is told of its next change, or told to forget it so that there is room.
 *  2. A message comes after the reply that gave the old value, and never in the middle of one.
 *  3. While nobody tracks, nothing is kept, the store notes no changes, and dispatch does not come here. */
#pragma once

#include "commands/call.h"

enum tracker_option {
    TRACKS_BCAST = 1 << 0,
    TRACKS_OPTIN = 1 << 1,
    TRACKS_OPTOUT = 1 << 2,
    TRACKS_NOLOOP = 1 << 3,
};

/* A client that has tracking on. */
struct client_tracker {
    struct client *client;
    uint64_t handle; /* its place among the trackers, under a number that no other has had */
    unsigned options;
    uint64_t redirect_id;    /* or 0 */
    struct client *redirect; /* NULL once that client has gone */
    bool told_of_break;
    unsigned caching_requests; /* for how many more, the current one included, CLIENT CACHING holds */
    VECTOR(struct listener *) listeners; /* one for each of its prefixes */
};

struct listener {
    struct client_tracker *tracker;
    struct prefix *prefix;
    struct link in_prefix;
};

struct prefix {
    struct bytes text;
    struct chain listeners;
    struct link in_changed;
    struct buffer changes; /* not yet told: each a byte that says whether the command made it, and a key */
    size_t last_change;    /* where that starts */
};

struct tracking_usage {
    size_t clients, keys, items, prefixes;
};

struct tracking_usage tracking_usage(const struct instance *instance);

/* The client's tracker, which is made if it has none. */
struct client_tracker *tracking_start(struct instance *instance, struct client *client);

/* Does nothing if it has none. */
void tracking_stop(struct instance *instance, struct client *client);

void tracking_listen(struct instance *instance, struct client_tracker *tracker, struct bytes text);

/* For a client that is about to be freed. */
void tracking_break_redirects(struct instance *instance, const struct client *client);

/* After a command has run: tells of what it changed, and remembers what it read. */
void tracking_follow(struct call *call);

/* After each request of a client that has a tracker. */
void tracking_end_request(struct client *client);

/* Does a little of what is left for later. Returns whether there is more. */
bool tracking_advance(struct instance *instance);

/* CLIENT TRACKING, CACHING, GETREDIR and TRACKINGINFO. */
command_handler client_tracking, client_caching, client_getredir, client_trackinginfo;

/* As CLIENT GETREDIR tells it. */
static inline int64_t client_redirect_id(const struct client *client)
{
    return client->tracker ? (int64_t)client->tracker->redirect_id : -1;
}
