#include "paths.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/err.h"
#include "base/log.h"
#include "base/text.h"

static int examine(const char *path, struct root *out, struct err *err)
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
	*out = (struct root){ .path = path, .dev = st.st_dev, .is_dir = S_ISDIR(st.st_mode) };
	return asprintf(&out->real, "%s/", real) < 0 ? err_nomem(err) : 0;
}

static int compare(const void *left, const void *right)
{
	const struct root *a = left, *b = right;

	if (a->dev != b->dev)
		return a->dev < b->dev ? -1 : 1;
	return strcmp(a->real, b->real);
}

/* Counted twice, data might seem not to fit. Once sorted, all that is in a tree follows it. */
static void drop_repeats(struct roots *roots)
{
	struct root *items = roots->items;
	size_t kept = 0;

	qsort(items, roots->count, sizeof(*items), compare);
	for (size_t i = 0; i < roots->count; i++) {
		if (kept && items[i].dev == items[kept - 1].dev &&
		    skip_prefix(items[i].real, items[kept - 1].real))
			free(items[i].real);
		else
			items[kept++] = items[i];
	}
	roots->count = kept;
}

int roots_find(char *const *paths, size_t count, struct roots *out)
{
	int error = 0;

	*out = (struct roots){ .items = calloc(count, sizeof(*out->items)) };
	if (!out->items) {
		log_error("out of memory");
		return -ENOMEM;
	}
	for (size_t i = 0; i < count; i++) {
		struct err err;
		int ret = examine(paths[i], &out->items[out->count], &err);

		if (ret) {
			log_error("%s", err.msg);
			error = ret;
		} else {
			out->count++;
		}
	}
	drop_repeats(out);
	return error;
}

void roots_free(struct roots *roots)
{
	for (size_t i = 0; i < roots->count; i++)
		free(roots->items[i].real);
	free(roots->items);
}

struct roots roots_of_one_mount(const struct roots *roots, size_t first)
{
	struct roots part = { .items = roots->items + first };

	while (first + part.count < roots->count && part.items[part.count].dev == part.items->dev)
		part.count++;
	return part;
}
