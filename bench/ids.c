#include "ids.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "base/number.h"
#include "chance.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    NEARLY_WINDOW = 1000,
    PREFETCH_DISTANCE = 16,
    TIME_SHIFT = 22,
    SNOWFLAKE_SEQUENCE_BITS = 12,
    SNOWFLAKE_WORKERS = 1024,
};

static const uint64_t first_ids[] = {
    [SHAPE_STEADY] = 4900000000000000,
    [SHAPE_WEIBO] = (uint64_t)1216000000 << TIME_SHIFT,
    [SHAPE_SNOWFLAKE] = (uint64_t)440000000000 << TIME_SHIFT,
    [SHAPE_DENSE] = 0,
    [SHAPE_RANDOM] = 0,
};

/* The distance between neighbours among points that fall independently. */
static uint64_t draw_gap(uint64_t *chance, double mean)
{
    return (uint64_t)(-log(chance_fraction(chance)) * mean);
}

static uint64_t next_id(enum id_shape shape, uint64_t previous, uint64_t *chance)
{
    switch (shape) {
    case SHAPE_STEADY:
        return previous + 1 + draw_gap(chance, 999.5);
    case SHAPE_WEIBO:
        /* A thousand a second, with any data centre and any sequence number. */
        return previous + 1 + draw_gap(chance, (1 << TIME_SHIFT) / 1000.0);
    case SHAPE_SNOWFLAKE: {
        /* Five a millisecond, from any worker. A worker's sequence restarts each millisecond. */
        uint64_t workers = draw_gap(chance, SNOWFLAKE_WORKERS / 5.0);
        return workers == 0 ? previous + 1
                            : ((previous >> SNOWFLAKE_SEQUENCE_BITS) + workers) << SNOWFLAKE_SEQUENCE_BITS;
    }
    case SHAPE_DENSE:
        return previous + 1;
    default:
        return chance_next(chance) >> 1;
    }
}

struct ids ids_generate(enum id_shape shape, size_t count, uint64_t seed)
{
    struct ids ids = {memory_allocate(count * sizeof(uint64_t)), count};
    uint64_t id = first_ids[shape];
    for (size_t index = 0; index < count; index++)
        ids.values[index] = id = next_id(shape, id, &seed);
    return ids;
}

/* Appends the line's integers to `cells`, and returns their number. */
static size_t parse_line(char *line, struct buffer *cells, const char *path)
{
    size_t count = 0;
    line[strcspn(line, "\r\n")] = '\0';
    for (char *cell; (cell = strsep(&line, ",")); count++) {
        int64_t value;
        if (!bytes_to_i64(bytes_of(cell), &value))
            errx(EXIT_FAILURE, "%s: '%s' is not an integer", path, cell);
        buffer_append(cells, (struct bytes){(const char *)&value, sizeof value});
    }
    return count;
}

static struct ids read_cells(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(EXIT_FAILURE, "%s", path);

    struct ids ids = {0};
    struct buffer cells = {0};
    char *line = NULL;
    size_t capacity = 0;
    for (size_t number = 1; getline(&line, &capacity, file) > 0; number++) {
        if (number == 1)
            continue;
        size_t column_count = parse_line(line, &cells, path);
        if (ids.line_count++ > 0 && column_count != ids.column_count)
            errx(EXIT_FAILURE, "%s: line %zu has %zu cells, not %zu", path, number, column_count,
                 ids.column_count);
        ids.column_count = column_count;
    }
    free(line);
    fclose(file);
    ids.cells = (int64_t *)cells.data;
    return ids;
}

struct ids ids_from_csv(const char *path, size_t count)
{
    struct ids ids = read_cells(path);
    if (ids.line_count == 0)
        errx(EXIT_FAILURE, "%s has no rows", path);
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t line = 0; line < ids.line_count; line++) {
        uint64_t id = (uint64_t)ids.cells[line * ids.column_count];
        lowest = MIN(lowest, id);
        highest = MAX(highest, id);
    }

    ids.count = count;
    ids.shift = highest - lowest + 1;
    if ((unsigned __int128)((count - 1) / ids.line_count) * ids.shift + highest > UINT64_MAX)
        errx(EXIT_FAILURE, "%s: shifted ids pass 64 bits within %zu rows", path, count);
    return ids;
}

void ids_free(struct ids *ids)
{
    memory_free(ids->values);
    memory_free(ids->cells);
}

static size_t largest_hand(size_t count, enum deck_order order)
{
    return order == ORDER_SHUFFLED ? count : NEARLY_WINDOW;
}

struct deck deck_create(const struct ids *ids, size_t count, enum deck_order order, uint64_t seed)
{
    ASSERT(count <= ids->count && count <= UINT32_MAX);
    uint32_t *cards =
        memory_allocate_zeroed((largest_hand(count, order) + PREFETCH_DISTANCE) * sizeof *cards);
    return (struct deck){ids, order, cards, count, .chance = seed};
}

/* The card that comes into a pass at `position`. */
static uint32_t draw_card(struct deck *deck, size_t position)
{
    if (deck->order == ORDER_RANDOM)
        return (uint32_t)chance_below(&deck->chance, deck->count);
    if (deck->order != ORDER_SKEWED)
        return (uint32_t)position;
    /* A prime above any count scatters the popular rows, one to one. */
    const uint64_t prime = 4294967311;
    uint64_t rank =
        (uint64_t)(0.5 * pow(2.0 * (double)deck->count + 1, chance_fraction(&deck->chance)) + 0.5);
    return (uint32_t)((unsigned __int128)rank * prime % deck->count);
}

static void draw_hand(struct deck *deck)
{
    size_t start = deck->hand_start = (deck->hand_start + deck->hand_size) % deck->count;
    deck->hand_size = MIN(largest_hand(deck->count, deck->order), deck->count - start);
    bool shuffles = deck->order == ORDER_NEARLY || deck->order == ORDER_SHUFFLED;
    for (size_t at = 0; at < deck->hand_size; at++) {
        size_t other = shuffles ? chance_below(&deck->chance, at + 1) : at;
        deck->cards[at] = deck->cards[other];
        deck->cards[other] = draw_card(deck, start + at);
    }
    deck->dealt = 0;
    deck->passes += start == 0;
}

size_t deck_deal(struct deck *deck)
{
    if (deck->dealt == deck->hand_size)
        draw_hand(deck);
    if (deck->ids->values)
        __builtin_prefetch(&deck->ids->values[deck->cards[deck->dealt + PREFETCH_DISTANCE]]);
    return deck->cards[deck->dealt++];
}

void deck_free(struct deck *deck)
{
    memory_free(deck->cards);
}
