#include "unit.h"

#include "base/machine.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int enter_new_folder(void **state)
{
    *state = strdup("/tmp/suanpan-machine-XXXXXX");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_file(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    int error = nftw(*state, remove_file, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return error;
}

static void put(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *folder = strndup(path, (size_t)(slash - path));
        mkdir(folder, 0700);
        free(folder);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static uint64_t limit(void)
{
    return machine_group_limits("membership", ".").memory_bytes;
}

TEST(version_2_takes_the_lowest_limit_on_the_way_up)
{
    assert_int_equal(limit(), UINT64_MAX);
    put("membership", "0::/system.slice/suanpan.service\n");
    put("system.slice/suanpan.service/memory.max", "max\n");
    put("system.slice/other.service/memory.max", "1000\n");
    assert_int_equal(limit(), UINT64_MAX);
    put("system.slice/memory.max", "8589934592\n");
    assert_int_equal(limit(), 8 * GIB);
    put("system.slice/suanpan.service/memory.high", "4294967296\n");
    assert_int_equal(limit(), 4 * GIB);

    put("membership", "0::/\n");
    put("memory.max", "1073741824\n");
    assert_int_equal(limit(), GIB);
}

TEST(version_1_finds_a_container_that_is_mounted_without_its_path)
{
    put("membership", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\nnonsense\n");
    put("memory/memory.limit_in_bytes", "536870912\n");
    assert_int_equal(limit(), 512 * MIB);
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/docker/abc/memory.limit_in_bytes", "268435456\n");
    assert_int_equal(limit(), 256 * MIB);
}

TEST(a_quota_of_time_counts_as_whole_cores)
{
    put("membership", "5:cpu,cpuacct:/a\n0::/b\n");
    put("b/cpu.max", "max 100000\n");
    put("cpu,cpuacct/a/cpu.cfs_quota_us", "-1\n");
    put("cpu,cpuacct/a/cpu.cfs_period_us", "50000\n");
    assert_int_equal(machine_group_limits("membership", ".").cores, UINT64_MAX);
    put("cpu.max", "450000 100000\n");
    assert_int_equal(machine_group_limits("membership", ".").cores, 4);
    put("cpu,cpuacct/a/cpu.cfs_quota_us", "20000\n");
    assert_int_equal(machine_group_limits("membership", ".").cores, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_takes_the_lowest_limit_on_the_way_up, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(version_1_finds_a_container_that_is_mounted_without_its_path,
                                        enter_new_folder, remove_folder),
        cmocka_unit_test_setup_teardown(a_quota_of_time_counts_as_whole_cores, enter_new_folder,
                                        remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
