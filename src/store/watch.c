#include "store/watch.h"

#include "store/change.h"

/* The value of an entry in `watched`. */
struct __attribute__((packed)) watch {
    uint64_t watchers, version;
    struct waiting_line *line; /* counts as one watcher */
};

static struct watch *watch_of(const struct entry *entry)
{
    return (struct watch *)entry_value_data(entry);
}

uint64_t watch_version(struct store *store, unsigned database, struct bytes name)
{
    struct key key;
    store_resolve(store, database, name, &key);
    store_find(store, &key);
    return watch_of(dict_get(&store->watched[database], name))->version;
}

static struct entry *add_watcher(struct store *store, unsigned database, struct bytes name)
{
    uint64_t hash = digest_keyed(name);
    dict_slot *slot = dict_find(&store->watched[database], name, hash);
    if (!slot) {
        struct bytes unwatched = {(const char *)&(struct watch){0}, sizeof(struct watch)};
        slot = dict_insert(&store->watched[database],
                           entry_create(name, TYPE_STRING, unwatched, DEADLINE_NONE), hash);
        store->watched_count++;
    }
    watch_of(dict_entry(slot))->watchers++;
    return dict_entry(slot);
}

uint64_t watch_start(struct store *store, unsigned database, struct bytes name)
{
    add_watcher(store, database, name);
    return watch_version(store, database, name);
}

void watch_stop(struct store *store, unsigned database, struct bytes name)
{
    uint64_t hash = digest_keyed(name);
    dict_slot *slot = dict_find(&store->watched[database], name, hash);
    if (--watch_of(dict_entry(slot))->watchers == 0) {
        entry_free(dict_remove(&store->watched[database], slot, hash));
        store->watched_count--;
    }
}

void watch_note_changes(struct store *store, bool wanted)
{
    store->watched_count += (uint64_t)wanted - store->notes.wanted;
    store->notes.wanted = wanted;
    if (!wanted)
        change_notes_clear(&store->notes);
}

struct waiting_line *watch_hold_line(struct store *store, unsigned database, struct bytes name)
{
    const struct entry *entry = dict_get(&store->watched[database], name);
    if (!entry || !watch_of(entry)->line) {
        entry = add_watcher(store, database, name);
        struct waiting_line *line = memory_allocate(sizeof *line);
        *line = (struct waiting_line){.database = database, .watched = entry};
        watch_of(entry)->line = line;
        store->line_count++;
    }
    watch_of(entry)->line->holders++;
    return watch_of(entry)->line;
}

void watch_release_line(struct store *store, struct waiting_line *line)
{
    if (--line->holders > 0)
        return;
    chain_exclude(&store->stirred_lines, &line->in_stirred);
    watch_of(line->watched)->line = NULL;
    watch_stop(store, line->database, waiting_line_key(line));
    store->line_count--;
    memory_free(line);
}

NEVER_INLINE void watch_touch(struct store *store, struct key *key)
{
    const dict_slot *slot = dict_find(&store->watched[key->database_index], key->name, key_hash(key));
    if (!slot)
        return;
    struct watch *watch = watch_of(dict_entry(slot));
    watch->version++;
    if (watch->line)
        chain_include(&store->stirred_lines, &watch->line->in_stirred);
}

void watch_stir(struct store *store, struct key *key)
{
    const struct entry *entry = dict_get(&store->watched[key->database_index], key->name);
    if (entry && watch_of(entry)->line)
        chain_include(&store->stirred_lines, &watch_of(entry)->line->in_stirred);
}

void watch_touch_existing(struct store *store, unsigned database, bool arrived)
{
    store->notes.all_changed = store->notes.wanted;
    struct entry *entries[DICT_STEP_SLOTS];
    for (struct cursor cursor = {0}; !cursor.done;) {
        size_t count = dict_next_entries(&store->watched[database], &cursor, DICT_STEP_WANTED, entries);
        for (size_t i = 0; i < count; i++) {
            uint64_t version = watch_of(entries[i])->version;
            struct key key;
            store_resolve(store, database, entry_key(entries[i]), &key);
            if (store_find(store, &key) != TYPE_NONE)
                watch_touch(store, &key);
            else if (arrived)
                watch_of(entries[i])->version = version;
        }
    }
}
