/* What the machine, or the container, gives this process. Any thread. */
#pragma once

#include "base/macros.h"

/* The machine's memory, or the lowest limit on the process's control groups and those above them. */
uint64_t machine_memory_bytes(void);

/* That limit alone, or UINT64_MAX, from a file like /proc/self/cgroup and a folder like /sys/fs/cgroup. */
uint64_t machine_group_limit(const char *membership_path, const char *mount_path);

/* Of this process. */
size_t machine_resident_bytes(void);
