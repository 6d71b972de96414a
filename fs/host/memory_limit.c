#include "memory_limit.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"

static bool read_line(FILE *file, char *line, int size)
{
	if (!fgets(line, size, file))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

/* Read a cgroup's limit file. Return: UINT64_MAX (no limit) if it is missing or says "max". */
static uint64_t read_limit(const char *root, const char *tree, const char *group, const char *name)
{
	struct strbuf path = { 0 };
	uint64_t limit = UINT64_MAX;
	char line[32];
	FILE *file;

	strbuf_printf(&path, "%s%s%s/%s", root, tree, group, name);
	file = fopen(strbuf_str(&path), "re");
	strbuf_free(&path);
	if (!file)
		return limit;
	if (read_line(file, line, sizeof(line)))
		parse_u64(line, &limit);
	fclose(file);
	return limit;
}

static uint64_t tightest_limit(const char *root, const char *tree, char *group, const char *name)
{
	uint64_t tightest = UINT64_MAX;

	for (char *slash = strchr(group, '\0'); slash; slash = strrchr(group, '/')) {
		uint64_t limit;

		*slash = '\0';
		limit = read_limit(root, tree, group, name);
		tightest = MIN(tightest, limit);
	}
	return tightest;
}

uint64_t cgroup_memory_limit(const char *membership, const char *root)
{
	FILE *file = fopen(membership, "re");
	uint64_t tightest = UINT64_MAX;
	char line[PATH_MAX];

	if (!file)
		return tightest;
	while (read_line(file, line, sizeof(line))) {
		char *version1 = strstr(line, ":memory:");
		uint64_t limit = UINT64_MAX;

		if (skip_prefix(line, "0::"))
			limit = tightest_limit(root, "", line + strlen("0::"), "memory.max");
		else if (version1)
			limit = tightest_limit(root, "/memory", version1 + strlen(":memory:"),
					       "memory.limit_in_bytes");
		tightest = MIN(tightest, limit);
	}
	fclose(file);
	return tightest;
}

uint64_t host_memory(void)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t limit = cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup");

	return MIN(ram, limit);
}
