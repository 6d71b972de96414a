#include "backend/dir/operations/buckets.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/top_k.h"
#include "backend/dir/multipart/upload.h"

struct bucket_scan {
	const struct list_page *listing;
	struct top_k names;
};

static int collect_bucket(void *ctx, int dir, const char *name, unsigned type)
{
	struct bucket_scan *scan = ctx;

	if (type != DT_DIR || !bucket_name_valid(name) ||
	    !skip_prefix(name, scan->listing->prefix) || strcmp(name, scan->listing->after) <= 0)
		return 0;
	return top_k_add(&scan->names, name, "");
}

int dir_list_buckets(struct storage *storage, struct list_page *listing, struct s3_error *error)
{
	struct bucket_scan scan = { listing, { .limit = listing->remaining + 1 } };
	struct served_root *root = root_of(storage);
	int ret = fs_scan(root->fd, collect_bucket, &scan);

	top_k_sort(&scan.names);
	for (size_t i = 0; i < scan.names.count && !ret; i++) {
		struct list_entry entry = { .name = scan.names.items[i].name };
		struct statx st;

		if (statx(root->fd, entry.name, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_MTIME,
			  &st) == 0)
			entry.info.mtime =
				(st.stx_mask & STATX_BTIME ? st.stx_btime : st.stx_mtime).tv_sec;
		list_page_add(listing, &entry);
	}
	top_k_free(&scan.names);
	return ret ? s3_error_from_errno(error, ret, "cannot list the root") : 0;
}

int dir_head_bucket(struct storage *storage, const char *bucket, struct s3_error *error)
{
	SCOPED_FD fd = bucket_open(root_of(storage), bucket, error);

	return MIN(fd, 0);
}

/*
 * names_lock is held until the root directory has been synced, so that no object can be stored in a
 * bucket that is not yet durable.
 */
static int make_bucket(struct served_root *root, const char *bucket)
{
	LOCK_GUARD(&root->names_lock);
	int ret;

	if (mkdirat(root->fd, bucket, 0777))
		return -errno;
	ret = fsync(root->fd) ? -errno : 0;
	if (ret)
		unlinkat(root->fd, bucket, AT_REMOVEDIR);
	return ret;
}

int dir_create_bucket(struct storage *storage, const char *bucket, struct s3_error *error)
{
	int ret = make_bucket(root_of(storage), bucket);

	if (ret != -EEXIST)
		return ret ? s3_error_from_errno(error, ret, "cannot create the bucket") : 0;
	if (dir_head_bucket(storage, bucket, error) == -ENXIO)
		return s3_error_set(error, S3_ERR_KEY_CONFLICT, "a file or a link has the name %s",
				    bucket);
	return s3_error_set(error, S3_ERR_BUCKET_EXISTS, "the bucket %s exists", bucket);
}

int dir_delete_bucket(struct storage *storage, const char *bucket, struct s3_error *error)
{
	struct served_root *root = root_of(storage);
	int ret;

	LOCK(&root->names_lock);
	ret = path_remove_empty_tree(root->fd, bucket);
	UNLOCK(&root->names_lock);
	if (fs_absent(ret))
		return no_such_bucket(bucket, error);
	if (ret == -ENOTEMPTY)
		return s3_error_set(error, S3_ERR_BUCKET_NOT_EMPTY,
				    "the bucket's directory is not empty");
	if (ret)
		return s3_error_from_errno(error, ret, "cannot delete the bucket");
	ret = root_sync_change(root->fd, error);
	uploads_abort_all(root, bucket);
	return ret;
}
