/* paths.h: the files and trees that were asked for, in order of filesystem, and none twice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct warm_path {
	const char *path; /* as it was typed */
	dev_t dev;
	bool is_dir;
	char *real; /* the canonical path, and a slash */
};

struct warm_paths {
	struct warm_path *items;
	size_t count;
};

/*
 * A path that is of no use is logged and left out. @args is borrowed.
 * Return: 0, or the error of the last such path. Call warm_paths_free() whatever the result.
 */
int warm_paths_resolve(char *const *args, size_t count, struct warm_paths *out);
void warm_paths_free(struct warm_paths *paths);

/* Those from index @first on that share its filesystem. The result borrows from @paths. */
struct warm_paths warm_paths_on_one_mount(const struct warm_paths *paths, size_t first);
