#include "backend/dir/multipart/in_place_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "backend/dir/files/file_ops.h"
#include "backend/dir/files/xattr_record.h"

/*
 * Fields of the in-place file's xattr record. FIELD_IN_PLACE_FILE is present as long as the file
 * accepts reservations. FIELD_RESERVED occurs once for each contiguous run of reserved bytes.
 */
#define FIELD_IN_PLACE_FILE "@assembly"
#define FIELD_RESERVED "@granted"

static int save(int fd, struct fields *ranges)
{
	int ret;

	fields_add(ranges, FIELD_IN_PLACE_FILE, "");
	ret = record_save(fd, ranges);
	fields_free(ranges);
	return ret;
}

int in_place_create(int dir)
{
	SCOPED_FD fd = openat(dir, IN_PLACE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return -errno;
	return save(fd, &(struct fields){ 0 }) ?: fsync(fd) ? -errno : 0;
}

static int open_locked(const struct stored_upload *upload, int lock)
{
	SCOPED_FD fd = openat(upload->dir, IN_PLACE_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 || flock(fd, lock | LOCK_NB) ? err_negative(-errno) : fd_take(&fd);
}

/*
 * Read the record that holds the file's reservations.
 * Return: -ESTALE if it is missing, or if CompleteMultipartUpload has replaced it with the
 * object's.
 */
static int load(int fd, struct fields *record)
{
	return record_load(fd, record) ?: fields_get(record, FIELD_IN_PLACE_FILE) ? 0 : -ESTALE;
}

/*
 * Copy the reservations in @record to @out, and add @wanted. Adjacent ranges are merged, so parts
 * that arrive roughly in order need only a few fields.
 * Return: -EBUSY if @wanted overlaps a range that is already reserved.
 */
static int add_reservation(const struct fields *record, struct byte_range wanted,
			   struct fields *out)
{
	for (size_t i = 0; i < record->count; i++) {
		const struct field *field = &record->items[i];
		struct byte_range taken;
		uint64_t start, end;

		if (strcmp(field->name, FIELD_RESERVED) != 0)
			continue;
		if (record_parse_range(field->value, &taken))
			return -EBADMSG;
		start = MAX(taken.first, wanted.first);
		end = MIN(taken.first + taken.len, wanted.first + wanted.len);
		if (start < end)
			return -EBUSY;
		if (start > end) {
			record_add_range(out, FIELD_RESERVED, &taken);
		} else {
			wanted.first = MIN(wanted.first, taken.first);
			wanted.len += taken.len;
		}
	}
	record_add_range(out, FIELD_RESERVED, &wanted);
	return 0;
}

/*
 * Take (F_WRLCK) or release (F_UNLCK) an fcntl(2) lock on the whole file. This lock does not
 * interact with the flock(2) on the same file.
 */
static int set_write_lock(int fd, short type)
{
	return fcntl(fd, F_OFD_SETLKW, &(struct flock){ .l_type = type }) ? -errno : 0;
}

static int reserve_range(int fd, const struct byte_range *range)
{
	struct fields before = { 0 }, after = { 0 };
	int ret = set_write_lock(fd, F_WRLCK);

	if (!ret)
		ret = load(fd, &before) ?: add_reservation(&before, *range, &after) ?: save(fd, &after);
	set_write_lock(fd, F_UNLCK);
	fields_free(&after);
	fields_free(&before);
	return ret;
}

int in_place_reserve(const struct stored_upload *upload, const struct byte_range *range)
{
	SCOPED_FD fd = open_locked(upload, LOCK_SH);
	int ret = MIN(fd, 0);

	/* Seeking to the end fails if the filesystem cannot have a file that large. */
	if (!ret)
		ret = fs_seek(fd, range->first + range->len);
	if (!ret)
		ret = fs_seek(fd, range->first) ?: reserve_range(fd, range);
	return ret ?: fd_take(&fd);
}

/*
 * The kernel serializes writes to one file anyway, but threads that wait for the kernel's inode
 * lock spin on the CPU. Taking the fcntl(2) lock first makes them sleep instead.
 */
int in_place_write(int fd, const void *data, size_t len)
{
	int ret;

	set_write_lock(fd, F_WRLCK);
	ret = fs_write(fd, data, len);
	set_write_lock(fd, F_UNLCK);
	return ret;
}

void in_place_punch_hole(int fd, const struct byte_range *range)
{
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range->first, range->len);
}

/*
 * A CompleteMultipartUpload that failed may have given the in-place file the owner and mode of the
 * object that it was to replace. Restore the owner and mode that the file was created with. They
 * are derived from the upload's directory, which was created under the same umask.
 *
 * Return: -ESTALE unless the file has one link, and has the record that an attempt to complete this
 * upload wrote.
 */
static int restore_access(const struct stored_upload *upload, int fd)
{
	struct stat st, dir;

	if (fstat(fd, &st) || fstat(upload->dir, &dir))
		return -errno;
	if (st.st_nlink != 1 || !record_is_from_upload(fd, upload->id))
		return -ESTALE;
	if (fchown(fd, dir.st_uid, dir.st_gid) || fchmod(fd, dir.st_mode & DEFFILEMODE))
		return -errno;
	return 0;
}

int in_place_take(const struct stored_upload *upload, struct temp_entry *out)
{
	SCOPED_FD fd = open_locked(upload, LOCK_EX);
	struct fields record = { 0 };
	int ret = fd < 0 ? fd : load(fd, &record);

	fields_free(&record);
	if (fd >= 0 && ret == -ESTALE)
		ret = restore_access(upload, fd);
	if (!ret)
		*out = (struct temp_entry){ .dir = upload->dir,
					    .fd = fd_take(&fd),
					    .name = IN_PLACE_FILE };
	return ret;
}

/*
 * The file's owner and mode are restored now, rather than at the next in_place_take(). The mode
 * that it inherited from the object that it was to replace might not let the gateway open it again.
 */
void in_place_release(const struct stored_upload *upload, struct temp_entry *file)
{
	if (!temp_is_moved(file))
		restore_access(upload, file->fd);
	fd_close(&file->fd);
}
