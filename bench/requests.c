#include "requests.h"

#include "base/memory.h"

struct requests requests_create(struct recipe *recipe, size_t ahead_count)
{
    struct requests requests = {recipe, ahead_count};
    requests.offsets = memory_allocate_zeroed((ahead_count + 1) * sizeof(size_t));
    for (size_t index = 1; index <= ahead_count; index++) {
        recipe_render(recipe, &requests.text);
        requests.offsets[index] = requests.text.length;
    }
    return requests;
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
