#include "base/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

/* A container may be told its group's path on the host, and yet see that group at the top of the mount. Going
 * up through folders that need not exist finds that limit too. */
static uint64_t lowest_limit(const char *mount_path, const char *controller, const char *group,
                             const char *name)
{
    uint64_t lowest = UINT64_MAX;
    for (const char *end = group + strlen(group); end; end = memrchr(group, '/', (size_t)(end - group))) {
        char path[2 * PATH_MAX], line[32], *digits_end;
        snprintf(path, sizeof path, "%s/%s%.*s/%s", mount_path, controller, (int)(end - group), group, name);
        uint64_t limit = strtoull(read_line(path, line, sizeof line), &digits_end, 10);
        if (digits_end > line)
            lowest = MIN(lowest, limit);
    }
    return lowest;
}

static uint64_t limit_of_group(const char *mount_path, const char *controllers, const char *group)
{
    if (strstr(controllers, "memory"))
        return lowest_limit(mount_path, controllers, group, "memory.limit_in_bytes");
    if (controllers[0])
        return UINT64_MAX;
    /* Version 2, which kills at the one limit and throttles to a crawl at the other. */
    uint64_t max = lowest_limit(mount_path, "", group, "memory.max"),
             high = lowest_limit(mount_path, "", group, "memory.high");
    return MIN(max, high);
}

uint64_t machine_group_limit(const char *membership_path, const char *mount_path)
{
    FILE *file = fopen(membership_path, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t lowest = UINT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        uint64_t limit = group ? limit_of_group(mount_path, controllers, group) : UINT64_MAX;
        lowest = MIN(lowest, limit);
    }
    fclose(file);
    return lowest;
}

uint64_t machine_memory_bytes(void)
{
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(),
             limit = machine_group_limit("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN(physical, limit);
}

size_t machine_resident_bytes(void)
{
    char line[128];
    const char *second = strchr(read_line("/proc/self/statm", line, sizeof line), ' ');
    return second ? strtoull(second, NULL, 10) * (size_t)getpagesize() : 0;
}
