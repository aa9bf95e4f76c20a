/* The supply of requests: a cycle that was rendered ahead, or else each batch rendered when it is wanted. */
#pragma once

#include "recipe.h"

struct requests {
    struct recipe *recipe;
    size_t count; /* in the cycle; 0 if there is none */
    struct buffer text;
    size_t *offsets; /* of each request in `text`, and of the end */
    size_t next;
};

/* Lengthens the cycle until it has `count` requests, or `size` bytes. */
void requests_render(struct requests *requests, size_t count, size_t size);
void requests_free(struct requests *requests);

/* Takes up to `*count` requests, and fewer only at the end of the cycle. The bytes may lie in `scratch`. */
struct bytes requests_take(struct requests *requests, size_t *count, struct buffer *scratch);
