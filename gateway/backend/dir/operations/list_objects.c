/*
 * The tree is walked in the order of keys, in which a directory sorts as "name/". Unless a comment
 * says otherwise, the functions return 0 to continue the walk, PAGE_FULL, or a negative errno.
 */
#include "backend/dir/operations/list_objects.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/key_tree.h"
#include "backend/dir/files/top_k.h"
#include "backend/dir/files/xattr_record.h"

enum {
	PAGE_FULL = 1,
	BATCH_MIN = 64, /* entries that a scan collects beyond those that fit on the page */
};

struct key_walk {
	struct list_page *listing;
	char key[KEY_MAX + 1];	/* the key of the current entry */
	char last[KEY_MAX + 1]; /* only names that sort after this one are listed */
};

struct listed_object {
	struct object_info info;
	struct fields headers;
	bool has_headers;
};

/*
 * One pass over a directory. It collects, in key order, the next entries that could add something
 * to the listing. Their number is limited, so a directory may need several passes.
 */
struct scan_batch {
	struct key_walk *walk;
	size_t base;		  /* the length of the directory's key */
	const char *resume_after; /* the last entry of the previous batch */
	struct top_k names;
};

static int walk_dir(struct key_walk *walk, int dir);

/*
 * If the current key has the delimiter somewhere after the listing's prefix, S3 lists a common
 * prefix in its place: the key up to and including that delimiter.
 * Return: the length of that common prefix, or 0 if there is none.
 */
static size_t common_length(const struct key_walk *walk)
{
	const struct list_page *listing = walk->listing;
	const char *found;

	if (!*listing->delimiter)
		return 0;
	found = strstr(walk->key + strlen(listing->prefix), listing->delimiter);
	return found ? found - walk->key + strlen(listing->delimiter) : 0;
}

/*
 * Add the first @len bytes of the current key to the page as a name, provided that this name sorts
 * after the last one listed. It names @object, or a common prefix if that is NULL.
 */
static int add_to_page(struct key_walk *walk, size_t len, const struct listed_object *object)
{
	struct list_entry entry = { .name = walk->last, .is_prefix = !object };

	if (strncmp(walk->key, walk->last, len) <= 0)
		return 0;
	*(char *)mempcpy(walk->last, walk->key, len) = '\0';
	if (object) {
		entry.info = object->info;
		entry.headers = object->has_headers ? &object->headers : NULL;
	}
	return list_page_add(walk->listing, &entry) ? 0 : PAGE_FULL;
}

/* A file whose record is damaged is listed too, but without headers. */
static int describe_file(int dir, const char *name, struct listed_object *object)
{
	struct stat st;
	SCOPED_FD fd = fs_open_file(dir, name, &st);

	if (fd >= 0) {
		int ret = record_load_named_file(fd, name, &st, &object->info,
						 object->has_headers ? &object->headers : NULL);

		object->has_headers &= !ret;
		return ret == -EBADMSG ? 0 : ret;
	}
	/*
	 * If we may not read the file, or another program holds a lease on it (F_SETLEASE), list it
	 * from its stat data alone, without the metadata in its xattr.
	 */
	if (fd != -EACCES && fd != -EAGAIN)
		return fd;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW))
		return -errno;
	record_describe_file(&st, &object->info);
	object->has_headers = false;
	return 0;
}

static int visit_file(struct key_walk *walk, int dir, const char *name)
{
	struct listed_object object = { .has_headers = walk->listing->with_headers };
	size_t common = common_length(walk);
	int ret;

	if (common)
		return add_to_page(walk, common, NULL);
	ret = describe_file(dir, name, &object) ?: add_to_page(walk, strlen(walk->key), &object);
	fields_free(&object.headers);
	return ret == -ENOENT ? 0 : ret;
}

static int visit_dir(struct key_walk *walk, int parent, const char *name)
{
	size_t common = common_length(walk);
	SCOPED_FD dir = -1;

	if (common) {
		int ret = holds_object(parent, name, strlen(walk->key));

		return ret > 0 ? add_to_page(walk, common, NULL) : ret;
	}
	dir = fs_open_dir(parent, name);
	if (dir < 0)
		return fs_absent(dir) ? 0 : dir;
	return walk_dir(walk, dir);
}

/* @name is an entry of @dir, with a slash appended if it is a directory. */
static int visit(struct key_walk *walk, int dir, size_t base, char *name)
{
	size_t len = strlen(name);

	memcpy(walk->key + base, name, len + 1);
	if (name[len - 1] != '/')
		return visit_file(walk, dir, name);
	name[len - 1] = '\0';
	return visit_dir(walk, dir, name);
}

/*
 * Add an entry to the batch, unless it is outside the prefix or has been listed already. A
 * directory that sorts before the last name listed is still added if that name is inside it.
 */
static int collect_entry(void *ctx, int dir, const char *name, unsigned type)
{
	struct scan_batch *batch = ctx;
	struct key_walk *walk = batch->walk;
	char *own = walk->key + batch->base;
	size_t common;

	if (!key_length(batch->base, name, type))
		return 0;
	stpcpy(stpcpy(own, name), type == DT_DIR ? "/" : "");
	if (!skip_prefix(walk->key, walk->listing->prefix) || strcmp(own, batch->resume_after) <= 0)
		return 0;
	if (strcmp(walk->key, walk->last) <= 0 &&
	    !(type == DT_DIR && skip_prefix(walk->last, walk->key)))
		return 0;
	common = common_length(walk);
	if (common && strncmp(walk->key, walk->last, common) <= 0)
		return 0;
	return top_k_add(&batch->names, own, "");
}

static int add_marker_to_page(struct key_walk *walk, int dir)
{
	struct listed_object object = { .has_headers = walk->listing->with_headers };
	int ret;

	if (!walk->key[0] || !skip_prefix(walk->key, walk->listing->prefix))
		return 0;
	ret = record_load_marker(dir, &object.info, object.has_headers ? &object.headers : NULL)
		      ?: add_to_page(walk, strlen(walk->key), &object);
	fields_free(&object.headers);
	return ret == -ENOENT ? 0 : ret;
}

/*
 * List @dir, whose key is in @walk->key. One scan of the directory usually collects enough entries
 * to fill the page. More scans are needed only if many of those entries yield no key, such as empty
 * directories that are not directory markers.
 */
static int walk_dir(struct key_walk *walk, int dir)
{
	char resume_after[NAME_MAX + sizeof("/")] = "";
	struct scan_batch batch = { .walk = walk,
				    .base = strlen(walk->key),
				    .resume_after = resume_after };
	int ret = add_marker_to_page(walk, dir);

	for (bool more = true; more && !ret;) {
		batch.names = (struct top_k){ .limit = walk->listing->remaining + BATCH_MIN };
		ret = fs_scan(dir, collect_entry, &batch);
		top_k_sort(&batch.names);
		for (size_t i = 0; i < batch.names.count && !ret; i++) {
			snprintf(resume_after, sizeof(resume_after), "%s",
				 batch.names.items[i].name);
			ret = visit(walk, dir, batch.base, batch.names.items[i].name);
		}
		more = batch.names.overflowed;
		top_k_free(&batch.names);
	}
	return ret;
}

int dir_list_objects(struct storage *storage, const char *bucket, struct list_page *listing,
		     struct s3_error *error)
{
	SCOPED_FD top = bucket_open(root_of(storage), bucket, error);
	struct key_walk walk = { .listing = listing };
	SCOPED_FD dir = -1;
	int ret;

	if (top < 0)
		return top;
	if (strlen(listing->prefix) > KEY_MAX)
		return 0;
	memcpy(walk.key, listing->prefix, path_leaf(listing->prefix) - listing->prefix);
	snprintf(walk.last, sizeof(walk.last), "%s", listing->after);
	dir = path_open(top, listing->prefix);
	if (fs_absent(dir))
		return 0;
	ret = dir < 0 ? dir : walk_dir(&walk, dir);
	return ret < 0 ? s3_error_from_errno(error, ret, "cannot list at \"%s\"", walk.key) : 0;
}
