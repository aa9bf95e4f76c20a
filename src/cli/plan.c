/* suanpan plan: from rows, growth and the size of a machine to a count of shards, and their recovery time. */
#include "base/settings.h"
#include "base/slots.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <math.h>
#include <stdio.h>

enum {
    FLAG_ROWS,
    FLAG_COUNTERS,
    FLAG_SAMPLE_BYTES,
    FLAG_GROWTH,
    FLAG_HORIZON,
    FLAG_MEMORY,
    FLAG_DISK,
    FLAG_HOT_ROWS,
    FLAG_REPLICAS,
};

/* Measured: docs/cluster.md says where each comes from. */
static const double ID_BYTES = 2.15, COUNTER_BYTES = 0.6, COLD_ROW_MEMORY_BYTES = 0.01;
static const double LOADED_BYTES_A_SECOND = 600e6, REPLAYED_BYTES_A_SECOND = 48e6;

/* The rest of the memory is for buffers and the system. The disk holds two snapshots, a third while it is
 * written, and the log. */
static const double USED_MEMORY = 0.75, COPIES_ON_DISK = 4;

static const double GIGABYTE = 1 << 30, DAY_SECONDS = 24 * 60 * 60;

struct needs {
    double rows, hot_rows, row_bytes; /* the last on one server */
};

struct shard_size {
    double row_bytes, hot_bytes, cold_bytes, memory, disk;
};

static struct shard_size size_of_shard(const struct needs *needs, unsigned shards)
{
    /* A shard's ids lie further apart, which costs a bit for each doubling. */
    double row_bytes = needs->row_bytes + log2(shards) / 8;
    double part = ceil((double)SLOT_COUNT / shards) / SLOT_COUNT;
    double cold_rows = (needs->rows - needs->hot_rows) * part;
    struct shard_size size = {row_bytes, needs->hot_rows * part * row_bytes, cold_rows * row_bytes};
    size.memory = size.hot_bytes + cold_rows * COLD_ROW_MEMORY_BYTES;
    /* Snapshots share their cold files, but for those that have been written anew. */
    size.disk = COPIES_ON_DISK * size.hot_bytes + 2 * size.cold_bytes;
    return size;
}

static struct needs read_needs(const struct invocation *invocation)
{
    if (!invocation->values[FLAG_ROWS] || !invocation->values[FLAG_MEMORY] || invocation->operand_count > 0)
        fail_usage("plan needs --rows and --memory, and takes no operands");
    if (invocation->values[FLAG_COUNTERS] && invocation->values[FLAG_SAMPLE_BYTES])
        fail_usage("--bytes-a-million is in place of --counters");
    double days =
        (double)invocation_seconds(invocation, FLAG_HORIZON, 365 * (int64_t)DAY_SECONDS) / DAY_SECONDS;
    double rows = (double)invocation_count(invocation, FLAG_ROWS, 0) +
                  (double)invocation_count(invocation, FLAG_GROWTH, 0) * days;
    double row_bytes =
        invocation->values[FLAG_SAMPLE_BYTES]
            ? (double)invocation_bytes(invocation, FLAG_SAMPLE_BYTES, 0) / 1e6
            : ID_BYTES + COUNTER_BYTES * (double)invocation_count(invocation, FLAG_COUNTERS, 1);
    return (struct needs){rows, fmin(rows, (double)invocation_count(invocation, FLAG_HOT_ROWS, UINT64_MAX)),
                          row_bytes};
}

static void run_plan(const struct invocation *invocation)
{
    struct needs needs = read_needs(invocation);
    double memory = USED_MEMORY * (double)invocation_bytes(invocation, FLAG_MEMORY, 0);
    double disk = (double)invocation_bytes(invocation, FLAG_DISK, UINT64_MAX);
    double nodes = 1 + (double)invocation_count(invocation, FLAG_REPLICAS, 1);

    unsigned shards = 1;
    struct shard_size size = size_of_shard(&needs, shards);
    while (size.memory > memory || size.disk > disk) {
        if (++shards > SLOT_COUNT)
            fail("that does not fit on %d such machines, the most shards that a cluster can have",
                 SLOT_COUNT);
        size = size_of_shard(&needs, shards);
    }
    struct settings defaults;
    settings_init(&defaults);
    double load_seconds = size.hot_bytes / LOADED_BYTES_A_SECOND;
    printf("Rows               %.0f, of %.2f bytes\n", needs.rows, size.row_bytes);
    printf("Shards             %u, on %.0f machines\n", shards, shards * nodes);
    printf("Memory of each     %.1f GB, with maxmemory at %.1f GB\n", size.memory / GIGABYTE,
           memory / GIGABYTE);
    printf("Disk of each       %.1f GB\n", size.disk / GIGABYTE);
    printf("Restart            %.0f to %.0f seconds, by the length of the log\n", load_seconds,
           load_seconds + MAX((double)defaults.snapshot_after_log, size.hot_bytes) / REPLAYED_BYTES_A_SECOND);
    printf("A new replica      %.0f seconds\n",
           (size.hot_bytes + size.cold_bytes) / (double)defaults.replication_rate + load_seconds);
    settings_free(&defaults);
}

const struct subcommand plan_subcommand = {
    .name = "plan",
    .synopsis = "--rows COUNT --memory SIZE [OPTION...]",
    .summary = "Work out how many shards some rows need, and how long each takes to recover",
    .flags =
        {
            [FLAG_ROWS] = {"rows", "COUNT", "today"},
            [FLAG_COUNTERS] = {"counters", "COUNT", "in a row; default 1"},
            [FLAG_SAMPLE_BYTES] = {"bytes-a-million", "SIZE",
                                   "what a million of your own rows take, by TABLE INFO"},
            [FLAG_GROWTH] = {"growth", "COUNT", "new rows a day; default 0"},
            [FLAG_HORIZON] = {"horizon", "DURATION", "of that growth; default 365d"},
            [FLAG_MEMORY] = {"memory", "SIZE", "of a machine"},
            [FLAG_DISK] = {"disk", "SIZE", "of a machine; default enough"},
            [FLAG_HOT_ROWS] = {"hot-rows", "COUNT", "that stay in memory, the rest being cold; default all"},
            [FLAG_REPLICAS] = {"replicas", "COUNT", "of each shard; default 1"},
        },
    .run = run_plan,
};
