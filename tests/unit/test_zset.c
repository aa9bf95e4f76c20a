#include "base/random.h"
#include "base/score.h"
#include "store/zset_record.h"
#include "types/value.h"
#include "types/zset.h"
#include "types/zset_pile.h"
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CANDIDATES = 7000,
    NAME_SIZE = 100,
};

/* Which members and scores a run draws from. */
struct mix {
    unsigned candidates;
    unsigned text_percent, longest_text;
    uint64_t id_spread;
    unsigned fraction_percent;
    uint64_t score_spread;
};

struct candidate {
    char name[NAME_SIZE];
    bool is_member;
    double score;
    unsigned visits;
};

struct model {
    struct mix mix;
    struct entry *zset;
    uint64_t random_state;
    struct candidate candidates[CANDIDATES], *sorted[CANDIDATES];
    size_t count; /* of `sorted`, as of the last check */
};

static struct zset_member member_of(const struct candidate *candidate)
{
    return zset_member_of_text(bytes_of(candidate->name));
}

static void zset_set(struct entry **zset, struct zset_item item)
{
    struct zset_lookup lookup;
    zset_find(*zset, item.member, &lookup);
    zset_put(zset, &lookup, item.score);
}

static uint64_t draw(struct model *model, uint64_t bound)
{
    return random_below(&model->random_state, bound);
}

static struct model *model_create(struct mix mix)
{
    struct model *model = calloc(1, sizeof *model);
    model->mix = mix;
    model->zset = zset_create(BYTES("key"));
    for (unsigned i = 0; i < mix.candidates; i++) {
        char *name = model->candidates[i].name;
        if (draw(model, 100) < mix.text_percent)
            snprintf(name, NAME_SIZE, "t%0*u", (int)draw(model, mix.longest_text), i);
        else
            snprintf(name, NAME_SIZE, "%zu", (size_t)(draw(model, mix.id_spread) * CANDIDATES + i));
    }
    return model;
}

static double draw_score(struct model *model)
{
    double score = (double)draw(model, model->mix.score_spread) - 3;
    if (draw(model, 100) >= model->mix.fraction_percent)
        return score;
    return draw(model, 20) ? score / 7 : draw(model, 2) ? INFINITY : -INFINITY;
}

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = *(struct candidate *const *)first, *b = *(struct candidate *const *)second;
    return a->score != b->score ? (a->score < b->score ? -1 : 1) : strcmp(a->name, b->name);
}

static void check(struct model *model)
{
    model->count = 0;
    for (struct candidate *one = model->candidates; one < model->candidates + model->mix.candidates; one++) {
        if (one->is_member)
            model->sorted[model->count++] = one;
    }
    qsort(model->sorted, model->count, sizeof(struct candidate *), compare_candidates);
    assert_int_equal(zset_length(model->zset), model->count);
    for (size_t rank = 0; rank < model->count; rank++) {
        const struct candidate *expected = model->sorted[rank];
        struct zset_item item;
        struct zset_lookup lookup;
        char room[INTEGER_TEXT_SIZE];
        zset_read(model->zset, rank, 1, &item);
        assert_true(bytes_equal(zset_member_bytes(item.member, room), bytes_of(expected->name)));
        assert_true(zset_find(model->zset, member_of(expected), &lookup));
        assert_true(item.score == expected->score && lookup.score == expected->score);
        assert_int_equal(zset_rank(model->zset, &lookup), rank);
        if (rank == 0 || model->sorted[rank - 1]->score != item.score)
            assert_int_equal(zset_count_below_score(model->zset, item.score, false), rank);
        if (rank + 1 == model->count || model->sorted[rank + 1]->score != item.score)
            assert_int_equal(zset_count_below_score(model->zset, item.score, true), rank + 1);
        if (model->mix.score_spread == 1)
            assert_int_equal(zset_count_below_text(model->zset, bytes_of(expected->name), true), rank + 1);
    }
}

static void change_one(struct model *model, unsigned removal_percent)
{
    struct candidate *one = &model->candidates[draw(model, model->mix.candidates)];
    struct zset_lookup lookup;
    assert_int_equal(zset_find(model->zset, member_of(one), &lookup), one->is_member);
    one->is_member = draw(model, 100) >= removal_percent;
    if (one->is_member) {
        bool nudges = lookup.found && model->mix.score_spread > 1 && draw(model, 2);
        one->score = nudges ? one->score + (double)draw(model, 21) - 10 : draw_score(model);
        zset_put(&model->zset, &lookup, one->score);
    } else if (lookup.found) {
        zset_remove(&model->zset, &lookup);
    }
}

static void remove_ranks(struct model *model, size_t first, size_t count)
{
    zset_remove_ranks(&model->zset, first, count);
    for (size_t i = 0; i < count; i++)
        model->sorted[first + i]->is_member = false;
}

static void free_zset(struct entry *zset)
{
    while (value_free_some(zset))
        ;
}

/* Makes the set anew from its members, in the order of the candidates. */
static void rebuild_from_pile(struct model *model)
{
    struct zset_pile pile = {0};
    for (struct candidate *one = model->candidates; one < model->candidates + model->mix.candidates; one++) {
        assert_null(pile_find(&pile, member_of(one)));
        if (one->is_member) {
            assert_null(pile_put(&pile, (struct zset_item){member_of(one), 0}));
            *pile_put(&pile, (struct zset_item){member_of(one), 0}) = one->score;
        }
    }
    free_zset(model->zset);
    model->zset = pile_into_zset(&pile, BYTES("key"));
}

static void run(struct mix mix)
{
    struct memory_usage before = memory_usage();
    struct model *model = model_create(mix);
    for (unsigned round = 0; round < 9; round++) {
        for (unsigned i = 0; i < mix.candidates; i++)
            change_one(model, round % 5 < 3 ? 10 : 90);
        for (struct cursor cursor = {0}; value_is_large(model->zset) && !cursor.done;)
            value_compact(model->zset, &cursor);
        if (round % 3 == 1)
            rebuild_from_pile(model);
        check(model);
        size_t count = round == 4 ? model->count : draw(model, model->count / 4);
        remove_ranks(model, draw(model, model->count - count + 1), count);
    }
    struct entry *original = model->zset;
    model->zset = value_copy(original, BYTES("copy"));
    free_zset(original);
    check(model);
    free_zset(model->zset);
    free(model);
    struct memory_usage after = memory_usage();
    assert_int_equal(after.slab_live_bytes + after.large_bytes, before.slab_live_bytes + before.large_bytes);
}

TEST(follows_a_model_at_every_size)
{
    const struct mix mixes[] = {
        {.id_spread = 1000000, .score_spread = 30000000},
        {.id_spread = INT64_MAX / CANDIDATES, .score_spread = 5},
        {.id_spread = 2, .fraction_percent = 50, .score_spread = 1000},
        {.text_percent = 100, .longest_text = 64, .score_spread = 300},
        {.text_percent = 50, .longest_text = 40, .id_spread = 20, .score_spread = 1},
        {.text_percent = 3, .longest_text = 90, .id_spread = 99, .fraction_percent = 3, .score_spread = 999},
    };
    const unsigned sizes[] = {5, 120, 1500, CANDIDATES};
    for (size_t i = 0; i < COUNT_OF(mixes) * COUNT_OF(sizes); i++) {
        struct mix mix = mixes[i / COUNT_OF(sizes)];
        mix.candidates = sizes[i % COUNT_OF(sizes)];
        run(mix);
    }
}

static void count_visit(void *context, struct zset_item item)
{
    struct model *model = context;
    item.member = zset_member_normal(item.member);
    size_t number = item.member.data ? 0 : item.member.id % CANDIDATES;
    for (size_t i = 1; item.member.data && i < item.member.length; i++)
        number = 10 * number + (size_t)(item.member.data[i] - '0');
    assert_true(model->candidates[number].score == item.score);
    model->candidates[number].visits++;
}

TEST(a_walk_visits_what_stays_exactly_once)
{
    const uint64_t spreads[] = {1, (uint64_t)1 << 39, INT64_MAX / CANDIDATES};
    for (size_t spread = 0; spread < COUNT_OF(spreads); spread++) {
        struct model *model = model_create((struct mix){CANDIDATES, 30, 40, spreads[spread], 10, 1000});
        for (unsigned i = 0; i < CANDIDATES; i++) {
            model->candidates[i].is_member = true;
            zset_set(&model->zset, (struct zset_item){member_of(&model->candidates[i]), 0});
        }
        for (struct cursor cursor = {0}; !cursor.done;) {
            zset_walk(model->zset, &cursor, 10, count_visit, model);
            assert_in_range(cursor.position, 1, ((uint64_t)1 << 53) - 1);
            for (unsigned i = 0; i < 10; i++)
                change_one(model, 0);
        }
        for (unsigned i = 0; i < CANDIDATES; i++)
            assert_int_equal(model->candidates[i].visits, 1);
        free_zset(model->zset);
        free(model);
    }
}

TEST(a_scan_misses_nothing_when_the_set_gains_an_index)
{
    for (unsigned added_each_step = 0; added_each_step < 40; added_each_step += 20) {
        const unsigned staying = 1500;
        struct model *model = model_create((struct mix){CANDIDATES, 30, 40, 1000, 10, 1000});
        unsigned count = 0, steps = 0;
        for (struct cursor cursor = {0}; !cursor.done; steps++) {
            for (unsigned end = MIN(staying + steps * added_each_step, CANDIDATES); count < end; count++)
                zset_set(&model->zset, (struct zset_item){member_of(&model->candidates[count]), 0});
            zset_scan(model->zset, &cursor, 10, count_visit, model);
            assert_true(cursor.done || cursor.position - 1 < ((uint64_t)1 << 53) - 1);
        }
        assert_true(steps >= staying / 10);
        for (unsigned i = 0; i < staying; i++)
            assert_in_range(model->candidates[i].visits, 1, added_each_step ? 2 : 1);
        free_zset(model->zset);
        free(model);
    }
}

TEST(a_tall_tree_shrinks_to_nothing)
{
    const size_t count = 150000;
    struct entry *zset = zset_create(BYTES("key"));
    for (size_t i = 0; i < count; i++)
        zset_set(&zset, (struct zset_item){zset_member_of_id(i), (double)i});
    size_t full_size = value_memory(zset);
    for (size_t kept = 0; kept < count / 100; kept++)
        zset_remove_ranks(&zset, kept + 1, 99);
    assert_in_range(value_memory(zset), 1, full_size / 30);
    for (size_t id = 0; id < count; id += 100) {
        struct zset_item item;
        zset_read(zset, 0, 1, &item);
        assert_int_equal(item.member.id, id);
        zset_remove_ranks(&zset, 0, 1);
    }
    assert_int_equal(zset_length(zset), 0);
    free_zset(zset);
}

TEST(damaged_records_are_refused)
{
    const struct bytes damaged[] = {
        BYTES(""),
        BYTES("\x00"),                                     /* no id */
        BYTES("\x00\x01"),                                 /* an id of -1 */
        BYTES("\x00\x02\x00"),                             /* a byte too many */
        BYTES("\x01"),                                     /* no text */
        BYTES("\x02\x00\x00"),                             /* part of a double */
        BYTES("\x02\x00\x00\x00\x00\x00\x00\xf8\x7f\x02"), /* NaN */
    };
    struct zset_item item;
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        assert_false(zset_reader_next(&(struct zset_reader){&damaged[i], 1}, &item));
    assert_true(zset_reader_next(&(struct zset_reader){&BYTES("\x18\x0e"), 1}, &item));
    assert_true(item.score == 3 && !item.member.data && item.member.id == 7);
}

static const char *text_of(double score, char room[SCORE_TEXT_SIZE])
{
    *format_score(room, score) = '\0';
    return room;
}

TEST(scores_are_spelled_as_in_redis)
{
    const char *const texts[] = {"0",
                                 "-0",
                                 "-17",
                                 "inf",
                                 "-inf",
                                 "0.1",
                                 "-2.5",
                                 "0.000001",
                                 "1e-7",
                                 "1.2345e-4",
                                 "0.00123456789",
                                 "1234.56789012345",
                                 "1.2345678901234e+4",
                                 "4611686018427387904",
                                 "4611686018427389000",
                                 "5e+18",
                                 "123456789012345690000000",
                                 "1.2345678901234568e+24",
                                 "1e-300",
                                 "5e-324"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        double score;
        char room[SCORE_TEXT_SIZE];
        assert_true(bytes_to_score(bytes_of(texts[i]), &score));
        assert_string_equal(text_of(score, room), texts[i]);
    }
    const char *const invalid[] = {"", " 1", "1 ", "nan", "1e400", "1e-400", ".", "-", "1.2.3"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(bytes_to_score(bytes_of(invalid[i]), &(double){0}));
}

static int significant_digits(const char *text)
{
    int count = 0;
    for (; *text && *text != 'e'; text++)
        count += is_digit(*text) && (count > 0 || *text != '0');
    return count;
}

TEST(scores_read_back_from_the_fewest_digits)
{
    uint64_t random_state = 1;
    for (int i = 0; i < 30000; i++) {
        double magnitude = pow(10, (double)random_below(&random_state, 30));
        double score = (double)(random_next(&random_state) >> i % 64) / magnitude, parsed;
        if (i < 100)
            score = ldexp(1, -i);
        char room[SCORE_TEXT_SIZE], shorter[SCORE_TEXT_SIZE];
        const char *text = text_of(score, room);
        assert_true(bytes_to_score(bytes_of(text), &parsed) && parsed == score &&
                    strtod(text, NULL) == score);
        if (score != floor(score) && significant_digits(text) > 1) {
            snprintf(shorter, sizeof shorter, "%.*e", MIN(significant_digits(text), 17) - 2, score);
            assert_true(strtod(shorter, NULL) != score);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_a_model_at_every_size),
        cmocka_unit_test(a_walk_visits_what_stays_exactly_once),
        cmocka_unit_test(a_scan_misses_nothing_when_the_set_gains_an_index),
        cmocka_unit_test(a_tall_tree_shrinks_to_nothing),
        cmocka_unit_test(damaged_records_are_refused),
        cmocka_unit_test(scores_are_spelled_as_in_redis),
        cmocka_unit_test(scores_read_back_from_the_fewest_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
