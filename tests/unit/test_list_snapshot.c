/* Random histories of a few lists, with a snapshot taken in steps among the changes. The snapshot and the log
 * from its start must give back the store. */
#include "unit.h"

#include "base/random.h"
#include "store/dump.h"
#include "store/hash.h"
#include "store/list.h"
#include "store/replay.h"
#include "store/string.h"
#include "store/upkeep.h"

enum {
    HISTORIES = 250,
    DATABASES = 2,
    NAMES = 3,
    MOST_PUSHED = 6000,
    NOW_MS = 1000,
};

struct world {
    uint64_t chance;
    struct settings settings;
    struct log log;
    struct store *store;
    struct dump dump;
    struct record_writer snapshot;
};

static void open_world(struct world *world, uint64_t seed)
{
    *world = (struct world){seed, .log = {.mode = LOG_ON, .admitted = UINT64_MAX}, .snapshot.now_ms = NOW_MS};
    settings_init(&world->settings);
    world->settings.databases = DATABASES;
    world->store = store_create(&world->settings);
    store_attach_log(world->store, &world->log);
    store_set_time(world->store, NOW_MS);
}

static void close_world(struct world *world)
{
    store_free(world->store);
    record_writer_free(&world->log.records);
    record_writer_free(&world->snapshot);
    settings_free(&world->settings);
}

static uint64_t draw(struct world *world, uint64_t bound)
{
    return random_below(&world->chance, bound);
}

static struct key find_key(struct store *store, size_t number)
{
    struct key key;
    store_resolve(store, number / NAMES, (struct bytes){&"abc"[number % NAMES], 1}, &key);
    store_find(store, &key);
    return key;
}

/* Few enough for searches to find some. */
static struct bytes draw_member(struct world *world, bool text, char room[INTEGER_TEXT_SIZE])
{
    struct bytes member = i64_to_bytes(room, (int64_t)(1 + draw(world, 50)) << 50);
    if (text)
        room[0] = 'x';
    return member;
}

static void push(struct world *world, struct key *key, size_t count)
{
    static char rooms[MOST_PUSHED][INTEGER_TEXT_SIZE];
    static struct bytes members[MOST_PUSHED];
    bool text = draw(world, 2);
    for (size_t i = 0; i < count; i++)
        members[i] = draw_member(world, text, rooms[i]);
    store_list_push(world->store, key, (enum list_end)draw(world, 2), members, count);
}

static void change_list(struct world *world, struct key *key)
{
    char room[INTEGER_TEXT_SIZE];
    struct bytes member = draw_member(world, draw(world, 2), room);
    uint64_t length = store_list_length(key), index = draw(world, length);
    enum list_end end = (enum list_end)draw(world, 2);
    switch (length ? draw(world, 7) : 0) {
    case 0:
    case 1:
        push(world, key, 1 + draw(world, draw(world, 8) ? 3 : MOST_PUSHED));
        break;
    case 2:
        store_list_pop(world->store, key, end, draw(world, 10) ? 1 : draw(world, 2) ? length : 1 + index);
        break;
    case 3:
        store_list_insert(world->store, key, index + end, member);
        break;
    case 4:
        store_list_set(world->store, key, index, member);
        break;
    case 5:
        store_list_remove(world->store, key, end, 1 + draw(world, 5), member);
        break;
    default:
        index = draw(world, 10) ? index % 3 : index;
        store_list_trim(world->store, key, index, length - index - draw(world, 2));
    }
}

static void change_otherwise(struct world *world, size_t number)
{
    struct store *store = world->store;
    struct key key = find_key(store, number);
    size_t other_number = (number + 1 + draw(world, DATABASES * NAMES - 1)) % ((size_t)DATABASES * NAMES);
    struct key other = find_key(store, other_number);
    uint64_t choice = draw(world, 20);
    if (choice < 4)
        store_delete(store, &key);
    else if (choice < 10 && key.type != TYPE_NONE)
        store_transfer(store, &key, &other, choice % 2 ? TRANSFER_RENAME : TRANSFER_COPY);
    else if (choice < 13)
        store_set_deadline(store, &key, choice % 2 ? NOW_MS + 1 + (int64_t)draw(world, 99) : DEADLINE_NONE);
    else if (choice < 15)
        store_swap(store, 0, 1);
    else if (choice == 15)
        store_set(store, &key, BYTES("text"), DEADLINE_NONE, EVENT_SET);
    else if (choice == 16 && key.type == TYPE_NONE)
        assert_int_equal(
            store_hash_set(store, &key, (struct bytes[]){key.name, key.name}, 2, EVENT_HSET, &(size_t){0}),
            STATUS_OK);
    else if (choice == 17)
        draw(world, 3) ? store_flush(store, key.database_index) : store_flush_all(store);
    else
        upkeep_compact(store);
}

static void change_some(struct world *world, uint64_t count)
{
    for (; count > 0; count--) {
        size_t number = draw(world, (size_t)DATABASES * NAMES);
        struct key key = find_key(world->store, number);
        if (draw(world, 12) == 0 || store_find_list(world->store, &key) != STATUS_OK)
            change_otherwise(world, number);
        else
            change_list(world, &key);
        store_end_group(world->store);
        if (draw(world, 4) == 0)
            upkeep_run(world->store, 0);
    }
}

/* Forgets what was written so far. */
static void start_snapshot(struct world *world)
{
    world->log.handed = log_end(&world->log);
    world->log.records.output.length = world->snapshot.output.length = 0;
    record_reset(&world->log.records);
    record_reset(&world->snapshot);
    dump_start(&world->dump, world->store, &world->snapshot);
}

static bool replay_all(struct store *store, const struct record_writer *records)
{
    struct replay replay = {store};
    struct record_reader reader = {buffer_bytes(&records->output)};
    bool valid = true;
    while (valid && reader.input.length > 0)
        valid = replay_some(&replay, &reader, &(struct failure){0});
    record_reader_clear(&reader);
    replay_free(&replay);
    return valid;
}

static bool keys_agree(const struct key *a, const struct key *b)
{
    if (a->type != b->type || (a->type != TYPE_NONE && store_deadline_ms(a) != store_deadline_ms(b)))
        return false;
    if (a->type != TYPE_LIST)
        return true;
    uint64_t length = store_list_length(a);
    bool agree = length == store_list_length(b) &&
                 list_revision(dict_entry(a->slot)) == list_revision(dict_entry(b->slot));
    for (uint64_t first = 0; agree && first < length; first += STORE_STEP_MEMBERS) {
        struct scalar members[2][STORE_STEP_MEMBERS];
        size_t count = MIN(length - first, STORE_STEP_MEMBERS);
        store_list_read(a, first, count, members[0]);
        store_list_read(b, first, count, members[1]);
        char rooms[2][INTEGER_TEXT_SIZE];
        for (size_t i = 0; i < count; i++)
            agree &=
                bytes_equal(scalar_bytes(members[0][i], rooms[0]), scalar_bytes(members[1][i], rooms[1]));
    }
    return agree;
}

static bool is_recovered(struct world *world)
{
    struct store *recovered = store_create(&world->settings);
    bool agree = replay_all(recovered, &world->snapshot) && replay_all(recovered, &world->log.records);
    for (size_t number = 0; number < (size_t)DATABASES * NAMES; number++) {
        struct key ours = find_key(world->store, number), theirs = find_key(recovered, number);
        agree &= keys_agree(&ours, &theirs);
    }
    store_free(recovered);
    return agree;
}

TEST(a_snapshot_and_its_log_give_back_the_lists)
{
    size_t bytes_before = dump_total_bytes(), steps_inside_lists = 0;
    for (uint64_t seed = 1; seed <= HISTORIES; seed++) {
        struct world world;
        open_world(&world, seed);
        change_some(&world, 60);
        start_snapshot(&world);
        for (uint64_t pace = 1 + draw(&world, 12); dump_step(&world.dump, world.store, &world.snapshot);) {
            steps_inside_lists += world.dump.shared_list != NULL;
            change_some(&world, draw(&world, pace + 1));
            if (draw(&world, 100) == 0) {
                dump_stop(&world.dump, world.store);
                start_snapshot(&world);
            }
        }
        dump_stop(&world.dump, world.store);
        change_some(&world, draw(&world, 3));
        if (!is_recovered(&world))
            fail_msg("history %d was not recovered", (int)seed);
        close_world(&world);
    }
    assert_true(steps_inside_lists > HISTORIES);
    assert_int_equal(dump_total_bytes(), bytes_before);
}

TEST(a_busy_queue_is_copied_in_small_steps_and_little_memory)
{
    struct world world;
    open_world(&world, 1);
    struct key key = find_key(world.store, 0);
    for (unsigned i = 0; i < 40; i++)
        push(&world, &key, MOST_PUSHED);
    size_t bytes_before = dump_total_bytes();
    start_snapshot(&world);
    for (size_t written = 0; dump_step(&world.dump, world.store, &world.snapshot);) {
        assert_in_range(world.snapshot.output.length - written, 0, 12 * KIB);
        written = world.snapshot.output.length;
        for (unsigned i = 0; i < 50; i++) {
            store_list_push(world.store, &key, LIST_RIGHT, &BYTES("42"), 1);
            store_list_pop(world.store, &key, LIST_LEFT, 1);
        }
        assert_true(dump_total_bytes() < bytes_before + 32 * KIB);
    }
    dump_stop(&world.dump, world.store);
    assert_true(is_recovered(&world));
    close_world(&world);
}

TEST(replay_refuses_records_that_no_list_could_have_written)
{
    static const struct record_head heads[] = {
        {RECORD_LIST_PUSH, 0, {"a", 1}, {-1, LIST_LEFT}}, {RECORD_LIST_PUSH, 0, {"a", 1}, {0, 2}},
        {RECORD_LIST_SET, 0, {"a", 1}, {0, -1}},          {RECORD_LIST_REMOVE, 0, {"a", 1}, {0, 0, -1}},
        {RECORD_LIST_COPY_PACKS, 0, {"a", 1}, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct world world;
        open_world(&world, 1);
        store_attach_log(world.store, NULL);
        record_write(&world.snapshot, &heads[i], &BYTES("neither an index nor a pack"), 1);
        assert_false(replay_all(world.store, &world.snapshot));
        close_world(&world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_and_its_log_give_back_the_lists),
        cmocka_unit_test(a_busy_queue_is_copied_in_small_steps_and_little_memory),
        cmocka_unit_test(replay_refuses_records_that_no_list_could_have_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
