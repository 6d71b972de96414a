#include "backend/dir/files/same_bytes.h"

#include <stdlib.h>
#include <string.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/object_lookup.h"

#define STEP (128 * KIB)

static bool files_are_equal(int one, int other, off_t size)
{
	char *bytes = malloc(2 * STEP);
	bool equal = bytes;

	for (off_t at = 0; at < size && equal; at += STEP) {
		ssize_t len = MIN(size - at, (off_t)STEP);

		equal = pread(one, bytes, len, at) == len &&
			pread(other, bytes + STEP, len, at) == len &&
			memcmp(bytes, bytes + STEP, len) == 0;
	}
	free(bytes);
	return equal;
}

/* Equal CRCs prove nothing, but different ones save the comparison. */
static bool checksums_differ(const struct checksum_value *ours, const struct checksum_value *theirs)
{
	return ours && ours->kind && ours->kind == theirs->kind && !ours->parts && !theirs->parts &&
	       !checksum_value_equal(ours, theirs);
}

/* Somebody may be editing the file under the root. */
static bool is_unchanged(int fd, const struct stat *before)
{
	struct stat now;

	return !fstat(fd, &now) && now.st_ctim.tv_sec == before->st_ctim.tv_sec &&
	       now.st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

bool object_has_same_bytes(struct served_root *root, const struct object_name *name, int fd,
			   const struct checksum_value *checksum, struct object_info *out)
{
	SCOPED_FD bucket = fs_open_dir(root->fd, name->bucket);
	struct stat ours, theirs = { 0 };
	SCOPED_FD old = bucket < 0 ? bucket : object_find(bucket, name->key, &theirs, out, NULL);

	return old >= 0 && !fstat(fd, &ours) && ours.st_size == theirs.st_size &&
	       !checksums_differ(checksum, &out->checksum) &&
	       files_are_equal(fd, old, ours.st_size) && is_unchanged(old, &theirs);
}
