#include "requests.h"

#include "base/memory.h"

void requests_render(struct requests *requests, size_t count, size_t size)
{
    requests->offsets = memory_resize(requests->offsets, (MAX(count, requests->count) + 1) * sizeof(size_t));
    requests->offsets[0] = 0;
    while (requests->count < count && requests->text.length < size) {
        recipe_render(requests->recipe, &requests->text);
        requests->offsets[++requests->count] = requests->text.length;
    }
}

void requests_free(struct requests *requests)
{
    buffer_free(&requests->text);
    memory_free(requests->offsets);
}

struct bytes requests_take(struct requests *requests, size_t *count, struct buffer *scratch)
{
    if (requests->count == 0) {
        scratch->length = 0;
        for (size_t index = 0; index < *count; index++)
            recipe_render(requests->recipe, scratch);
        return buffer_bytes(scratch);
    }

    size_t first = requests->next % requests->count;
    *count = MIN(*count, requests->count - first);
    requests->next = first + *count;
    return bytes_slice(buffer_bytes(&requests->text), requests->offsets[first],
                       requests->offsets[requests->next]);
}
