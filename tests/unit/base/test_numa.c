/* NUMA placement, with the devices described by a fake sysfs in a scratch directory. */
#include "unit.h"

#include <ftw.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/numa.h"
#include "base/util.h"

static char sysfs[] = "/tmp/s3rdmafs-numa.XXXXXX";

static int enter_sysfs(void **state)
{
	return mkdtemp(sysfs) ? chdir(sysfs) : -1;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
	return remove(path);
}

static int remove_sysfs(void **state)
{
	return nftw(sysfs, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void set_attribute(const char *device, const char *name, const char *value)
{
	char path[PATH_MAX];
	FILE *file;

	mkdir(device, 0700);
	snprintf(path, sizeof(path), "%s/device", device);
	mkdir(path, 0700);
	snprintf(path, sizeof(path), "%s/device/%s", device, name);
	file = fopen(path, "we");
	assert_non_null(file);
	fprintf(file, "%s\n", value);
	fclose(file);
}

static struct numa_locality locality_of(const char *pattern)
{
	struct numa_locality home;

	numa_find_locality(pattern, &home);
	return home;
}

static void cpu_lists_have_ranges(void **state)
{
	static const char *const bad[] = { "-1", "1-", "3-2", "1,,2", "1-2-3", "x" };
	cpu_set_t cpus;

	assert_int_equal(numa_parse_cpus("0-3,8,1023-99999999999", &cpus), 0);
	assert_int_equal(CPU_COUNT(&cpus), 6);
	assert_true(CPU_ISSET(3, &cpus) && CPU_ISSET(8, &cpus) && CPU_ISSET(1023, &cpus));
	assert_int_equal(numa_parse_cpus("", &cpus), 0);
	assert_int_equal(CPU_COUNT(&cpus), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(numa_parse_cpus(bad[i], &cpus), -EINVAL);
}

static void devices_have_a_node_only_if_they_agree(void **state)
{
	set_attribute("a", "numa_node", "1");
	set_attribute("b", "numa_node", "1");
	set_attribute("c", "numa_node", "0");
	set_attribute("d", "numa_node", "-1");
	set_attribute("e", "other", "");
	assert_int_equal(locality_of("[ab]").node, 1);
	assert_true(locality_of("c").known);
	assert_false(locality_of("[ac]").known || locality_of("[ad]").known ||
		     locality_of("d").known);
	assert_false(locality_of("e").known || locality_of("absent").known ||
		     locality_of("").known);
}

static void a_thread_stays_within_our_affinity(void **state)
{
	cpu_set_t allowed, now;
	struct numa_locality home;
	char cpu[16];

	assert_int_equal(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
	set_attribute("nic", "numa_node", "0");
	set_attribute("nic", "local_cpulist", "0-1023");
	home = locality_of("nic");
	assert_true(CPU_EQUAL(&home.cpus, &allowed));

	snprintf(cpu, sizeof(cpu), "%d", sched_getcpu());
	set_attribute("nic", "local_cpulist", cpu);
	home = locality_of("nic");
	numa_place_thread(&home, pthread_self());
	numa_place_thread(&(struct numa_locality){ .known = true }, pthread_self());
	assert_int_equal(sched_getaffinity(0, sizeof(now), &now), 0);
	assert_true(CPU_COUNT(&now) == 1 && CPU_EQUAL(&now, &home.cpus));
}

/* Return: -1 where the kernel or a sandbox allows no policies. */
static int policy_of(void *addr)
{
	int policy = -1;

	syscall(SYS_get_mempolicy, &policy, NULL, 0UL, addr, addr ? MPOL_F_ADDR : 0UL);
	return policy;
}

static void memory_prefers_a_node_that_exists(void **state)
{
	void *memory = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct numa_locality here = { .known = true };
	int before = policy_of(memory);

	numa_place_memory(&(struct numa_locality){ 0 }, memory, MIB);
	numa_place_memory(&(struct numa_locality){ .known = true, .node = 1023 }, memory, MIB);
	assert_int_equal(policy_of(memory), before);
	assert_int_equal(getcpu(NULL, &here.node), 0);
	numa_place_memory(&here, memory, MIB);
	assert_int_equal(policy_of(memory),
			 policy_of(NULL) == MPOL_DEFAULT ? MPOL_PREFERRED : before);
	munmap(memory, MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpu_lists_have_ranges),
		cmocka_unit_test(devices_have_a_node_only_if_they_agree),
		cmocka_unit_test(a_thread_stays_within_our_affinity),
		cmocka_unit_test(memory_prefers_a_node_that_exists),
	};

	return cmocka_run_group_tests(tests, enter_sysfs, remove_sysfs);
}
