/* A growable array of any type, in general memory. A zeroed one is empty. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Makes room for `extra` more items, which may move the others. */
#define VECTOR_RESERVE(vector, extra)                                     \
    (LIKELY((vector)->count + (extra) <= (vector)->capacity)              \
         ? (void)0                                                        \
         : (void)((vector)->capacity = 2 * (vector)->count + (extra) + 3, \
                  (vector)->items = memory_resize(                        \
                      (vector)->items, (vector)->capacity * sizeof(__typeof__(*(vector)->items)))))

#define VECTOR_PUSH(vector, ...) \
    (VECTOR_RESERVE(vector, 1), (void)((vector)->items[(vector)->count++] = (__VA_ARGS__)))

/* These two keep the order of the rest. */
#define VECTOR_INSERT(vector, index, ...)                                           \
    (VECTOR_RESERVE(vector, 1),                                                     \
     memmove((vector)->items + (index) + 1, (vector)->items + (index),              \
             ((vector)->count++ - (index)) * sizeof(__typeof__(*(vector)->items))), \
     (void)((vector)->items[index] = (__VA_ARGS__)))

#define VECTOR_REMOVE(vector, index)                                                            \
    ((vector)->count--, (void)memmove((vector)->items + (index), (vector)->items + (index) + 1, \
                                      ((vector)->count - (index)) * sizeof(__typeof__(*(vector)->items))))

/* Gives back the room that is not in use. */
#define VECTOR_FIT(vector)                 \
    ((vector)->capacity = (vector)->count, \
     (void)((vector)->items =              \
                memory_resize((vector)->items, (vector)->count * sizeof(__typeof__(*(vector)->items)))))

#define VECTOR_FOR_EACH(item, vector)                            \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_FREE(vector) (memory_free((vector)->items), (void)memset(vector, 0, sizeof *(vector)))

typedef VECTOR(struct bytes) bytes_vector;
