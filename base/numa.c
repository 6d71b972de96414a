#include "base/numa.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/util.h"

enum {
	NODES_MAX = 1024,
	CPUS_ENOUGH = 4,
	LINE_SIZE = 4096,
};

/* Read the first line of the file @dir/@name. If the file cannot be read, @line is empty. */
static void read_line(const char *dir, const char *name, char line[LINE_SIZE])
{
	char path[PATH_MAX];
	ssize_t len = 0;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		len = read(fd, line, LINE_SIZE - 1);
		close(fd);
	}
	line[MAX(len, 0)] = '\0';
	line[strcspn(line, "\n")] = '\0';
}

int numa_parse_cpus(const char *list, cpu_set_t *out)
{
	CPU_ZERO(out);
	while (*list) {
		size_t len = strcspn(list, ","), dash = strcspn(list, "-,");
		size_t second = dash < len ? dash + 1 : 0;
		uint64_t cpu, last;

		if (parse_digits(list, dash, 10, &cpu) ||
		    parse_digits(list + second, len - second, 10, &last) || last < cpu)
			return -EINVAL;
		for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, out);
		list += len + (list[len] == ',');
	}
	return 0;
}

/*
 * Read the NUMA node of @device, a sysfs directory, into @out.
 * Return: false if @out already holds a different node, or if the device has no node. In that case
 * the file numa_node says -1, or is missing, as it is for a virtual device.
 */
static bool read_device_node(const char *device, struct numa_locality *out)
{
	char line[LINE_SIZE];
	cpu_set_t allowed;
	uint64_t node;

	read_line(device, "device/numa_node", line);
	if (parse_u64(line, &node) || node >= NODES_MAX || (out->known && node != out->node))
		return false;
	out->known = true;
	out->node = node;
	read_line(device, "device/local_cpulist", line);
	if (numa_parse_cpus(line, &out->cpus) || sched_getaffinity(0, sizeof(allowed), &allowed))
		CPU_ZERO(&allowed);
	CPU_AND(&out->cpus, &out->cpus, &allowed);
	if (CPU_COUNT(&out->cpus) < MIN(CPU_COUNT(&allowed) / 2, CPUS_ENOUGH))
		/*
		 * With so few CPUs on the node, crowding our threads there would cost more than
		 * accessing the memory from another node.
		 */
		CPU_ZERO(&out->cpus);
	return true;
}

void numa_find_locality(const char *pattern, struct numa_locality *out)
{
	glob_t devices;
	bool same_node = glob(pattern, GLOB_NOSORT, NULL, &devices) == 0;

	*out = (struct numa_locality){ 0 };
	for (size_t i = 0; same_node && i < devices.gl_pathc; i++)
		same_node = read_device_node(devices.gl_pathv[i], out);
	if (!same_node)
		*out = (struct numa_locality){ 0 };
	globfree(&devices);
}

void numa_place_memory(const struct numa_locality *home, void *start, size_t len)
{
	unsigned long nodes[NODES_MAX / LONG_BIT] = { 0 };
	int policy;

	if (!home->known || syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) ||
	    policy != MPOL_DEFAULT)
		return;
	nodes[home->node / LONG_BIT] = 1UL << home->node % LONG_BIT;
	/* mbind(2) uses one bit fewer than its maxnode argument says, hence the + 1. */
	syscall(SYS_mbind, start, len, (long)MPOL_PREFERRED, nodes, NODES_MAX + 1UL, 0UL);
}

void numa_place_thread(const struct numa_locality *home, pthread_t thread)
{
	if (CPU_COUNT(&home->cpus))
		pthread_setaffinity_np(thread, sizeof(home->cpus), &home->cpus);
}
