#include "base/bytes.h"

#include "base/memory.h"

#include <strings.h>

int bytes_compare(struct bytes a, struct bytes b)
{
    size_t shared = MIN(a.length, b.length);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

bool bytes_is(struct bytes bytes, const char *word)
{
    return bytes.length == strlen(word) &&
           (bytes.length == 0 || strncasecmp(bytes.data, word, bytes.length) == 0);
}

char *bytes_duplicate(struct bytes bytes)
{
    char *copy = memory_allocate(bytes.length + 1);
    *bytes_copy(copy, bytes) = '\0';
    return copy;
}
