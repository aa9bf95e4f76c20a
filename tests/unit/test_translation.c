/* A shuffled RDB file, translated and replayed, gives its keys whichever of them were gathered into blocks.
 */
#include "base/random.h"
#include "rdb/format.h"
#include "rdb/translation.h"
#include "store/hash.h"
#include "store/replay.h"
#include "store/string.h"
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    KEYS = 150 * 1000,
    MOST_FIELDS = 70,
    NAME_SIZE = 48,
};

struct example {
    char name[NAME_SIZE];
    unsigned fields; /* none for a string */
    unsigned text_field;
    int64_t value, deadline_ms;
};

static struct example example_of(uint64_t number)
{
    uint64_t random = number, id = number * 7919 % KEYS, kind = random_below(&random, 100);
    struct example example = {.text_field = kind % 10 == 0 ? (unsigned)random_below(&random, 5) : MOST_FIELDS,
                              .value = (int64_t)random_below(&random, 300) - 100,
                              .deadline_ms = random_below(&random, 9) ? 0 : INT64_C(1) << 42 | (int64_t)id};
    if (kind < 50)
        example.fields =
            random_below(&random, 200) ? 3 + kind % 2 : MOST_FIELDS - (unsigned)random_below(&random, 9);
    if (kind < 60)
        snprintf(example.name, NAME_SIZE, "post:%" PRIu64, id);
    else if (kind < 90)
        snprintf(example.name, NAME_SIZE, "%0*" PRIu64 ".%s", kind < 65 ? 9 : 1, id,
                 kind % 2 ? "like" : "view");
    else if (kind < 92)
        snprintf(example.name, NAME_SIZE, "v2:%" PRIu64, id);
    else
        snprintf(example.name, NAME_SIZE, "%c%c:%" PRIu64, 'A' + (int)(id % 26), 'A' + (int)(id / 26 % 26),
                 id);
    return example;
}

static struct bytes field_of(unsigned index, char room[NAME_SIZE])
{
    return (struct bytes){room, (size_t)snprintf(room, NAME_SIZE, "f%u", index)};
}

static struct bytes value_of(const struct example *example, unsigned index, char room[NAME_SIZE])
{
    return index == example->text_field ? BYTES("007") : i64_to_bytes(room, example->value + index);
}

static void append_length(struct buffer *file, size_t length)
{
    buffer_append_byte(file, RDB_LENGTH_14);
    buffer_append_byte(file, (char)length);
}

static void append_text(struct buffer *file, struct bytes text)
{
    append_length(file, text.length);
    buffer_append(file, text);
}

static struct buffer make_file(void)
{
    struct buffer file = {0};
    char room[NAME_SIZE];
    buffer_append(&file, BYTES("REDIS0004"));
    for (uint64_t number = 0; number < KEYS; number++) {
        struct example example = example_of(number);
        if (example.deadline_ms) {
            buffer_append_byte(&file, (char)RDB_DEADLINE_MS);
            buffer_append(&file, (struct bytes){(const char *)&example.deadline_ms, sizeof(int64_t)});
        }
        buffer_append_byte(&file, example.fields ? RDB_HASH : RDB_STRING);
        append_text(&file, bytes_of(example.name));
        if (example.fields)
            append_length(&file, example.fields);
        for (unsigned i = 0; i < MAX(example.fields, 1); i++) {
            if (example.fields)
                append_text(&file, field_of(i, room));
            append_text(&file, value_of(&example, i, room));
        }
    }
    buffer_append_byte(&file, (char)RDB_END);
    return file;
}

static void load(struct store *store, struct bytes file)
{
    static struct replay replay;
    struct translation translation = {store->database_count, .records.now_ms = 1};
    struct record_reader records = {0};
    bool has_overflowed = false;
    replay.store = store;
    for (enum translation_outcome outcome = TRANSLATION_STARVED; outcome != TRANSLATION_DONE;) {
        outcome = translation_run(&translation);
        assert_int_not_equal(outcome, TRANSLATION_REFUSED);
        if (outcome == TRANSLATION_STARVED) {
            struct bytes piece = bytes_head(file, 100 * 1000);
            file = bytes_slice(file, piece.length, file.length);
            rdb_reader_feed(&translation.reader, piece, file.length == 0);
            continue;
        }
        for (records.input = buffer_bytes(&translation.records.output); records.input.length > 0;)
            assert_true(replay_some(&replay, &records, &(struct failure){0}));
        translation.records.output.length = 0;
        /* As if the file were far larger. */
        if (!has_overflowed && translation.keys > KEYS / 2 && !translation.in_record) {
            has_overflowed = true;
            translation.gathering.packed_bytes = SIZE_MAX / 2;
        }
    }
    assert_true(has_overflowed);
    assert_int_equal(translation.keys, KEYS);
    replay_free(&replay);
    record_reader_clear(&records);
    translation_free(&translation);
}

static void check_key(struct store *store, const struct example *example)
{
    struct key key;
    store_resolve(store, 0, bytes_of(example->name), &key);
    assert_int_equal(store_find(store, &key), example->fields ? TYPE_HASH : TYPE_STRING);
    assert_int_equal(store_deadline_ms(&key), example->deadline_ms);
    assert_true(!example->fields || store_hash_length(&key) == example->fields);
    for (unsigned i = 0; i < MAX(example->fields, 1); i++) {
        char rooms[2][NAME_SIZE];
        struct scalar value = {0};
        assert_true(example->fields ? store_hash_get(&key, field_of(i, rooms[0]), &value)
                                    : store_get(store, &key, &value) == STATUS_OK);
        assert_true(bytes_equal(scalar_bytes(value, rooms[0]), value_of(example, i, rooms[1])));
    }
}

TEST(every_key_arrives)
{
    struct settings settings;
    settings_init(&settings);
    struct store *store = store_create(&settings);
    struct buffer file = make_file();
    load(store, buffer_bytes(&file));
    uint64_t deadlines = 0;
    for (uint64_t number = 0; number < KEYS; number++) {
        struct example example = example_of(number);
        check_key(store, &example);
        deadlines += example.deadline_ms != 0;
    }
    assert_int_equal(database_size(store->databases[0]), KEYS);
    assert_int_equal(store->databases[0]->deadlines.count, deadlines);
    assert_in_range(store->databases[0]->rows, KEYS / 2, KEYS);
    buffer_free(&file);
    store_free(store);
    settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_key_arrives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
