#include "paths.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/err.h"
#include "base/log.h"
#include "base/text.h"

static int examine(const char *path, struct warm_path *out, struct err *err)
{
	char real[PATH_MAX];
	struct stat st;

	if (lstat(path, &st))
		return err_sys(err, "\"%s\"", path);
	if (S_ISLNK(st.st_mode))
		return err_set(err, -ELOOP, "\"%s\" is a symlink, which warm does not follow",
			       path);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return err_set(err, -EINVAL, "\"%s\" is neither a file nor a directory", path);
	if (!realpath(path, real))
		return err_sys(err, "\"%s\"", path);
	*out = (struct warm_path){ .path = path, .dev = st.st_dev, .is_dir = S_ISDIR(st.st_mode) };
	return asprintf(&out->real, "%s/", real) < 0 ? err_nomem(err) : 0;
}

static int compare(const void *left, const void *right)
{
	const struct warm_path *a = left, *b = right;

	if (a->dev != b->dev)
		return a->dev < b->dev ? -1 : 1;
	return strcmp(a->real, b->real);
}

/*
 * Remove each path that is the same as another or inside it. Otherwise its data would be counted
 * twice, and might seem not to fit in the cache. After sorting, everything inside a directory comes
 * right after it.
 */
static void remove_duplicates(struct warm_paths *paths)
{
	struct warm_path *items = paths->items;
	size_t kept = 0;

	qsort(items, paths->count, sizeof(*items), compare);
	for (size_t i = 0; i < paths->count; i++) {
		if (kept && items[i].dev == items[kept - 1].dev &&
		    skip_prefix(items[i].real, items[kept - 1].real))
			free(items[i].real);
		else
			items[kept++] = items[i];
	}
	paths->count = kept;
}

int warm_paths_resolve(char *const *args, size_t count, struct warm_paths *out)
{
	int error = 0;

	*out = (struct warm_paths){ .items = calloc(count, sizeof(*out->items)) };
	if (!out->items) {
		log_error("out of memory");
		return -ENOMEM;
	}
	for (size_t i = 0; i < count; i++) {
		struct err err;
		int ret = examine(args[i], &out->items[out->count], &err);

		if (ret) {
			log_error("%s", err.msg);
			error = ret;
		} else {
			out->count++;
		}
	}
	remove_duplicates(out);
	return error;
}

void warm_paths_free(struct warm_paths *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		free(paths->items[i].real);
	free(paths->items);
}

struct warm_paths warm_paths_on_one_mount(const struct warm_paths *paths, size_t first)
{
	struct warm_paths part = { .items = paths->items + first };

	while (first + part.count < paths->count && part.items[part.count].dev == part.items->dev)
		part.count++;
	return part;
}
