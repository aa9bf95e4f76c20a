#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Empty if the file cannot be read. */
static char *read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    return line;
}

/* The first numbers in a file of the folder. One that is missing, "max" or -1 is UINT64_MAX. */
static void read_numbers(const char *folder, const char *name, uint64_t numbers[], size_t count)
{
    char path[3 * PATH_MAX], line[64], *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    const char *at = read_line(path, line, sizeof line);
    for (size_t i = 0; i < count; i++, at = end) {
        uint64_t number = strtoull(at, &end, 10);
        numbers[i] = end > at ? number : UINT64_MAX;
    }
}

static void lower_to_folder(struct group_limits *limits, const char *folder)
{
    /* Version 2 kills at the first, and throttles to a crawl at the second. The third is version 1's. */
    static const char *const memory_names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    for (size_t i = 0; i < COUNT_OF(memory_names); i++) {
        uint64_t bytes;
        read_numbers(folder, memory_names[i], &bytes, 1);
        limits->memory_bytes = MIN(limits->memory_bytes, bytes);
    }
    uint64_t times_us[2]; /* that it may run, and in how long */
    read_numbers(folder, "cpu.max", times_us, 2);
    if (times_us[0] == UINT64_MAX) {
        read_numbers(folder, "cpu.cfs_quota_us", &times_us[0], 1);
        read_numbers(folder, "cpu.cfs_period_us", &times_us[1], 1);
    }
    if (times_us[0] != UINT64_MAX && times_us[1] > 0)
        limits->cores = MIN(limits->cores, MAX(times_us[0] / times_us[1], 1));
}

/* A container may be told its group's path on the host, and yet see that group at the top of the mount. Going
 * up through folders that need not exist finds that limit too. */
static void lower_to_group(struct group_limits *limits, const char *mount_path, const char *controllers,
                           const char *group)
{
    for (const char *end = group + strlen(group); end; end = memrchr(group, '/', (size_t)(end - group))) {
        char folder[2 * PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s%.*s", mount_path, controllers, (int)(end - group), group);
        lower_to_folder(limits, folder);
    }
}

struct group_limits machine_group_limits(const char *membership_path, const char *mount_path)
{
    struct group_limits limits = {UINT64_MAX, UINT64_MAX};
    FILE *file = fopen(membership_path, "re");
    if (!file)
        return limits;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group)
            lower_to_group(&limits, mount_path, controllers, group);
    }
    fclose(file);
    return limits;
}

static struct group_limits own_limits(void)
{
    return machine_group_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

static uint64_t limit_on(int resource)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

uint64_t machine_memory_bytes(void)
{
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(),
             limit = own_limits().memory_bytes;
    /* Stacks and allocators map far more than they use. */
    uint64_t mapped = MIN(limit_on(RLIMIT_DATA), limit_on(RLIMIT_AS)) / 2;
    return MIN(MIN(physical, limit), MIN(limit_on(RLIMIT_RSS), mapped));
}

size_t machine_cores(void)
{
    cpu_set_t allowed;
    size_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed)
                                                                       : CPU_SETSIZE,
           limit = own_limits().cores;
    return MIN(count, limit);
}

size_t machine_resident_bytes(void)
{
    char line[128];
    const char *second = strchr(read_line("/proc/self/statm", line, sizeof line), ' ');
    return second ? strtoull(second, NULL, 10) * (size_t)getpagesize() : 0;
}
