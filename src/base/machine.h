/* What the machine, or the container, gives this process. Any thread. */
#pragma once

#include "base/macros.h"

/* The machine's memory, or the lowest limit on the process's control groups and those above them, or its
 * resource limit on resident memory, or half of one on its mappings. */
uint64_t machine_memory_bytes(void);

/* The cores that the process may run on, or fewer if its control groups give it the time of fewer. */
size_t machine_cores(void);

/* Those limits alone, or UINT64_MAX, from a file like /proc/self/cgroup and a folder like /sys/fs/cgroup. */
struct group_limits {
    uint64_t memory_bytes, cores;
};

struct group_limits machine_group_limits(const char *membership_path, const char *mount_path);

/* Of this process. */
size_t machine_resident_bytes(void);
