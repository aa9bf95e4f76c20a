#include "server/zones.h"

#include "base/clock.h"
#include "base/worker.h"

#include <stdio.h>

enum {
    /* More than the world has. */
    ZONES_MAX = 1024,
    FRESH_MS = 3600 * 1000,
    FAILURE_FRESH_MS = 10 * 1000,
};

void zone_job_run(struct named_zone *job)
{
    if (!zone_load(&job->zone, job->name, &job->failure))
        zone_free(&job->zone);
}

static void forget(struct zones *zones, size_t index)
{
    zone_free(&zones->known.items[index]->zone);
    memory_free(zones->known.items[index]);
    VECTOR_REMOVE(&zones->known, index);
}

static size_t index_of(const struct zones *zones, const char *name)
{
    size_t index = 0;
    while (index < zones->known.count && strcmp(zones->known.items[index]->name, name) != 0)
        index++;
    return index;
}

const struct named_zone *zones_find(struct zones *zones, const char *name)
{
    if (!name[0])
        return &zones->utc;
    size_t index = index_of(zones, name);
    const struct named_zone *known = index < zones->known.count ? zones->known.items[index] : NULL;
    if (known &&
        clock_steady_ms() - known->loaded_ms < (known->failure.message[0] ? FAILURE_FRESH_MS : FRESH_MS))
        return known;
    if (!zones->loading) {
        zones->loading = memory_allocate_zeroed(sizeof *zones->loading);
        snprintf(zones->loading->name, ZONE_NAME_SIZE, "%s", name);
        worker_start(WORKER_ZONES, zones->loading);
    }
    return NULL;
}

bool zones_collect(struct zones *zones)
{
    if (!zones->loading || !worker_collect(WORKER_ZONES))
        return false;
    size_t index = index_of(zones, zones->loading->name);
    if (index < zones->known.count || index == ZONES_MAX)
        forget(zones, index % ZONES_MAX);
    zones->loading->loaded_ms = clock_steady_ms();
    VECTOR_PUSH(&zones->known, zones->loading);
    zones->loading = NULL;
    return true;
}

void zones_close(struct zones *zones)
{
    worker_await(WORKER_ZONES);
    zones_collect(zones);
    while (zones->known.count > 0)
        forget(zones, 0);
    VECTOR_FREE(&zones->known);
}
