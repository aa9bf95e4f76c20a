#include "commands/listing.h"

#include "base/clock.h"
#include "base/varint.h"
#include "commands/blocking.h"

enum {
    SLICE_US = 50
};

/* The elements are kept apart from the client's output, since their count has to go first, and pushes may be
 * sent meanwhile. They are in parts, so that none is ever copied as the reply grows. */
struct listing {
    struct census *census;
    size_t count;
    struct output_parts parts;
    struct reply rest;
};

void listing_end(struct store *store, struct client *client)
{
    struct listing *listing = client->listing;
    if (!listing)
        return;
    census_end(store, listing->census);
    discard_output(store, &listing->parts);
    buffer_free(&listing->rest.buffer);
    memory_free(listing);
    client->listing = NULL;
}

/* STATUS_NOT_YET if there is more to do. */
static enum status list_some(struct call *call, struct listing *listing,
                             const struct listing_request *request)
{
    struct scan_filter filter = request->filter;
    filter.may_wait = call->may_wait;
    struct key_list found = {0};
    int64_t end_us = clock_steady_us() + SLICE_US;
    bool more;
    do {
        found.count = found.names.length = 0;
        more = census_step(call->store, listing->census, &filter, &found);
        found.count = MIN(found.count, request->most - listing->count);
        listing->count += found.count;
        more &= listing->count < request->most;
        if (!request->only_counts)
            reply_names(&listing->rest, &found);
        if (call->may_wait && reply_length(&listing->rest) >= OUTPUT_PART_SIZE)
            output_parts_take(&listing->parts, &listing->rest.buffer);
    } while (more && found.status == STATUS_OK && (!call->may_wait || clock_steady_us() < end_us));
    buffer_free(&found.names);
    return more && found.status == STATUS_OK ? STATUS_NOT_YET : found.status;
}

enum status listing_run(struct call *call)
{
    struct scan_filter filter = {call_is(call, 1, "*") ? (struct bytes){0} : call->args[1]};
    return listing_run_for(call, &(struct listing_request){filter, SIZE_MAX});
}

enum status listing_run_for(struct call *call, const struct listing_request *request)
{
    struct client *client = call->client;
    if (!client->listing) {
        client->listing = memory_allocate_zeroed(sizeof *client->listing);
        client->listing->census = census_start(call->store, client->database);
    }
    struct listing *listing = client->listing;
    enum status status = list_some(call, listing, request);
    if (status == STATUS_NOT_YET)
        return call_yield(call);
    if (status != STATUS_OK) {
        listing_end(call->store, client);
        return status;
    }

    if (request->only_counts)
        reply_integer(call->reply, (int64_t)listing->count);
    else
        reply_array(call->reply, listing->count);
    if (listing->parts.bytes > 0 && !client_is_muted(client))
        connection_add_parts(&client->connection, &listing->parts);
    reply_raw(call->reply, buffer_bytes(&listing->rest.buffer));
    listing_end(call->store, client);
    return STATUS_OK;
}

void reply_names(struct reply *reply, const struct key_list *keys)
{
    const char *at = keys->names.data;
    for (size_t i = 0; i < keys->count; i++)
        reply_bulk(reply, prefixed_read(&at));
}
