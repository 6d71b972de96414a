#include "backend/dir/crash_recovery.h"

#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/key_path.h"
#include "backend/dir/files/object_lookup.h"
#include "backend/dir/files/xattr_record.h"
#include "backend/dir/multipart/upload.h"

/*
 * Remove any empty directories that an interrupted PUT, DELETE or rename left on the paths of its
 * keys. path_log_intent() or path_log_move() recorded those keys beforehand.
 */
static void prune_logged_key(struct served_root *root)
{
	SCOPED_FD bucket = -1;
	SCOPED_FD dir_to_sync = -1;
	struct fields record = { 0 };
	struct object_name name;
	const char *source;

	ASSUME_LOCKED(&root->names_lock); /* no request is being served yet */
	if (!record_load_name(root->temps, &record, &name) && !path_invalid_reason(name.key))
		bucket = fs_open_dir(root->fd, name.bucket);
	if (bucket >= 0)
		path_prune(bucket, name.key, &dir_to_sync);
	source = bucket < 0 ? NULL : record_take_source(&record);
	if (source && !path_invalid_reason(source))
		path_prune(bucket, source, &dir_to_sync);
	fields_free(&record);
}

/* Whether the upload's bucket is gone, or its object has already been committed. */
static bool is_obsolete(const struct stored_upload *upload)
{
	SCOPED_FD bucket = fs_open_dir(upload->root->fd, upload->name.bucket);

	if (bucket < 0)
		return bucket == -ENOENT;
	return object_sync_if_completed(bucket, upload->name.key, upload->id);
}

/*
 * Clean up one multipart upload. Removing an upload starts with unlinking its record file, so a
 * directory without that file belongs to an upload whose removal was interrupted.
 */
static int clean_up_upload(void *root, int dir, const char *id, unsigned type)
{
	struct stored_upload upload;
	int ret = upload_load(root, id, 0, &upload);

	if (ret == -ENOENT && upload.dir >= 0)
		upload_remove_directory(&upload);
	else if (!ret && is_obsolete(&upload))
		upload_discard(&upload);
	upload_close(&upload);
	return 0;
}

int recover_after_crash(struct served_root *root, struct err *err)
{
	int ret = fs_clear(root->temps);

	prune_logged_key(root);
	/*
	 * The previous run may have created a bucket and been killed before syncing the root
	 * directory. ENOSPC and EDQUOT are ignored, since a full disk must not keep the gateway
	 * from starting.
	 */
	if (!ret && fsync(root->fd) && errno != ENOSPC && errno != EDQUOT)
		ret = -errno;
	if (!ret)
		ret = fs_scan(root->uploads, clean_up_upload, root);
	if (ret)
		return err_set(err, ret, "cannot clean up " PRIVATE_AREA ": %s", strerror(-ret));
	return 0;
}
