/* What can be asked of an entry's value whatever its type. Command thread only. */
#pragma once

#include "grid/grid.h"
#include "types/dict.h"

/* As TYPE and OBJECT ENCODING say them. */
const char *value_type_name(enum value_type type);
const char *value_encoding_name(const struct entry *entry);
const char *value_string_encoding_name(struct bytes value);

/* TYPE_NONE if no type has that name. */
enum value_type value_type_named(struct bytes name);

/* Whether the value is a structure outside its entry, so that work on it comes in steps. */
bool value_is_large(const struct entry *entry);

/* The bytes of the entry and all that it owns; for a large value an estimate. */
size_t value_memory(const struct entry *entry);

/* A deep copy under another key, with the same deadline. */
struct entry *value_copy(const struct entry *entry, struct bytes key);

/* Lets the allocator move the next part of a large value. */
void value_compact(struct entry *entry, struct cursor *cursor);

/* The same for a value of any size that is in no dict, and for its entry. */
void value_compact_whole(struct entry **entry, struct cursor *cursor);

/* Frees part of the value, and returns whether any is left. When none is, the entry is freed too. */
bool value_free_some(struct entry *entry);

/* All at once: for a value that is small, or that the same command has made. */
void value_free(struct entry *entry);

/* The way from a key to what a command will read in its value, in steps. Each step starts to load what the
 * next one reads, so taking many approaches in turn overlaps their cache misses. Nothing may change
 * meanwhile. */
struct approach {
    const struct entry *entry;
    struct bytes member; /* NULL data if the command names none */
    unsigned step;       /* counts the current one */
    unsigned dict_step;
    bool is_id;
    uint64_t code; /* the member's id, or its hash */
    struct tree_approach in_tree;
};

/* Starts with only the first two fields set, and the entry loaded. Returns whether there is another step. */
bool value_approach(struct approach *approach);

/* A step towards the member in a dict, or in a grid and a dict of which `is_id` picks one. */
bool approach_dict(struct approach *approach, const struct dict *dict);
bool approach_member(struct approach *approach, const struct grid *ids, const struct dict *texts);

/* How a type of collection answers the above. A value that is not large lies wholly in its entry, so only the
 * first two are asked of it. */
struct value_methods {
    const char *(*encoding_name)(const struct entry *entry);
    bool (*is_large)(const struct entry *entry);
    /* These are about the entry's object alone. */
    size_t (*memory)(const struct entry *entry);
    void *(*copy)(const struct entry *entry);
    void (*compact)(struct entry *entry, struct cursor *cursor);
    bool (*free_some)(struct entry *entry);
    /* The steps after the first, which has loaded the start of the object. */
    bool (*approach)(struct approach *approach);
};

extern const struct value_methods hash_methods, list_methods, set_methods, zset_methods, stream_methods;

/* The last four methods for an object that is a dict of plain entries, in general memory. */
size_t dict_value_memory(const struct entry *entry);
void *dict_value_copy(const struct entry *entry);
void dict_value_compact(struct entry *entry, struct cursor *cursor);
bool dict_value_free_some(struct entry *entry);
