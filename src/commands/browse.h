/* Sampling and scanning, for any collection whose members have names and perhaps values. */
#pragma once

#include "commands/call.h"

struct element {
    struct scalar name, value;
};

enum {
    BROWSE_STEP_ELEMENTS = 128
};

/* How to go over one type. Each function takes a key that was just found to be of that type. */
struct browser {
    size_t (*length)(const struct key *key);

    /* About `wanted` more elements, and none only at the end. */
    size_t (*next)(const struct key *key, struct cursor *cursor, size_t wanted,
                   struct element elements[BROWSE_STEP_ELEMENTS]);

    /* The name is text, which may lie in `room`. */
    struct element (*random)(struct store *store, const struct key *key, char room[INTEGER_TEXT_SIZE]);

    /* False if no number stands for the cursor, so that the scan has to go a little further. */
    bool (*cursor_for_client)(struct cursor cursor, uint64_t *number);
    struct cursor (*cursor_from_client)(uint64_t number);

    enum value_type type;
    bool has_values;
};

/* Answers with one name from the key in argument 1, picked at random. */
enum status browse_pick(struct call *call, const struct browser *browser);

/* The same with an array of up to `count` distinct elements; or, if that is negative, with repeats. */
enum status browse_sample(struct call *call, const struct browser *browser, int64_t count, bool with_values);

/* All of HSCAN and its kin. */
enum status browse_scan(struct call *call, const struct browser *browser);
