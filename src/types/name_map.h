/* A dict that maps names to addresses, and owns only the names. Command thread only. */
#pragma once

#include "types/dict.h"

/* NULL if there is none. */
static inline void *name_map_get(const struct dict *map, struct bytes name)
{
    const struct entry *entry = dict_get(map, name);
    return entry ? (void *)(uintptr_t)load_u64(entry_value_data(entry)) : NULL;
}

/* The name must be new. Returns the map's copy of it. */
static inline struct bytes name_map_put(struct dict *map, struct bytes name, const void *address)
{
    struct bytes value = {(const char *)&address, sizeof address};
    struct entry *entry = entry_create(name, TYPE_STRING, value, DEADLINE_NONE);
    dict_insert(map, entry, digest_keyed(name));
    return entry_key(entry);
}

/* The name must be there, and may be the map's own copy. */
static inline void name_map_remove(struct dict *map, struct bytes name)
{
    uint64_t hash = digest_keyed(name);
    entry_free(dict_remove(map, dict_find(map, name, hash), hash));
}
