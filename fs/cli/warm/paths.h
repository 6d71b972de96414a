/* paths.h: the files and trees that were asked for, in order of filesystem, and none twice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct root {
	const char *path; /* as it was typed */
	dev_t dev;
	bool is_dir;
	char *real; /* the canonical path, and a slash */
};

struct roots {
	struct root *items;
	size_t count;
};

/*
 * A path that is of no use is logged and left out. @paths is borrowed.
 * Return: 0, or the error of the last such path. Call roots_free() whatever the result.
 */
int roots_find(char *const *paths, size_t count, struct roots *out);
void roots_free(struct roots *roots);

/* Those from index @first on that share its filesystem. The result borrows from @roots. */
struct roots roots_of_one_mount(const struct roots *roots, size_t first);
