#include "backend/dir/dir_backend.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "backend/dir/crash_recovery.h"
#include "backend/dir/files/object_commit.h"
#include "backend/dir/filesystem_check.h"
#include "backend/dir/multipart/complete.h"
#include "backend/dir/multipart/parts.h"
#include "backend/dir/multipart/upload.h"
#include "backend/dir/operations/buckets.h"
#include "backend/dir/operations/copy_object.h"
#include "backend/dir/operations/get_object.h"
#include "backend/dir/operations/list_objects.h"
#include "backend/dir/operations/put_object.h"
#include "backend/dir/operations/rename_object.h"
#include "common/scoped_fd.h"

static void dir_close(struct backend *backend)
{
	struct served_root *root = container_of(backend, struct served_root, storage.backend);

	fd_close(&root->uploads);
	fd_close(&root->temps);
	fd_close(&root->private_area);
	fd_close(&root->fd);
	pthread_mutex_destroy(&root->names_lock.mutex);
	free(root);
}

/* A full disk counts as healthy, since objects can still be read and deleted. */
static int dir_check_health(struct backend *backend, struct err *err)
{
	int root = container_of(backend, struct served_root, storage.backend)->fd;

	if (faccessat(root, ".", R_OK | X_OK, 0))
		return err_sys(err, "cannot read the root");
	if (faccessat(root, PRIVATE_AREA "/" FORMAT_VERSION "/tmp", W_OK | X_OK, 0))
		return err_sys(err, "cannot write in the root");
	return 0;
}

static const struct backend_ops dir_backend_ops = {
	.check_health = dir_check_health,
	.close = dir_close,
};

static const struct storage_ops dir_storage_ops = {
	.list_buckets = dir_list_buckets,
	.head_bucket = dir_head_bucket,
	.create_bucket = dir_create_bucket,
	.delete_bucket = dir_delete_bucket,
	.list_objects = dir_list_objects,
	.get_object = dir_get_object,
	.begin_put = dir_begin_put,
	.commit_put = dir_commit_put,
	.copy = dir_copy,
	.rename = dir_rename,
	.delete_objects = dir_delete_objects,
	.create_upload = dir_create_upload,
	.complete_upload = dir_complete_upload,
	.abort_upload = dir_abort_upload,
	.list_uploads = dir_list_uploads,
	.list_parts = dir_list_parts,
};

static const char *advice_for(int errnum)
{
	switch (errnum) {
	case -ENOENT:
	case -ENOTDIR:
		return "; name a directory that exists";
	case -EACCES:
	case -EROFS:
		return "; the gateway's user must be able to write there";
	case -EBUSY:
		return "; stop that one, or choose another directory";
	case -EOPNOTSUPP:
		return "; choose a directory on another filesystem, such as ext4";
	default:
		return "";
	}
}

int dir_backend_open(const char *path, struct storage **out, struct err *err)
{
	struct served_root *root = malloc(sizeof(*root));
	struct err why;
	int ret;

	if (!root)
		return err_nomem(err);
	*root = (struct served_root){
		.storage = { { &dir_backend_ops }, &dir_storage_ops },
		.private_area = -1,
		.temps = -1,
		.uploads = -1,
	};
	pthread_mutex_init(&root->names_lock.mutex, NULL);
	root->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ret = root->fd < 0 ? err_sys(&why, "cannot open it") : root_open_private_area(root, &why);
	if (!ret)
		ret = recover_after_crash(root, &why);
	if (!ret)
		ret = filesystem_check(root, &why);
	if (ret) {
		dir_close(&root->storage.backend);
		return err_set(err, ret, "root %s: %s%s", path, why.msg, advice_for(ret));
	}
	*out = &root->storage;
	return 0;
}
