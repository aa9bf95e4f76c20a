#include "commands/script_cache.h"

#include "types/name_map.h"

#include <ctype.h>
#include <openssl/sha.h>

enum {
    MAX_PASSING = 10 * 1000,
    MAX_PASSING_BYTES = 32 * 1024 * 1024,
    FREEING_STEPS = 16,
};

_Static_assert(SHA_TEXT_LENGTH % _Alignof(struct script) == 0, "a script lies right after its key");

void script_sha(struct bytes source, char sha[SHA_TEXT_LENGTH + 1])
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)source.data, source.length, digest);
    for (size_t i = 0; i < SHA_TEXT_LENGTH; i++)
        sha[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    sha[SHA_TEXT_LENGTH] = '\0';
}

static size_t size_of(const struct script *script)
{
    return sizeof *script + SHA_TEXT_LENGTH + script->source.length;
}

static struct script *use(struct script_cache *cache, struct script *script)
{
    if (chain_holds(&cache->passing, &script->in_passing)) {
        chain_remove(&cache->passing, &script->in_passing);
        chain_append(&cache->passing, &script->in_passing);
    }
    return cache->latest = script;
}

struct script *script_cache_find_sha(struct script_cache *cache, struct bytes sha)
{
    if (sha.length != SHA_TEXT_LENGTH)
        return NULL;
    if (cache->latest && memcmp(cache->latest->sha, sha.data, SHA_TEXT_LENGTH) == 0)
        return cache->latest;
    char lower[SHA_TEXT_LENGTH];
    for (size_t i = 0; i < SHA_TEXT_LENGTH; i++)
        lower[i] = (char)tolower((unsigned char)sha.data[i]);
    const struct entry *entry = dict_get(&cache->by_sha, (struct bytes){lower, SHA_TEXT_LENGTH});
    return entry ? use(cache, (struct script *)entry_value_data(entry)) : NULL;
}

struct script *script_cache_find_source(struct script_cache *cache, struct bytes source)
{
    if (cache->latest && bytes_equal(cache->latest->source, source))
        return cache->latest;
    struct script *script = name_map_get(&cache->by_source, source);
    return script ? use(cache, script) : NULL;
}

struct script *script_cache_add(struct script_cache *cache, struct bytes source, unsigned flags)
{
    struct script model = {.flags = flags};
    script_sha(source, model.sha);
    /* Two sources can be made to have one SHA-1. */
    if (script_cache_find_sha(cache, bytes_of(model.sha)))
        return NULL;
    struct entry *entry = entry_create(bytes_of(model.sha), TYPE_STRING,
                                       (struct bytes){(const char *)&model, sizeof model}, DEADLINE_NONE);
    dict_insert(&cache->by_sha, entry, digest_keyed(entry_key(entry)));
    struct script *script = (struct script *)entry_value_data(entry);
    script->source = name_map_put(&cache->by_source, source, script);
    chain_append(&cache->passing, &script->in_passing);
    cache->passing_bytes += size_of(script);
    return cache->latest = script;
}

void script_cache_keep(struct script_cache *cache, struct script *script)
{
    if (!chain_holds(&cache->passing, &script->in_passing))
        return;
    chain_remove(&cache->passing, &script->in_passing);
    cache->passing_bytes -= size_of(script);
    cache->loaded_bytes += size_of(script);
}

struct script *script_cache_surplus(const struct script_cache *cache)
{
    bool is_over = cache->passing.length > MAX_PASSING || cache->passing_bytes > MAX_PASSING_BYTES;
    return is_over && cache->passing.length > 1 ? LINK_OWNER(cache->passing.first, struct script, in_passing)
                                                : NULL;
}

void script_cache_remove(struct script_cache *cache, struct script *script)
{
    chain_remove(&cache->passing, &script->in_passing);
    cache->passing_bytes -= size_of(script);
    cache->latest = NULL;
    name_map_remove(&cache->by_source, script->source);
    name_map_remove(&cache->by_sha, bytes_of(script->sha));
}

void script_cache_flush(struct script_cache *cache)
{
    VECTOR_PUSH(&cache->flushed, cache->by_sha);
    VECTOR_PUSH(&cache->flushed, cache->by_source);
    *cache = (struct script_cache){.flushed = cache->flushed};
}

void script_cache_free_some(struct script_cache *cache)
{
    for (unsigned i = 0; i < FREEING_STEPS && cache->flushed.count > 0; i++) {
        if (!dict_free_some(&cache->flushed.items[cache->flushed.count - 1]) && --cache->flushed.count == 0)
            VECTOR_FREE(&cache->flushed);
    }
}
