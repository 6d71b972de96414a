/* paths.h: the paths that the user asked to warm, grouped by mount. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct warm_path {
	const char *path; /* as the user typed it */
	dev_t dev;
	char *real; /* the canonical path */
};

struct warm_paths {
	struct warm_path *items;
	size_t count;
};

/*
 * Examine each path in @args, and list it in @out, which borrows the strings. A path that does not
 * lead anywhere, or not to a regular file or a directory, is logged and left out.
 * Return: 0, or the error of the last such path. Call warm_paths_free() whatever the result.
 */
int warm_paths_resolve(char *const *args, size_t count, struct warm_paths *out);
void warm_paths_free(struct warm_paths *paths);

/*
 * Return: the run of paths that starts at index @first and is all on one filesystem. The result
 * points into @paths.
 */
struct warm_paths warm_paths_on_one_mount(const struct warm_paths *paths, size_t first);
