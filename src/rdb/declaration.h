/* Declared tables and indexes in an RDB file, as properties, which Redis and Valkey pass over. Each has the
 * number of a database, and then the arguments of TABLE CREATE or TABLE INDEX, quoted as in an inline
 * command. */
#pragma once

#include "store/store.h"

#define DECLARATION_PROPERTY "suanpan-table"

/* Calls `sink` with the text of each that the store has. Command thread only. */
void declarations_describe(const struct store *store, void (*sink)(void *context, struct bytes text),
                           void *context);

/* Zeroed, it holds no memory. Any thread. */
struct declaration {
    unsigned database;
    struct bytes *arguments; /* of TABLE; the second is the pattern */
    size_t count;

    bytes_vector words;
    struct buffer room;
};

/* False if it is neither of those commands. */
MUST_USE bool declaration_parse(struct declaration *declaration, struct bytes text);

void declaration_write(const struct declaration *declaration, struct record_writer *records);

void declaration_free(struct declaration *declaration);
