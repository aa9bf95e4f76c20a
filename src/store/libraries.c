#include "store/libraries.h"

#include "base/search.h"
#include "base/words.h"
#include "store/change.h"

#include <ctype.h>

bool library_name_is_valid(struct bytes name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return false;
    }
    return name.length > 0;
}

static bool find_name(const bytes_vector *words, struct bytes *name, struct failure *failure)
{
    for (size_t i = 1; i < words->count; i++) {
        struct bytes word = words->items[i];
        if (!bytes_is(bytes_head(word, 5), "name="))
            return failure_set(failure, "Invalid metadata value given: %.*s", BYTES_ARGS(word));
        if (name->data)
            return failure_set(failure, "Invalid metadata value, name argument was given multiple times");
        *name = bytes_slice(word, 5, word.length);
    }
    if (!name->data)
        return failure_set(failure, "Library name was not given");
    if (!library_name_is_valid(*name))
        return failure_set(failure, "Library names can only contain letters, numbers, or underscores(_) and "
                                    "must be at least one character long");
    struct bytes engine = bytes_slice(words->items[0], 2, words->items[0].length);
    return bytes_is(engine, "lua") || failure_set(failure, "Engine '%.*s' not found", BYTES_ARGS(engine));
}

char *library_name(struct bytes code, struct failure *failure)
{
    struct bytes line = bytes_head(code, code.length - without_first_line(code).length), name = {0};
    if (!bytes_equal(bytes_head(line, 2), BYTES("#!"))) {
        bool has_mark = bytes_equal(bytes_head(line, 3), BYTES("\xef\xbb\xbf"));
        failure_set(failure, "Missing library metadata%s",
                    has_mark ? ": the code starts with a byte order mark" : "");
        return NULL;
    }
    char *room = memory_allocate(line.length);
    bytes_vector words = {0};
    bool is_valid = line.length < code.length && words_split(line, room, &words)
                        ? find_name(&words, &name, failure)
                        : failure_set(failure, "Invalid library metadata");
    char *copy = is_valid ? bytes_duplicate(name) : NULL;
    VECTOR_FREE(&words);
    memory_free(room);
    return copy;
}

/* Where it is, or would be put. */
static bool locate(const struct libraries *libraries, struct bytes name, size_t *at)
{
    *at = SEARCH_FIRST(i, libraries->all.count,
                       bytes_compare(bytes_of(libraries->all.items[i].name), name) < 0);
    return *at < libraries->all.count && bytes_equal(bytes_of(libraries->all.items[*at].name), name);
}

const struct library *library_find(const struct libraries *libraries, struct bytes name)
{
    size_t at;
    return locate(libraries, name, &at) ? &libraries->all.items[at] : NULL;
}

static void remove_at(struct libraries *libraries, size_t at)
{
    memory_free(libraries->all.items[at].name);
    memory_free((char *)libraries->all.items[at].code.data);
    VECTOR_REMOVE(&libraries->all, at);
    libraries->version++;
}

void library_write(struct record_writer *records, struct bytes code)
{
    record_write(records, &(struct record_head){RECORD_LIBRARY}, &code, 1);
}

bool library_put(struct store *store, struct bytes code)
{
    struct libraries *libraries = &store->libraries;
    char *name = library_name(code, &(struct failure){0});
    if (!name)
        return false;
    size_t at;
    if (locate(libraries, bytes_of(name), &at))
        remove_at(libraries, at);
    VECTOR_INSERT(&libraries->all, at,
                  (struct library){name, {bytes_duplicate(code), code.length}, ++libraries->version});
    if (store->records)
        library_write(store->records, code);
    change_announce_all(store);
    return true;
}

bool library_delete(struct store *store, struct bytes name)
{
    size_t at;
    if (!locate(&store->libraries, name, &at))
        return false;
    change_log(store, &(struct record_head){RECORD_LIBRARY_DELETE}, &name, 1);
    change_announce_all(store);
    remove_at(&store->libraries, at);
    return true;
}

void libraries_write(const struct libraries *libraries, struct record_writer *records)
{
    for (size_t i = 0; i < libraries->all.count; i++)
        library_write(records, libraries->all.items[i].code);
}

void libraries_clear(struct libraries *libraries)
{
    while (libraries->all.count > 0)
        remove_at(libraries, libraries->all.count - 1);
    VECTOR_FREE(&libraries->all);
}
