/* Streams against plain models, and random histories with a snapshot taken in steps among the changes. */
#include "unit.h"

#include "base/random.h"
#include "simulation/streams.h"
#include "store/dump.h"
#include "store/replay.h"
#include "store/stream.h"
#include "store/string.h"
#include "store/upkeep.h"
#include "types/value.h"

enum {
    MODEL_IDS = 12000,
    HISTORIES = 200,
    KEYS = 3,
};

/* Ids that cross from one millisecond to the next. */
static stream_id id_of(size_t number)
{
    return stream_id_of(5, UINT64_MAX - 100) + 3 * (stream_id)number + (stream_id_of(number / 700, 0));
}

static void assert_range(const struct stream_entries *entries, const bool present[], size_t first,
                         size_t last, bool backward)
{
    struct entry_reader reader;
    struct stream_entry entry;
    entry_reader_start(&reader, entries, id_of(first) - first % 2, id_of(last) + last % 2, backward);
    for (size_t i = 0; i <= last - first; i++) {
        size_t number = backward ? last - i : first + i;
        if (!present[number])
            continue;
        assert_true(entry_reader_next(&reader, &entry) && entry.id == id_of(number));
        assert_int_equal(stream_entry_take_value(&entry).integer, number);
    }
    assert_false(entry_reader_next(&reader, &entry));
}

static void free_stream(struct entry *stream)
{
    while (value_free_some(stream))
        ;
}

TEST(entries_are_those_of_a_model)
{
    size_t bytes_before = dump_total_bytes();
    for (uint64_t per_sheaf = 1, dice = 1; per_sheaf < 1000; per_sheaf *= 7) {
        static bool present[MODEL_IDS];
        struct entry *stream = stream_create(BYTES("s"));
        struct stream_entries *entries = &stream_of(stream)->entries;
        for (size_t i = 0; i < MODEL_IDS; i++) {
            char room[INTEGER_TEXT_SIZE];
            struct bytes pair[] = {i % 9 ? BYTES("n") : BYTES("other"), i64_to_bytes(room, (int64_t)i)};
            entries_append(entries, id_of(i), pair, 2, (struct sheaf_limits){per_sheaf});
            present[i] = true;
        }
        for (unsigned round = 0; round < 1500; round++) {
            size_t first = random_below(&dice, MODEL_IDS), span = random_below(&dice, round % 50 ? 6 : 400);
            size_t last = MIN(first + span, MODEL_IDS - 1), expected = 0;
            for (size_t i = first; i <= last; present[i++] = false)
                expected += present[i];
            assert_int_equal(entries_remove(entries, id_of(first), id_of(last)), expected);
            assert_range(entries, present, first - MIN(first, 30), MIN(last + 30, MODEL_IDS - 1), round % 2);
        }
        for (struct cursor cursor = {0}; !cursor.done;)
            value_compact(stream, &cursor);
        struct entry *copy = value_copy(stream, BYTES("copy"));
        free_stream(stream);
        assert_range(&stream_of(copy)->entries, present, 0, MODEL_IDS - 1, true);
        free_stream(copy);
    }
    assert_int_equal(dump_total_bytes(), bytes_before);
}

TEST(pending_entries_are_those_of_a_model)
{
    static struct consumer *owners[MODEL_IDS];
    struct entry *stream = stream_create(BYTES("s"));
    struct stream_group *group = stream_include_group(stream_of(stream), BYTES("g"));
    for (uint64_t round = 0, dice = 1; round < 60000; round++) {
        size_t number = random_below(&dice, MODEL_IDS);
        struct consumer *consumer = group_include_consumer(group, (struct bytes){&"abc"[round % 3], 1});
        bool assigns = random_below(&dice, 60000) > round;
        if (assigns)
            group_assign(group, consumer, id_of(number), 0, (int64_t)number);
        else
            assert_int_equal(group_acknowledge(group, id_of(number)), owners[number] != NULL);
        owners[number] = assigns ? consumer : NULL;

        size_t next = random_below(&dice, MODEL_IDS);
        const struct pending *found = group_pending_from(group, consumer, id_of(next));
        while (next < MODEL_IDS && owners[next] != consumer)
            next++;
        assert_int_equal(found ? found->deliveries : MODEL_IDS, next);
    }
    free_stream(stream);
}

TEST(a_damaged_sheaf_is_refused_or_can_be_read)
{
    struct stream_entries entries = {0};
    const struct bytes pairs[] = {BYTES("a"), BYTES("-12345"), BYTES("b"), BYTES("text")};
    for (size_t i = 0; i < 5; i++)
        entries_append(&entries, id_of(20 * i), pairs, i % 2 ? 2 : 4, (struct sheaf_limits){0});
    struct sheaf *sheaf = entries.rack.last;
    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * (size_t)sheaf->size; bit++) {
        struct stream_entries loaded = {0};
        sheaf->data[bit / 8] ^= (char)(1 << bit % 8);
        refused += !entries_load_sheaf(&loaded, sheaf->base, (struct bytes){sheaf->data, sheaf->size});
        sheaf->data[bit / 8] ^= (char)(1 << bit % 8);
        assert_false(entries_load_sheaf(&loaded, sheaf->base, (struct bytes){sheaf->data, bit / 8}));
        size_t count = 0;
        struct entry_reader reader;
        entry_reader_start(&reader, &loaded, 0, STREAM_ID_MAX, true);
        while (entry_reader_next(&reader, &(struct stream_entry){0}))
            count++;
        assert_int_equal(count, loaded.length);
        rack_free_some(&loaded.rack);
    }
    assert_in_range(refused, 4 * (size_t)sheaf->size, 8 * (size_t)sheaf->size - 1);
    rack_free_some(&entries.rack);
}

struct world {
    uint64_t dice;
    struct settings settings;
    struct log log;
    struct store *store;
    struct dump dump;
    struct record_writer snapshot;
};

static struct key find_key(struct store *store, size_t number)
{
    struct key key;
    store_resolve(store, 0, (struct bytes){&"abc"[number % KEYS], 1}, &key);
    store_find(store, &key);
    return key;
}

static void change_some(struct world *world, uint64_t count)
{
    struct store *store = world->store;
    for (; count > 0; count--) {
        size_t number = random_below(&world->dice, KEYS), choice = random_below(&world->dice, 300);
        struct key key = find_key(store, number), other = find_key(store, number + 1);
        if (choice == 0 || (choice < 100 && key.type == TYPE_STRING))
            store_delete(store, &key);
        else if (choice == 1)
            store_set(store, &key, BYTES("text"), DEADLINE_NONE, EVENT_SET);
        else if (choice < 5 && key.type != TYPE_NONE)
            store_transfer(store, &key, &other, choice == 2 ? TRANSFER_RENAME : TRANSFER_COPY);
        else if (choice == 5)
            upkeep_compact(store);
        else
            stream_change_at_random(store, &key, &world->dice, choice % 3 ? 1 + choice % 4 : 2 * choice);
        store_end_group(store);
        store_set_time(store, store->now_ms + (int64_t)choice % 2);
        upkeep_run(store, 0);
    }
}

static void replay_all(struct store *store, const struct record_writer *records)
{
    struct replay replay = {store};
    struct record_reader reader = {buffer_bytes(&records->output)};
    while (reader.input.length > 0)
        assert_true(replay_some(&replay, &reader, &(struct failure){0}));
    record_reader_clear(&reader);
    replay_free(&replay);
}

/* Returns how many of its steps ended inside a stream. */
static size_t take_snapshot(struct world *world)
{
    size_t steps_inside = 0;
    world->log.handed = log_end(&world->log);
    world->log.records.output.length = 0;
    record_reset(&world->log.records);
    dump_start(&world->dump, world->store, &world->snapshot);
    for (uint64_t pace = 1 + random_below(&world->dice, 20);;) {
        change_some(world, random_below(&world->dice, pace));
        size_t written = world->snapshot.output.length;
        if (!dump_step(&world->dump, world->store, &world->snapshot))
            break;
        assert_in_range(world->snapshot.output.length - written, 0, 16 * KIB);
        steps_inside += world->dump.large_cursor.position > 0;
    }
    dump_stop(&world->dump, world->store);
    return steps_inside;
}

TEST(a_snapshot_and_its_log_give_back_the_streams)
{
    size_t bytes_before = dump_total_bytes(), steps_inside = 0;
    for (uint64_t seed = 1; seed <= HISTORIES; seed++) {
        struct world world = {seed, .log = {.mode = LOG_ON, .admitted = UINT64_MAX}, .snapshot.now_ms = 1};
        settings_init(&world.settings);
        world.settings.databases = 1;
        world.store = store_create(&world.settings);
        store_attach_log(world.store, &world.log);
        store_set_time(world.store, 1000);
        change_some(&world, 150);
        steps_inside += take_snapshot(&world);

        /* The reader need not cut its sheaves as the writer did. */
        world.settings.stream_node_max_entries = (int64_t)seed;
        struct store *recovered = store_create(&world.settings);
        replay_all(recovered, &world.snapshot);
        replay_all(recovered, &world.log.records);
        for (size_t number = 0; number < KEYS; number++) {
            struct key ours = find_key(world.store, number), theirs = find_key(recovered, number);
            if (ours.type != theirs.type ||
                (ours.type == TYPE_STREAM && stream_digest(&ours) != stream_digest(&theirs)))
                fail_msg("history %d was not recovered", (int)seed);
        }
        store_free(recovered);
        store_free(world.store);
        record_writer_free(&world.log.records);
        record_writer_free(&world.snapshot);
        settings_free(&world.settings);
    }
    assert_true(steps_inside > 5 * (size_t)HISTORIES);
    assert_int_equal(dump_total_bytes(), bytes_before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_those_of_a_model),
        cmocka_unit_test(pending_entries_are_those_of_a_model),
        cmocka_unit_test(a_damaged_sheaf_is_refused_or_can_be_read),
        cmocka_unit_test(a_snapshot_and_its_log_give_back_the_streams),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
