/*
 * Each mount that relies on the epoch sets one byte of the file "epoch", and holds a lock on that
 * byte. A byte that is set and not locked was left by a mount that died. The file need not be
 * flushed, because a power cut also changes the boot id.
 */
#include "verify_epoch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io_batch.h"

#define EPOCH_NAME "epoch-1" /* the number is the version of the format */
#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define STATX_UNIQUE_MOUNT_ID 0x4000U /* Linux 6.8; older headers lack STATX_MNT_ID_UNIQUE */

struct epoch_record { /* in the host's byte order */
	uint64_t epoch;
	/* The boot, and the mount of the filesystem, that the last mount to join has seen. */
	struct epoch_place {
		char boot_id[40];
		uint64_t mount_id;
	} place;
	uint8_t running[MAX_MOUNTS];
};

static int find_place(int fd, struct epoch_place *out)
{
	struct statx st;
	int ret, boot = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);

	if (boot < 0)
		return -errno;
	*out = (struct epoch_place){ 0 };
	ret = read(boot, out->boot_id, sizeof(out->boot_id)) > 0 ? 0 : -EIO;
	close(boot);
	if (ret || statx(fd, "", AT_EMPTY_PATH, STATX_UNIQUE_MOUNT_ID, &st))
		return -EIO;
	out->mount_id = st.stx_mnt_id;
	return 0;
}

static struct flock lock_on(unsigned slot)
{
	return (struct flock){ .l_type = F_WRLCK,
			       .l_start = offsetof(struct epoch_record, running) + slot,
			       .l_len = 1 };
}

/*
 * Clear the bytes of mounts that have died. Return: whether the epoch goes on. While another mount
 * runs, the filesystem has stayed mounted, even if a container shows it under another id.
 */
static bool continues(int fd, struct epoch_record *record, const struct epoch_place *here)
{
	bool some_died = false, some_run = false;

	for (unsigned slot = 0; slot < MAX_MOUNTS; slot++) {
		struct flock lock = lock_on(slot);

		if (!record->running[slot])
			continue;
		record->running[slot] = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
		some_died |= !record->running[slot];
		some_run |= record->running[slot];
	}
	return record->epoch && !some_died &&
	       (some_run || memcmp(&record->place, here, sizeof(*here)) == 0);
}

/* Return: the slot that this mount has taken. */
static int enter(int fd)
{
	struct epoch_record record;
	struct epoch_place here;
	int ret = find_place(fd, &here);

	if (ret)
		return ret;
	if (pread(fd, &record, sizeof(record), 0) != sizeof(record))
		record = (struct epoch_record){ 0 };
	if (!continues(fd, &record, &here)) {
		random_bytes(&record.epoch, sizeof(record.epoch));
		record.epoch |= 1;
	}
	record.place = here;
	for (int slot = 0; slot < MAX_MOUNTS; slot++) {
		struct flock lock = lock_on(slot);

		if (fcntl(fd, F_OFD_SETLK, &lock))
			continue;
		record.running[slot] = true;
		return io_write(&(struct io_file){ fd, -1 }, 0, (char *)&record, sizeof(record))
			       ?: slot;
	}
	return -EUSERS;
}

static int join(struct disk *disk) REQUIRES(accounting_lock)
{
	int fd = openat(disk->accounting.dir_fd, EPOCH_NAME,
			O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	int slot = fd < 0 ? err_negative(-errno) : enter(fd);

	if (slot < 0) {
		if (fd >= 0)
			close(fd);
		return slot;
	}
	disk->epoch_fd = fd;
	disk->epoch_slot = slot;
	return 0;
}

/* Return: 0 if this mount has not joined, or if the file has since been deleted or emptied. */
static uint64_t read_epoch(const struct disk *disk) REQUIRES(accounting_lock)
{
	uint64_t epoch;
	struct stat st;

	if (disk->epoch_fd < 0 || fstat(disk->epoch_fd, &st) || !st.st_nlink ||
	    pread(disk->epoch_fd, &epoch, sizeof(epoch), 0) != sizeof(epoch))
		return 0;
	return epoch;
}

int verify_epoch_get(struct disk *disk, uint64_t *out)
{
	ACCOUNTING_GUARD(&disk->accounting);
	int ret;

	*out = read_epoch(disk);
	if (*out)
		return 0;
	if (disk->epoch_fd >= 0)
		close(disk->epoch_fd);
	disk->epoch_fd = -1;
	ret = join(disk);
	*out = read_epoch(disk);
	return *out ? 0 : err_negative(ret);
}

void verify_epoch_leave(struct disk *disk)
{
	ACCOUNTING_GUARD(&disk->accounting);

	if (disk->epoch_fd < 0)
		return;
	io_write(&(struct io_file){ disk->epoch_fd, -1 }, lock_on(disk->epoch_slot).l_start, "", 1);
	close(disk->epoch_fd);
	disk->epoch_fd = -1;
}
