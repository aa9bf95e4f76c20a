#include "rig.h"

#include "base/clock.h"
#include "base/disk.h"
#include "base/random.h"
#include "base/words.h"
#include "commands/blocking.h"
#include "commands/cold_gate.h"
#include "commands/pubsub.h"
#include "commands/scripts.h"
#include "commands/tracking.h"
#include "fuzz.h"
#include "store/cold.h"
#include "store/replay.h"
#include "store/spill.h"
#include "store/training.h"
#include "store/upkeep.h"

#include <inttypes.h>

enum {
    BRIEF_WORK = 64 * 1024,
    LONG_WORK = 1024 * 1024,
    COMMAND_WORK = 200,
    MOST_TURNS = 100 * 1000,
    SLICE_US = 50,
};

const struct registry *rig_registry(void)
{
    static struct registry registry;
    static command_stats_vector stats;
    if (registry.count == 0)
        registry_init(&registry, &stats);
    return &registry;
}

int rig_folder(void)
{
    static int folder = -1;
    ASSERT(folder >= 0 || disk_open_folder(".", &folder) == 0);
    return folder;
}

void remove_cold_files(void)
{
    cold_file_vector files = {0};
    ASSERT(cold_files_list(rig_folder(), &files) == 0);
    VECTOR_FOR_EACH (file, &files)
        cold_file_remove(rig_folder(), file->id);
    VECTOR_FREE(&files);
}

static void end_slow_script(void *scripts)
{
    script_end(scripts, "ERR too slow");
}

struct rig *rig_create(void)
{
    static struct settings settings;
    if (!settings.dir) {
        settings_init(&settings);
        settings.databases = 4;
        settings.table_threshold = 3;
        settings.proto_max_bulk_len = 64 * KIB;
        settings.script_memory_limit = 4 * MIB;
        settings.busy_reply_threshold = 1;
        settings.stream_node_max_entries = 5;
        settings.hll_sparse_max_bytes = 300;
        settings.notify_keyspace_events = event_class('A') | event_class('K');
    }
    struct rig *rig = memory_allocate_zeroed(sizeof *rig);
    struct instance *instance = &rig->instance;
    instance->settings = settings;
    rig->most_work = BRIEF_WORK;
    instance->replicas = &rig->replicas;
    rig->store = instance->store = store_create(&instance->settings);
    rig->store->depot->home = rig_folder();
    store_set_time(rig->store, clock_unix_ms());
    return rig;
}

void rig_open(struct rig *rig)
{
    struct instance *instance = &rig->instance;
    rig->log = (struct log){.mode = LOG_ON, .admitted = UINT64_MAX, .settings = &instance->settings};
    store_attach_log(rig->store, &rig->log);
    access_init(instance);
    instance->scripts = scripts_create();
    scripts_attach(instance->scripts, end_slow_script, instance->scripts);
    instance_apply_settings(instance);
    rig->outer = (struct call){.store = rig->store, .instance = instance, .registry = rig_registry()};
    for (size_t i = 0; i < COUNT_OF(rig->clients); i++)
        rig->clients[i] = client_create(instance, -1);
}

void rig_free(struct rig *rig)
{
    if (rig->is_saving)
        dump_stop(&rig->dump, rig->store);
    spill_stop(rig->store);
    depot_stop(rig->store->depot);
    training_stop(rig->store);
    if (rig->instance.scripts) {
        scripts_detach(rig->instance.scripts);
        instance_clear(&rig->instance);
        scripts_free(rig->instance.scripts);
    }
    store_free(rig->store);
    record_writer_free(&rig->log.records);
    record_writer_free(&rig->snapshot);
    buffer_free(&rig->output);
    memory_free(rig);
}

bool rig_replay(struct rig *rig, struct bytes records, bool is_snapshot)
{
    static struct replay replay;
    struct record_reader reader = {records};
    replay.store = rig->store;
    bool valid = true;
    while (valid && reader.input.length > 0) {
        valid = replay_some(&replay, &reader, &(struct failure){0});
        if (valid && !is_snapshot)
            upkeep_run(rig->store, 0);
    }
    record_reader_clear(&reader);
    replay_free(&replay);
    return valid;
}

static void save_some(struct rig *rig)
{
    if (rig->is_saving && !dump_step(&rig->dump, rig->store, &rig->snapshot)) {
        dump_stop(&rig->dump, rig->store);
        rig->is_saving = false;
    }
}

void rig_start_snapshot(struct rig *rig)
{
    if (rig->is_saving)
        dump_stop(&rig->dump, rig->store);
    record_writer_free(&rig->snapshot);
    rig->snapshot = (struct record_writer){.now_ms = rig->store->now_ms};
    record_reset(&rig->log.records);
    rig->snapshot_start = rig->log.records.output.length;
    rig->is_saving = true;
    dump_start(&rig->dump, rig->store, &rig->snapshot);
}

void rig_finish_snapshot(struct rig *rig)
{
    while (rig->is_saving)
        save_some(rig);
}

/* What the server's loop does between requests. */
static void turn(struct rig *rig)
{
    struct instance *instance = &rig->instance;
    struct depot *depot = rig->store->depot;
    store_set_time(rig->store, clock_unix_ms());
    instance_set_concern(instance, CONCERN_COLD, store_has_cold_rows(rig->store));
    depot_dispatch(depot);
    depot_collect(depot, LANE_QUICK);
    depot_collect(depot, LANE_BULK);
    cold_gate_wake(instance);
    instance_wake_all(instance, WAIT_RETRY);
    blocking_advance(&rig->outer);
    blocking_give_turn(&rig->outer, SLICE_US);
    training_advance(rig->store);
    upkeep_run(rig->store, SLICE_US);
    pubsub_notify(instance, NULL);
    tracking_advance(instance);
    cold_gate_trim(instance);
    save_some(rig);
}

static void spill_all(struct rig *rig)
{
    rig->instance.settings.maxmemory_tables = 1;
    for (unsigned idle = 0; idle < 3;) {
        uint64_t merges = rig->store->spill->merges;
        machine_sleep(50);
        spill_advance(rig->store);
        spill_stop(rig->store);
        idle = merges == rig->store->spill->merges ? idle + 1 : 0;
        rig->work += 10 * COMMAND_WORK;
    }
    rig->instance.settings.maxmemory_tables = 0;
    turn(rig);
}

static void assert_resp(struct bytes output)
{
    int64_t owed = 0;
    while (output.length > 0) {
        struct bytes line = take_until(&output, '\r');
        ASSERT(line.length > 0 && !memchr(line.data, '\n', line.length) && take_number(&output, 1) == '\n');
        char mark = (char)take_number(&line, 1);
        ASSERT(mark && strchr("+-:$=*~>%_,#(", mark));
        int64_t count = 0;
        ASSERT(!strchr(":$=*~>%", mark) || bytes_to_i64(line, &count));
        owed -= owed > 0;
        if (strchr("*~>%", mark)) {
            owed += MAX(count, 0) * (mark == '%' ? 2 : 1);
        } else if (mark != ':' && (count > 0 || bytes_is(line, "0")) && strchr("$=", mark)) {
            take_bytes(&output, (size_t)count);
            ASSERT(bytes_is(take_bytes(&output, 2), "\r\n"));
        }
    }
    ASSERT(owed == 0);
}

static void take_output(struct rig *rig, unsigned index)
{
    struct client *client = rig->clients[index];
    struct connection *connection = &client->connection;
    rig->work += connection_unsent(connection);
    if (connection->parts.bytes == 0)
        assert_resp(buffer_bytes(&connection->reply.buffer));
    if (connection->parts.bytes == 0 && index == rig->speaker)
        buffer_append(&rig->output, buffer_bytes(&connection->reply.buffer));
    discard_output(rig->store, &connection->parts);
    connection->reply.buffer.length = 0;
    if (client->closing) {
        client_free(&rig->instance, client);
        rig->clients[index] = client_create(&rig->instance, -1);
    }
}

static bool dispatch_once(struct rig *rig, const struct bytes args[], size_t count)
{
    struct call call;
    struct stopwatch stopwatch = {&rig->instance, clock_steady_ns()};
    call_prepare(&call, &rig->outer, rig->clients[rig->speaker], args, count);
    call.may_wait = true;
    bool taken = dispatch_request(&call, COMMAND_WORK, &stopwatch);
    stopwatch_lap(&stopwatch);
    return taken;
}

struct bytes rig_call(struct rig *rig, const struct bytes args[], size_t count)
{
    struct client *client = rig->clients[rig->speaker];
    if (client_is_blocked(client))
        blocking_interrupt(&rig->outer, client, NULL);
    rig->output.length = 0;
    rig->work += COMMAND_WORK;
    for (size_t i = 0; i < count; i++)
        rig->work += args[i].length;
    instance_set_concern(&rig->instance, CONCERN_COLD, store_has_cold_rows(rig->store));

    bool taken = false;
    for (unsigned turns = 0; !taken || (client->wait != WAIT_NONE && !client_is_blocked(client)); turns++) {
        ASSERT(turns < MOST_TURNS);
        if (client->wait == WAIT_PAUSE)
            instance_unpause(&rig->instance);
        if (client->wait != WAIT_NONE)
            turn(rig);
        else
            taken = dispatch_once(rig, args, count);
    }
    save_some(rig);
    for (unsigned i = 0; i < COUNT_OF(rig->clients); i++)
        take_output(rig, i);
    return buffer_bytes(&rig->output);
}

static void steer(struct rig *rig, const bytes_vector *words)
{
    uint64_t duration_ms;
    if (bytes_is(words->items[0], "@other")) {
        rig->speaker ^= 1;
    } else if (bytes_is(words->items[0], "@long")) {
        rig->most_work = LONG_WORK;
    } else if (bytes_is(words->items[0], "@save")) {
        rig_start_snapshot(rig);
    } else if (bytes_is(words->items[0], "@spill")) {
        spill_all(rig);
    } else {
        if (words->count > 1 && digits_to_u64(words->items[1], &duration_ms))
            machine_sleep((int64_t)MIN(duration_ms, 1000 * 1000 * 1000));
        turn(rig);
    }
    rig->work += 5 * COMMAND_WORK;
}

/* Each is an allocation of its own, of just its size, so that the sanitizer sees a read past it. */
static struct bytes expand(struct bytes word, uint64_t round, uint64_t *dice, struct bytes subject)
{
    struct buffer text = {0};
    for (size_t i = 0; i < word.length; i++) {
        if (word.data[i] == '#' && round > 0)
            buffer_printf(&text, "%" PRIu64, round);
        else if (word.data[i] == '^' && round > 0)
            buffer_printf(&text, "%" PRIu64, random_next(dice) >> 1 >> random_below(dice, 63));
        else
            buffer_append(&text, word.data[i] == '?' && subject.data ? subject : bytes_slice(word, i, i + 1));
    }
    char *copy = memory_allocate(text.length);
    bytes_copy(copy, buffer_bytes(&text));
    word = (struct bytes){copy, text.length};
    buffer_free(&text);
    return word;
}

static void run_words(struct rig *rig, const bytes_vector *words, struct bytes subject)
{
    uint64_t rounds, dice = words->count;
    bool repeats = words->count > 1 && digits_to_u64(words->items[0], &rounds);
    bytes_vector args = {0};
    for (uint64_t round = 1; round <= (repeats ? rounds : 1) && rig->work < rig->most_work; round++) {
        for (size_t i = repeats; i < words->count; i++)
            VECTOR_PUSH(&args, expand(words->items[i], repeats ? round : 0, &dice, subject));
        rig_call(rig, args.items, args.count);
        while (args.count > 0)
            memory_free((char *)args.items[--args.count].data);
    }
    VECTOR_FREE(&args);
}

void rig_run(struct rig *rig, struct bytes lines, struct bytes subject)
{
    char *room = memory_allocate(lines.length);
    bytes_vector words = {0};
    for (; lines.length > 0 && rig->work < rig->most_work; words.count = 0) {
        if (!words_split(take_until(&lines, '\n'), room, &words) || words.count == 0)
            continue;
        if (bytes_is(bytes_head(words.items[0], 1), "@"))
            steer(rig, &words);
        else
            run_words(rig, &words, subject);
    }
    VECTOR_FREE(&words);
    memory_free(room);
}
