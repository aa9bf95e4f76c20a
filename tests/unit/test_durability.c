/* The keeper, the log and the store on a simulated machine. Whatever befalls the disk or the process, a
 * restart must find the data as it once was between two groups, and no older than was promised.
 *
 * SEEDS=N in the environment makes each test N times as long. */
#include "base/clock.h"
#include "base/disk.h"
#include "base/random.h"
#include "persist/keeper.h"
#include "simulation/machine.h"
#include "simulation/workload.h"
#include "store/upkeep.h"
#include "unit.h"

#include <inttypes.h>
#include <stdlib.h>

enum ending {
    END_CLEANLY,
    END_BY_KILL,
    END_BY_POWER_CUT,
    ENDINGS,
};

struct moment {
    uint64_t position, digest;
};

static struct {
    uint64_t seed, fault_at;
    enum fault fault;

    struct settings settings;
    struct keeper keeper;
    struct workload workload;
    VECTOR(struct moment) moments;
    /* Indexes of moments: the first of this process, and the newest that must outlast a kill, a power cut. */
    size_t first, acknowledged, synced;
} world;

#define CHECK(condition, what) ((condition) ? (void)0 : report(what))

static _Noreturn void report(const char *what)
{
    print_error("seed %" PRIu64 ", fault %d at operation %" PRIu64 ": %s\n", world.seed, world.fault,
                world.fault_at, what);
    /* The workers may still hold jobs, so no other test could run. */
    abort();
}

static uint64_t roll(uint64_t bound)
{
    return random_below(&world.workload.dice, bound);
}

static uint64_t scaled(uint64_t histories)
{
#ifdef __SANITIZE_ADDRESS__
    histories = histories / 8 + 1;
#endif
    const char *factor = getenv("SEEDS");
    return histories * (factor ? strtoull(factor, NULL, 10) : 1);
}

static bool is_dead(void)
{
    return machine_is_hit_by(FAULT_DEATH);
}

static void remember(void)
{
    VECTOR_PUSH(&world.moments,
                (struct moment){log_end(&world.keeper.log), workload_digest(&world.workload)});
}

/* After changes that went unlogged, nothing is promised until there is a snapshot. */
static void note_promises(void)
{
    const struct log *log = &world.keeper.log;
    for (size_t i = world.first;
         i < world.moments.count && log->mode == LOG_ON && !world.keeper.needs_snapshot; i++) {
        if (world.moments.items[i].position <= log->settled)
            world.acknowledged = MAX(world.acknowledged, i);
        if (world.moments.items[i].position <= log->synced && !log_error(log))
            world.synced = MAX(world.synced, i);
    }
}

static void cut_power(void)
{
    machine_cut_power();
    world.acknowledged = world.synced;
}

static void stop(enum ending ending)
{
    enum fault fault = machine.fault;
    uint64_t fault_at = machine.fault_at, operations = machine.operations;
    bool is_whole =
        world.workload.store->log && world.keeper.log.mode == LOG_ON && !world.keeper.needs_snapshot;
    if (ending != END_CLEANLY) {
        machine.fault = FAULT_DEATH;
        machine.fault_at = 0;
    }
    if (keeper_close(&world.keeper) == 0 && is_whole)
        world.acknowledged = world.synced = world.moments.count - 1;
    if (ending != END_CLEANLY) {
        machine.fault = fault;
        machine.fault_at = fault_at;
        machine.operations = operations;
    }
    store_free(world.workload.store);
    world.workload.store = NULL;
    CHECK(machine.open_files == 0, "a file was left open");

    if (ending == END_BY_POWER_CUT)
        cut_power();
    if (machine.dropped_pages)
        world.acknowledged = world.synced;
    machine.dropped_pages = false;
}

/* Only a fault that strikes meanwhile may keep it from starting, and a full disk only if the folder is new.
 */
static bool start(void)
{
    struct store *store = world.workload.store = store_create(&world.settings);
    store->random_state = world.seed;
    store_set_time(store, clock_unix_ms());
    bool was_over = machine.fault <= FAULT_DROP && machine.operations >= machine.fault_at;
    struct failure failure = {0};
    enum recovery_outcome outcome =
        keeper_open(&world.keeper, &world.settings, store, &failure) && keeper_load(&world.keeper, &failure)
            ? RECOVERY_GOES_ON
            : RECOVERY_FAILED;
    while (outcome == RECOVERY_GOES_ON)
        outcome = recovery_run(world.keeper.recovery, (int64_t)roll(20), &failure);
    if (outcome == RECOVERY_DONE && !keeper_resume(&world.keeper, &failure))
        outcome = RECOVERY_FAILED;
    if (outcome == RECOVERY_FAILED) {
        CHECK(!was_over && machine.fault != FAULT_NONE && machine.operations >= machine.fault_at &&
                  (machine.fault != FAULT_FULL || world.moments.count == 0),
              failure.message);
        stop(END_CLEANLY);
        return false;
    }

    world.first = world.moments.count;
    remember();
    size_t found = world.acknowledged;
    while (world.moments.items[found].digest != world.moments.items[world.first].digest)
        found++;
    CHECK(found < world.first || world.first == 0,
          "the data is not as it was at any moment since the last promise");
    note_promises();
    return true;
}

/* As the server's loop does it. */
static void turn(uint64_t groups, int64_t budget_us)
{
    struct store *store = world.workload.store;
    struct log *log = store->log;
    store_set_time(store, clock_unix_ms());
    for (; groups > 0 && log_admit(log, 1024) == STATUS_OK; groups--)
        workload_change(&world.workload);
    if (roll(3) == 0)
        upkeep_run(store, budget_us);
    keeper_advance(&world.keeper, budget_us);
    remember();

    uint64_t settled = log->settled;
    log_advance(log, clock_steady_ms());
    CHECK(world.settings.appendfsync != FSYNC_ALWAYS || log->settled <= MAX(settled, log->synced),
          "a write was acknowledged before its sync");
    note_promises();
    machine_run_workers(2);
    machine.now_ns += (int64_t)roll(100) * 1000000;
}

static void begin(uint64_t seed, enum fault fault, uint64_t fault_at)
{
    ASSERT(machine.open_files == 0);
    machine_reset(seed);
    memset(&world, 0, sizeof world);
    world.seed = seed;
    world.fault = machine.fault = fault;
    world.fault_at = machine.fault_at = fault_at;
    world.workload = (struct workload){.dice = seed, .ids = 4, .scale = 8};
    settings_init(&world.settings);
    world.settings.databases = WORKLOAD_DATABASES;
    world.settings.table_threshold = 2;
    world.settings.log_segment_size = seed % 2 ? 2000 : 12000;
    world.settings.log_retention_size = 0;
    world.settings.snapshot_rate = 0;
    world.settings.appendfsync = (enum fsync_policy)(seed % 3);
}

static void restart(enum ending ending)
{
    if (world.workload.store)
        stop(ending);
    CHECK(start(), "it does not start");
}

static void finish(void)
{
    stop(END_BY_KILL);
    VECTOR_FREE(&world.moments);
    settings_free(&world.settings);
    machine_reset(0);
}

static void meddle(void)
{
    struct keeper *keeper = &world.keeper;
    uint64_t choice = roll(100);
    if (choice < 12 && !keeper_is_saving(keeper)) {
        keeper_start_snapshot(keeper, HASTE_CAPPED);
    } else if (choice == 12) {
        snapshot_cancel(&keeper->snapshot, keeper->store);
    } else if (choice == 13 && keeper_save_now(keeper) == 0) {
        world.acknowledged = world.synced = world.moments.count - 1;
    } else if (choice >= 14 && choice < 17) {
        world.settings.appendfsync = (enum fsync_policy)roll(3);
    } else if (choice >= 17 && choice < (world.settings.appendonly ? 19 : 35)) {
        world.settings.appendonly = !world.settings.appendonly;
    } else if (choice >= 96) {
        stop((enum ending)roll(ENDINGS));
    }
}

/* A history with restarts of its own, so that faults strike recovery too. A lasting fault ends after a while.
 */
static void live(void)
{
    for (unsigned turns = 0, turns_hit = 0; turns < 80 && !is_dead(); turns++) {
        if (machine.fault >= FAULT_FULL && machine_is_hit_by(machine.fault) && ++turns_hit > 12)
            machine.fault = FAULT_NONE;
        if (!world.workload.store && !start())
            continue;
        turn(roll(8), 4);
        meddle();
    }
}

static bool all_is_well(void)
{
    const struct keeper *keeper = &world.keeper;
    data_file_vector snapshots = {0};
    bool tidy = folder_list(keeper->folder, FILE_SNAPSHOT, &snapshots, &(struct failure){0});
    for (size_t i = 0; i < snapshots.count; i++)
        tidy &= snapshots.items[i].published;
    VECTOR_FREE(&snapshots);
    return tidy && !log_refusal(&keeper->log) && world.acknowledged == world.moments.count - 1 &&
           log_admit(keeper->store->log, 1024) == STATUS_OK;
}

/* With no help, writes are taken and acknowledged again, and no unfinished snapshot is left lying. */
static void expect_healing(void)
{
    world.settings.appendonly = true;
    for (unsigned turns = 0; turns == 0 || !all_is_well(); turns++) {
        CHECK(turns < 2000, "it does not heal");
        turn(0, 100);
    }
}

static void try_every_operation(enum fault fault, enum ending ending)
{
    for (uint64_t seed = 1 + 100 * (fault + 10 * (uint64_t)ending), left = scaled(2); left > 0;
         seed++, left--) {
        bool struck = true;
        for (uint64_t number = 1; struck; number++) {
            begin(seed, fault, number);
            live();
            struck = machine.operations >= number;
            if (world.workload.store && is_dead())
                stop(ending);
            else if (is_dead() && ending == END_BY_POWER_CUT)
                cut_power();
            machine.fault = FAULT_NONE;
            /* What the kernel has forgotten cannot be written again, so it takes a restart. */
            if (!world.workload.store || machine.dropped_pages)
                restart(END_BY_KILL);
            expect_healing();
            turn(3, 4);
            restart(number % 2 ? END_BY_POWER_CUT : END_BY_KILL);
            finish();
        }
    }
}

TEST(kill_at_every_operation)
{
    try_every_operation(FAULT_DEATH, END_BY_KILL);
}

TEST(power_cut_at_every_operation)
{
    try_every_operation(FAULT_DEATH, END_BY_POWER_CUT);
}

TEST(every_operation_fails_once)
{
    try_every_operation(FAULT_ONCE, END_BY_KILL);
}

TEST(every_sync_drops_its_pages)
{
    try_every_operation(FAULT_DROP, END_BY_KILL);
}

TEST(the_disk_fills_at_every_operation)
{
    try_every_operation(FAULT_FULL, END_BY_KILL);
}

TEST(the_disk_fails_for_a_while_from_every_operation)
{
    try_every_operation(FAULT_FAILING, END_BY_KILL);
}

/* Changes come between any two steps of the walk, and the restart has to begin from that snapshot. */
static void try_fuzzy_snapshots(uint64_t histories, unsigned ids, unsigned scale)
{
    for (uint64_t seed = 1; seed <= scaled(histories); seed++) {
        begin(seed, FAULT_NONE, 0);
        world.workload.ids = ids;
        world.workload.scale = scale;
        world.settings.log_segment_size = MIB;
        restart(END_CLEANLY);
        for (unsigned round = 0; round < 2; round++) {
            for (unsigned turns = 0; turns < 6; turns++)
                turn(5 * (uint64_t)ids, 4);
            keeper_start_snapshot(&world.keeper, HASTE_CAPPED);
            for (uint64_t most = 2 + roll(12); keeper_is_saving(&world.keeper);)
                turn(world.keeper.snapshot.phase == SNAPSHOT_WALKING ? roll(most) : 0, 2);
            uint64_t position = world.keeper.last.position;
            restart(END_CLEANLY);
            CHECK(world.keeper.last.bytes > 0 && world.keeper.last.position == position,
                  "the snapshot was not used");
        }
        finish();
    }
}

TEST(fuzzy_snapshots_of_few_keys)
{
    try_fuzzy_snapshots(2000, 4, 4);
}

TEST(fuzzy_snapshots_of_many_blocks)
{
    try_fuzzy_snapshots(10, 600, 4);
}

TEST(fuzzy_snapshots_of_large_values)
{
    try_fuzzy_snapshots(60, 4, 4000);
}

/* Whether a start would notice something: it would refuse, fall back or drop a torn end. It must never come
 * up with other data. */
static bool recovery_objects(int folder)
{
    static struct recovery recovery;
    struct failure failure;
    struct store *store = world.workload.store = store_create(&world.settings);
    enum recovery_outcome outcome =
        recovery_start(&recovery, folder, store, &failure) ? RECOVERY_GOES_ON : RECOVERY_FAILED;
    while (outcome == RECOVERY_GOES_ON)
        outcome = recovery_run(&recovery, 100, &failure);
    bool objects = outcome == RECOVERY_FAILED || recovery.damaged.count > 0 || recovery.log.torn;
    CHECK(outcome == RECOVERY_FAILED ||
              workload_digest(&world.workload) == world.moments.items[world.moments.count - 1].digest,
          "damage changed the data");
    recovery_free(&recovery);
    store_free(store);
    world.workload.store = NULL;
    return objects;
}

/* Harms the file in each place in turn: flips a bit of each byte, and blanks each whole sector. */
static void harm_everywhere(int folder, const char *name)
{
    static const char blank[512];
    static char intact[64 * KIB];
    int fd;
    size_t size;
    assert_int_equal(disk_open(folder, name, DISK_UPDATE, &fd), 0);
    assert_int_equal(disk_read(fd, 0, intact, sizeof intact, &size), 0);
    for (size_t offset = 0; offset < size; offset++) {
        world.fault_at = offset;
        char flipped = (char)(intact[offset] ^ 1 << roll(8));
        assert_int_equal(disk_write(fd, offset, (struct bytes){&flipped, 1}), 0);
        CHECK(recovery_objects(folder), "a flipped bit went unnoticed");
        /* The end of the file has the proof that the rest was synced. */
        if (offset % sizeof blank == 0 && offset + sizeof blank + 32 < size) {
            assert_int_equal(disk_write(fd, offset, (struct bytes){blank, sizeof blank}), 0);
            CHECK(recovery_objects(folder), "a blank sector went unnoticed");
        }
        assert_int_equal(
            disk_write(fd, offset, bytes_head((struct bytes){intact + offset, size - offset}, sizeof blank)),
            0);
    }
    disk_close(fd);
}

TEST(damage_anywhere_is_noticed)
{
    begin(1, FAULT_NONE, 0);
    restart(END_CLEANLY);
    for (unsigned turns = 0;
         world.keeper.log.current.name.number < 3 || world.keeper.log.current.file.size < 1200; turns++) {
        if (turns == 10)
            assert_int_equal(keeper_save_now(&world.keeper), 0);
        turn(3, 4);
    }
    stop(END_CLEANLY);

    int folder;
    struct buffer names = {0};
    assert_int_equal(disk_open_folder(".", &folder), 0);
    assert_int_equal(disk_list(folder, &names), 0);
    assert_false(recovery_objects(folder));
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        harm_everywhere(folder, names.data + at);
    buffer_free(&names);
    disk_close(folder);
    restart(END_CLEANLY);
    finish();
}

int main(void)
{
    notice_set_level(NOTICE_NOTHING);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kill_at_every_operation),
        cmocka_unit_test(power_cut_at_every_operation),
        cmocka_unit_test(every_operation_fails_once),
        cmocka_unit_test(every_sync_drops_its_pages),
        cmocka_unit_test(the_disk_fills_at_every_operation),
        cmocka_unit_test(the_disk_fails_for_a_while_from_every_operation),
        cmocka_unit_test(damage_anywhere_is_noticed),
        cmocka_unit_test(fuzzy_snapshots_of_few_keys),
        cmocka_unit_test(fuzzy_snapshots_of_many_blocks),
        cmocka_unit_test(fuzzy_snapshots_of_large_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
