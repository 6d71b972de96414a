#include "paths.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/err.h"
#include "base/log.h"

static int examine(const char *path, struct warm_path *out, struct err *err)
{
	char real[PATH_MAX];
	struct stat st;

	if (!realpath(path, real) || stat(real, &st))
		return err_sys(err, "\"%s\"", path);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return err_set(err, -EINVAL, "\"%s\" is neither a file nor a directory", path);
	*out = (struct warm_path){ .path = path, .dev = st.st_dev, .real = strdup(real) };
	return out->real ? 0 : err_nomem(err);
}

static int compare(const void *left, const void *right)
{
	const struct warm_path *a = left, *b = right;

	if (a->dev != b->dev)
		return a->dev < b->dev ? -1 : 1;
	return strcmp(a->real, b->real);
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
	qsort(out->items, out->count, sizeof(*out->items), compare);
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
