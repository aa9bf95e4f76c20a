#include "unit.h"

#include "base/buffer.h"
#include "base/random.h"
#include "base/vector.h"
#include "store/dump.h"
#include "types/list.h"
#include "types/value.h"

/* A model's members are numbers, each of which stands for one text. */
typedef VECTOR(uint32_t) model;

enum kind {
    KIND_ID,
    KIND_SAME,
    KIND_ANY_INTEGER,
    KIND_WORD,
    KIND_LONG_TEXT,
    KIND_COUNT,
};

static struct bytes text_of(uint32_t member, char room[3 * PACK_MAX_BYTES])
{
    uint64_t seed = member, number = member / KIND_COUNT;
    switch (member % KIND_COUNT) {
    case KIND_ID:
        return i64_to_bytes(room, 4900000000000000 + (int64_t)number * 1000);
    case KIND_SAME:
        return BYTES("7");
    case KIND_ANY_INTEGER:
        return i64_to_bytes(room, number < 2 ? (int64_t)(INT64_MAX + number) : (int64_t)random_next(&seed));
    default:
        break;
    }
    size_t padding = member % KIND_COUNT == KIND_WORD ? 1 + number % 20 : 30 + number % (2 * PACK_MAX_BYTES);
    memset(room, '0', padding);
    return (struct bytes){room, (size_t)(format_u64(room + padding, member) - room)};
}

static uint32_t draw_member(uint64_t *chance, enum kind kind)
{
    uint64_t number = kind == KIND_SAME ? 0 : random_below(chance, random_below(chance, 2) ? 4 : 10000000);
    return (uint32_t)(number * KIND_COUNT + kind);
}

static void assert_holds(const struct entry *list, const model *expected)
{
    assert_int_equal(list_length(list), expected->count);
    for (size_t first = 0; first < expected->count; first += 100) {
        struct scalar members[100];
        size_t count = MIN(expected->count - first, COUNT_OF(members));
        list_read(list, first, count, members);
        for (size_t i = 0; i < count; i++) {
            char room[3 * PACK_MAX_BYTES], digits[INTEGER_TEXT_SIZE];
            assert_true(
                bytes_equal(scalar_bytes(members[i], digits), text_of(expected->items[first + i], room)));
        }
    }
}

static void free_list(struct entry *list)
{
    while (value_free_some(list))
        ;
}

static void insert(struct entry **list, model *expected, size_t index, uint32_t member)
{
    char room[3 * PACK_MAX_BYTES];
    list_insert(list, index, text_of(member, room));
    VECTOR_PUSH(expected, 0);
    memmove(expected->items + index + 1, expected->items + index,
            (expected->count - index - 1) * sizeof member);
    expected->items[index] = member;
}

static void forget(model *expected, size_t first, size_t count)
{
    expected->count -= count;
    memmove(expected->items + first, expected->items + first + count,
            (expected->count - first) * sizeof *expected->items);
}

static void remove_matches(struct entry **list, model *expected, uint32_t member, enum list_end from)
{
    char room[3 * PACK_MAX_BYTES];
    struct list_search search = {text_of(member, room), from, 300};
    while (list_search_remove(list, &search))
        ;
    size_t span = MIN(expected->count, search.limit), first = from == LIST_LEFT ? 0 : expected->count - span;
    for (size_t i = first + span; i-- > first;) {
        if (expected->items[i] == member)
            forget(expected, i, 1);
    }
}

static void change(struct entry **list, model *expected, uint64_t *chance, enum kind kind,
                   size_t target_length)
{
    size_t length = expected->count, places[] = {0, length, random_below(chance, length + 1)};
    size_t place = places[random_below(chance, COUNT_OF(places))];
    uint32_t member =
        draw_member(chance, random_below(chance, 200) ? kind : random_below(chance, KIND_COUNT));
    if (random_below(chance, 3 * target_length) >= length) {
        insert(list, expected, place, member);
    } else if (random_below(chance, 200) == 0) {
        remove_matches(list, expected, member, (enum list_end)random_below(chance, 2));
    } else {
        size_t count = random_below(chance, 4000) ? 1 : random_below(chance, length + 1);
        place = MIN(place, length - count);
        list_remove(list, place, count);
        forget(expected, place, count);
    }
}

TEST(a_list_agrees_with_a_model_while_its_shared_copy_stays_as_it_was)
{
    static const size_t target_lengths[] = {2, 80, 600, 15000, 40};
    size_t bytes_before = dump_total_bytes();
    uint64_t chance = 1;
    model expected = {0};
    struct entry *list = list_create(BYTES("list"));
    struct cursor compaction = {0};
    VECTOR_RESERVE(&expected, 1);
    for (unsigned round = 0; round < 100; round++) {
        list_set_revision(&list, round);
        struct entry *copy = round % 5 ? list_share(list) : value_copy(list, BYTES("copy"));
        model copied = {memory_allocate((expected.count + 1) * sizeof(uint32_t)), expected.count};
        memcpy(copied.items, expected.items, expected.count * sizeof(uint32_t));

        enum kind kind = (enum kind)random_below(&chance, KIND_COUNT);
        for (unsigned step = 0; step < 2000; step++) {
            change(&list, &expected, &chance, kind, target_lengths[round / 10 % COUNT_OF(target_lengths)]);
            if (step % 200 == 0 && value_is_large(list)) {
                compaction = compaction.done ? (struct cursor){0} : compaction;
                value_compact(list, &compaction);
            }
        }
        assert_int_equal(list_revision(list), round);
        assert_holds(list, &expected);
        assert_holds(copy, &copied);
        free_list(copy);
        VECTOR_FREE(&copied);
    }
    free_list(list);
    VECTOR_FREE(&expected);
    assert_int_equal(dump_total_bytes(), bytes_before);
}

static struct entry *list_of_ids(size_t length)
{
    struct entry *list = list_create(BYTES("ids"));
    char room[3 * PACK_MAX_BYTES];
    for (uint64_t chance = 1; list_length(list) < length;)
        list_push(&list, (enum list_end)random_below(&chance, 2),
                  text_of((uint32_t)random_below(&chance, 10000000) * KIND_COUNT, room));
    return list;
}

TEST(ids_stay_packed_when_most_are_removed_from_the_middle)
{
    size_t bytes_before = dump_total_bytes();
    struct entry *list = list_of_ids(100000);
    assert_in_range(dump_total_bytes() - bytes_before, 4 * 100000, 5 * 100000);
    assert_in_range(value_memory(list), 4 * 100000, 5 * 100000);
    for (uint64_t chance = 1; list_length(list) > 1000;)
        list_remove(&list, random_below(&chance, list_length(list)), 1);
    assert_in_range(dump_total_bytes() - bytes_before, 4 * 1000, 7 * 1000);
    list_remove(&list, 3, 997);
    assert_false(value_is_large(list));
    free_list(list);
}

TEST(a_deep_list_is_shared_cheaply_and_compacted_and_freed_in_steps)
{
    size_t bytes_before = dump_total_bytes(), length = 600000, most_a_step = 64 * PACK_MAX_MEMBERS;
    struct entry *list = list_of_ids(length);
    size_t bytes_alone = dump_total_bytes(), steps = 0;
    struct entry *copy = list_share(list);
    list_push(&list, LIST_LEFT, BYTES("first"));
    list_insert(&list, length / 2, BYTES("middle"));
    list_remove(&list, 1000, length - 2000);
    assert_in_range(dump_total_bytes() - bytes_alone, 1, 32 * KIB);
    free_list(list);

    for (struct cursor cursor = {0}; !cursor.done; steps++)
        value_compact(copy, &cursor);
    assert_true(steps >= length / most_a_step);
    for (steps = 1; value_free_some(copy);)
        steps++;
    assert_true(steps >= length / most_a_step);
    assert_int_equal(dump_total_bytes(), bytes_before);
}

TEST(only_a_whole_pack_of_integers_is_loaded)
{
    struct entry *list = list_of_ids(9);
    struct buffer body = {0};
    buffer_append(&body, pack_body(list));
    for (size_t length = 0; length < body.length; length++)
        assert_null(pack_load_integers(bytes_head(buffer_bytes(&body), length)));
    /* The count, the width and the lead. */
    for (size_t at = 0; at < 3; at++) {
        body.data[at] ^= (char)0x80;
        assert_null(pack_load_integers(buffer_bytes(&body)));
        body.data[at] ^= (char)0x80;
    }
    struct entry *piece = pack_load_integers(buffer_bytes(&body));
    assert_true(bytes_equal(pack_body(piece), pack_body(list)));
    entry_free(piece);
    buffer_free(&body);
    free_list(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_agrees_with_a_model_while_its_shared_copy_stays_as_it_was),
        cmocka_unit_test(ids_stay_packed_when_most_are_removed_from_the_middle),
        cmocka_unit_test(a_deep_list_is_shared_cheaply_and_compacted_and_freed_in_steps),
        cmocka_unit_test(only_a_whole_pack_of_integers_is_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
