/* Tests of reading the limits of a cgroup, and the CPUs that we may use. */
#include "unit.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host_limits.h"
#include "base/util.h"

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static void a_parent_cgroup_limits_too(void **state)
{
	static const char *const made[] = { "job/step/memory.max", "job/memory.max", "job/step",
					    "job", "membership" };
	char root[] = "/tmp/s3rdmafs-cgroup-XXXXXX";

	assert_non_null(mkdtemp(root));
	assert_int_equal(chdir(root) | mkdir("job", 0700) | mkdir("job/step", 0700), 0);
	write_file("membership", "0::/job/step\n");
	write_file("job/step/memory.max", "max\n");
	assert_int_equal(cgroup_memory_limit("membership", root), UINT64_MAX);
	write_file("job/memory.max", "536870912\n");
	assert_int_equal(cgroup_memory_limit("membership", root), 512 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(made); i++)
		assert_int_equal(remove(made[i]), 0);
	assert_int_equal(chdir("/") | rmdir(root), 0);
}

static void a_cpu_quota_counts_in_whole_cores(void **state)
{
	static const char *const made[] = {
		"job/cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "job", "cpu",
		"membership"
	};
	static const struct {
		const char *membership, *file, *text;
		uint64_t cores;
	} rows[] = {
		{ "0::/job\n", "job/cpu.max", "max 100000\n", UINT64_MAX },
		{ "0::/job\n", "job/cpu.max", "100000 0\n", UINT64_MAX },
		{ "0::/job\n", "job/cpu.max", "100000\n", UINT64_MAX },
		{ "0::/job\n", "job/cpu.max", "1000 100000\n", 1 },
		{ "0::/job\n", "job/cpu.max", "400000 100000\n", 4 },
		{ "0::/job/step\n", "job/cpu.max", "450000 100000\n", 5 },
		{ "1:cpu:/\n", "cpu/cpu.cfs_quota_us", "-1\n", UINT64_MAX },
		{ "3:cpuset:/\n", "cpu/cpu.cfs_quota_us", "150000\n", UINT64_MAX },
		{ "bad\n2:cpuacct,cpu:/pod\n0::/\n", "cpu/cpu.cfs_quota_us", "150000\n", 3 },
	};
	char root[] = "/tmp/s3rdmafs-cgroup-XXXXXX";

	assert_non_null(mkdtemp(root));
	assert_int_equal(chdir(root), 0);
	assert_int_equal(mkdir("job", 0700) | mkdir("cpu", 0700), 0);
	write_file("cpu/cpu.cfs_period_us", "50000\n");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		write_file("membership", rows[i].membership);
		write_file(rows[i].file, rows[i].text);
		assert_int_equal(cgroup_core_limit("membership", root), rows[i].cores);
	}
	for (size_t i = 0; i < ARRAY_SIZE(made); i++)
		assert_int_equal(remove(made[i]), 0);
	assert_int_equal(chdir("/") | rmdir(root), 0);
}

static void the_affinity_limits_the_cores(void **state)
{
	cpu_set_t one = { 0 };

	CPU_SET(sched_getcpu(), &one);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
	assert_int_equal(host_cores(), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_parent_cgroup_limits_too),
		cmocka_unit_test(a_cpu_quota_counts_in_whole_cores),
		cmocka_unit_test(the_affinity_limits_the_cores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
