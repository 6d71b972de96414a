#include "base/host_limits.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"

#define OWN_MEMBERSHIP "/proc/self/cgroup"
#define CGROUP_ROOT "/sys/fs/cgroup"
#define UNLIMITED UINT64_MAX

/* One cgroup, whose files are in the directory ROOT/TREE/GROUP. */
struct cgroup_dir {
	const char *root;
	const char *tree; /* the controller's name in version 1, and empty in version 2 */
	char *group;
};

typedef uint64_t (*cgroup_limit_fn)(const struct cgroup_dir *dir);

/*
 * The gateway links this file, and never calls fopen(). That is how its crash tests know that they
 * see every call that changes a file.
 */
static FILE *open_for_reading(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static bool read_line(FILE *file, char *line, int size)
{
	if (!fgets(line, size, file))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

/*
 * Read word number @index, from 0, of one of a cgroup's files. Return: UNLIMITED if that is missing
 * or is not a number, as with "max" and "-1".
 */
static uint64_t read_number(const struct cgroup_dir *dir, const char *name, unsigned index)
{
	char line[64], *rest = line, *word = NULL;
	struct strbuf path = { 0 };
	uint64_t number;
	FILE *file;

	strbuf_printf(&path, "%s/%s%s/%s", dir->root, dir->tree, dir->group, name);
	file = open_for_reading(strbuf_str(&path));
	strbuf_free(&path);
	if (!file)
		return UNLIMITED;
	if (read_line(file, line, sizeof(line)))
		for (unsigned i = 0; i <= index; i++)
			word = strsep(&rest, " ");
	fclose(file);
	return word && !parse_u64(word, &number) ? number : UNLIMITED;
}

static uint64_t memory_of(const struct cgroup_dir *dir)
{
	return read_number(dir, *dir->tree ? "memory.limit_in_bytes" : "memory.max", 0);
}

static uint64_t cores_of(const struct cgroup_dir *dir)
{
	uint64_t quota = read_number(dir, *dir->tree ? "cpu.cfs_quota_us" : "cpu.max", 0);
	uint64_t period = *dir->tree ? read_number(dir, "cpu.cfs_period_us", 0)
				     : read_number(dir, "cpu.max", 1);

	if (!quota || quota == UNLIMITED || !period || period == UNLIMITED)
		return UNLIMITED;
	return (quota - 1) / period + 1;
}

/* This cuts @dir->group short, one ancestor at a time. */
static uint64_t tightest_of_ancestors(struct cgroup_dir *dir, cgroup_limit_fn limit_of)
{
	uint64_t tightest = UNLIMITED;

	for (char *slash = strchr(dir->group, '\0'); slash; slash = strrchr(dir->group, '/')) {
		uint64_t limit;

		*slash = '\0';
		limit = limit_of(dir);
		tightest = MIN(tightest, limit);
	}
	return tightest;
}

static bool has_controller(char *list, const char *controller)
{
	while (list)
		if (strcmp(strsep(&list, ","), controller) == 0)
			return true;
	return false;
}

/* Each line of @membership is ID:CONTROLLERS:GROUP. Version 2 lists no controllers. */
static uint64_t tightest_limit(const char *membership, const char *root, const char *controller,
			       cgroup_limit_fn limit_of)
{
	FILE *file = open_for_reading(membership);
	uint64_t tightest = UNLIMITED;
	char line[PATH_MAX];

	if (!file)
		return tightest;
	while (read_line(file, line, sizeof(line))) {
		struct cgroup_dir dir = { .root = root, .group = line };
		char *controllers;
		uint64_t limit;

		strsep(&dir.group, ":");
		controllers = strsep(&dir.group, ":");
		if (!dir.group)
			continue;
		dir.tree = *controllers ? controller : "";
		if (!has_controller(controllers, dir.tree))
			continue;
		limit = tightest_of_ancestors(&dir, limit_of);
		tightest = MIN(tightest, limit);
	}
	fclose(file);
	return tightest;
}

uint64_t cgroup_memory_limit(const char *membership, const char *root)
{
	return tightest_limit(membership, root, "memory", memory_of);
}

uint64_t cgroup_core_limit(const char *membership, const char *root)
{
	return tightest_limit(membership, root, "cpu", cores_of);
}

uint64_t host_memory(void)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t limit = cgroup_memory_limit(OWN_MEMBERSHIP, CGROUP_ROOT);

	return MIN(ram, limit);
}

/* sched_getaffinity() fails only on a host with more CPUs than a cpu_set_t holds. */
unsigned host_cores(void)
{
	uint64_t limit = cgroup_core_limit(OWN_MEMBERSHIP, CGROUP_ROOT);
	cpu_set_t cpus;
	unsigned allowed =
		sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);

	return MIN(allowed, limit);
}
