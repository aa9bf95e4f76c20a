#include "commands/browse.h"

#include "base/glob.h"
#include "base/random.h"

static enum status read_key(struct call *call, const struct browser *browser, struct key *key)
{
    return status_allow_missing(store_expect(store_read(call->store, key), browser->type));
}

enum status browse_pick(struct call *call, const struct browser *browser)
{
    struct key *key = call_key(call, 1);
    TRY(read_key(call, browser, key));
    if (key->type == TYPE_NONE)
        return reply_null(call->reply);
    char room[INTEGER_TEXT_SIZE];
    return reply_scalar(call->reply, browser->random(call->store, key, room).name);
}

struct sampling {
    struct call *call;
    const struct browser *browser;
    const struct key *key;
    size_t wanted;
    bool with_values;
};

static void take_sample(struct sampling *sampling, struct element sample)
{
    struct reply *reply = sampling->call->reply;
    if (sampling->with_values && reply->resp3)
        reply_array(reply, 2);
    reply_scalar(reply, sample.name);
    if (sampling->with_values)
        reply_scalar(reply, sample.value);
    sampling->wanted--;
}

/* Goes over all `length` elements, and takes each with the chance that leaves exactly those wanted. */
static void sample_by_walking(struct sampling *sampling, size_t length)
{
    struct element elements[BROWSE_STEP_ELEMENTS];
    for (struct cursor cursor = {0}; sampling->wanted > 0;) {
        size_t count = sampling->browser->next(sampling->key, &cursor, BROWSE_STEP_ELEMENTS, elements);
        for (size_t i = 0; i < count; i++, length--) {
            if (random_below(&sampling->call->store->random_state, length) < sampling->wanted)
                take_sample(sampling, elements[i]);
        }
    }
}

static void sample_by_drawing(struct sampling *sampling, bool distinct)
{
    struct dict drawn = {0};
    while (sampling->wanted > 0) {
        char room[INTEGER_TEXT_SIZE];
        struct element sample = sampling->browser->random(sampling->call->store, sampling->key, room);
        if (!distinct || dict_add_key(&drawn, scalar_bytes(sample.name, room)))
            take_sample(sampling, sample);
    }
    while (dict_free_some(&drawn))
        ;
}

enum status browse_sample(struct call *call, const struct browser *browser, int64_t count, bool with_values)
{
    struct key *key = call_key(call, 1);
    TRY(read_key(call, browser, key));
    if (key->type == TYPE_NONE)
        return reply_array(call->reply, 0);

    size_t length = browser->length(key), wanted = count < 0 ? (size_t)-count : MIN((size_t)count, length);
    reply_array(call->reply, with_values && !call->reply->resp3 ? 2 * wanted : wanted);
    struct sampling sampling = {call, browser, key, wanted, with_values};
    if (count > 0 && (length <= BROWSE_STEP_ELEMENTS || wanted > length / 16))
        sample_by_walking(&sampling, length);
    else
        sample_by_drawing(&sampling, count > 0);
    return STATUS_OK;
}

enum status browse_scan(struct call *call, const struct browser *browser)
{
    struct scan_options options;
    TRY(call_scan_cursor(call, 2, &options));
    struct key *key = call_key(call, 1);
    TRY(read_key(call, browser, key));
    size_t start = reply_length(call->reply), replied = 0;
    if (key->type == TYPE_NONE)
        return reply_scan_heading_at(call->reply, start, 0, 0);
    TRY(call_scan_options(call, 3, false, &options));

    struct element elements[BROWSE_STEP_ELEMENTS];
    struct cursor cursor = browser->cursor_from_client(options.cursor);
    uint64_t number;
    for (size_t left = options.count;
         !browser->cursor_for_client(cursor, &number) || (left > 0 && !cursor.done);) {
        size_t count = browser->next(key, &cursor, MAX(left, 1), elements);
        for (size_t i = 0; i < count; i++) {
            char room[INTEGER_TEXT_SIZE];
            if (options.pattern.data &&
                !glob_matches(options.pattern, scalar_bytes(elements[i].name, room), false))
                continue;
            reply_scalar(call->reply, elements[i].name);
            if (browser->has_values)
                reply_scalar(call->reply, elements[i].value);
            replied += 1U + browser->has_values;
        }
        left -= MIN(left, count);
    }
    return reply_scan_heading_at(call->reply, start, number, replied);
}
