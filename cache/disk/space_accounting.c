/*
 * The ledger file is read and written whole. It is not mapped, because a mapping would raise SIGBUS
 * if somebody truncated the file.
 *
 * Mounts communicate through byte-range locks on the file. A lock on byte 0 is the mutex among
 * processes. Far beyond the end of the file, each kind of reservation has an area, which is divided
 * into one slot for each mount. A mount locks the first byte of its slot to show that the slot is
 * taken, and one more byte for each byte that it has reserved.
 */
#include "space_accounting.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define LOCK_TIMEOUT (2 * SEC)
#define LEDGER_MAGIC 0x4c523353 /* "S3RL" on a little-endian host */
#define SLOT_SPAN ((off_t)1 << 50)

static int set_lock(int fd, int command, short type, off_t start, off_t len)
{
	struct flock lock = { .l_type = type, .l_start = start, .l_len = len };

	return TEMP_FAILURE_RETRY(fcntl(fd, command, &lock)) ? -errno : 0;
}

static off_t slot_start(enum reservation_kind kind, unsigned slot)
{
	return ((off_t)(kind + 1) * MAX_MOUNTS + slot) * SLOT_SPAN;
}

/*
 * Add up the other mounts' reservations between @start and @end. F_OFD_GETLK reports an arbitrary
 * one of the locks in a range, so search again on both sides of that lock.
 */
static uint64_t sum_reservations(int fd, off_t start, off_t end)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = end - start };

	if (start >= end || fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK || !lock.l_len)
		return 0;
	return sum_reservations(fd, start, lock.l_start) + lock.l_len - 1 +
	       sum_reservations(fd, lock.l_start + lock.l_len, end);
}

static void publish_reservation(struct space_accounting *accounting, enum reservation_kind kind)
	REQUIRES(accounting_lock)
{
	off_t start = slot_start(kind, accounting->slot), len = 1 + accounting->reserved_here[kind];

	set_lock(accounting->ledger_fd, F_OFD_SETLK, F_WRLCK, start, len);
	set_lock(accounting->ledger_fd, F_OFD_SETLK, F_UNLCK, start + len, SLOT_SPAN - len);
}

static int take_slot(int fd, struct err *err)
{
	for (int slot = 0; slot < MAX_MOUNTS; slot++) {
		int ret = set_lock(fd, F_OFD_SETLK, F_WRLCK, slot_start(RESERVE_UNSAVED, slot), 1);

		if (!ret)
			return slot;
		if (ret != -EAGAIN && ret != -EACCES)
			return err_sys(err, "cannot lock the " LEDGER_NAME);
	}
	return err_set(err, -EUSERS, "%d mounts use it already", MAX_MOUNTS);
}

static int open_ledger(struct space_accounting *accounting, int user_dir, struct err *err)
	REQUIRES(accounting_lock)
{
	int fd = openat(user_dir, LEDGER_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	int slot = fd < 0 ? err_sys(err, "cannot open the " LEDGER_NAME) : take_slot(fd, err);

	if (slot < 0) {
		if (fd >= 0)
			close(fd);
		return slot;
	}
	if (accounting->ledger_fd >= 0)
		close(accounting->ledger_fd);
	accounting->ledger_fd = fd;
	accounting->slot = slot;
	accounting->table_unwritten = false;
	for (enum reservation_kind kind = 0; kind < RESERVATION_KINDS; kind++)
		publish_reservation(accounting, kind);
	return 0;
}

/*
 * Open the user's directory and the ledger file in it, or reopen them after they were deleted.
 * Other threads use @dir_fd without a lock, so it is replaced atomically with dup3().
 */
static int open_dir_and_ledger(struct space_accounting *accounting, struct err *err)
	REQUIRES(accounting_lock)
{
	int user_dir = cache_dir_open(accounting->cache_dir, err);
	int ret = user_dir < 0 ? user_dir : open_ledger(accounting, user_dir, err);

	if (!ret && accounting->dir_fd < 0) {
		accounting->dir_fd = user_dir;
		return 0;
	}
	if (!ret)
		dup3(user_dir, accounting->dir_fd, O_CLOEXEC);
	if (user_dir >= 0)
		close(user_dir);
	return ret;
}

int accounting_open(struct space_accounting *accounting, const char *cache_dir, struct err *err)
{
	int ret;

	*accounting =
		(struct space_accounting){ .cache_dir = cache_dir, .dir_fd = -1, .ledger_fd = -1 };
	ASSUME_LOCKED(&accounting->lock);
	ret = cache_dir ? open_dir_and_ledger(accounting, err) : 0;
	if (!ret)
		pthread_mutex_init(&accounting->lock.mutex, NULL);
	return ret;
}

void accounting_close(struct space_accounting *accounting)
{
	ASSUME_LOCKED(&accounting->lock);
	if (accounting->cache_dir) {
		close(accounting->ledger_fd);
		close(accounting->dir_fd);
	}
	pthread_mutex_destroy(&accounting->lock.mutex);
}

static uint32_t crc_of(const struct usage_table *table)
{
	return cache_crc32c(table->shards, sizeof(table->shards));
}

static void read_table(int fd, struct usage_table *table)
{
	if (pread(fd, table, sizeof(*table), 0) == sizeof(*table) && table->magic == LEDGER_MAGIC &&
	    table->crc == crc_of(table))
		return;
	table->magic = 0;
	for (unsigned i = 0; i < SHARD_COUNT; i++)
		table->shards[i] = (struct dir_usage){ .stamp = USAGE_STALE };
}

/*
 * Write the table if it has changed. Return: false on failure. Other mounts then find a bad CRC or
 * old ctimes in the file, and count the shards again.
 */
static bool write_table(int fd, struct usage_table *table)
{
	uint32_t crc = crc_of(table);

	if (table->magic == LEDGER_MAGIC && table->crc == crc)
		return true;
	table->magic = LEDGER_MAGIC;
	table->crc = crc;
	if (pwrite(fd, table, sizeof(*table), 0) == sizeof(*table))
		return true;
	table->magic = 0;
	return false;
}

/*
 * Lock byte 0 of the ledger file, which is the mutex among processes. A mount that has been stopped
 * by a signal could hold that lock for ever, so after a time-out go on without it.
 *
 * So the lock protects only the counts: a shard's recorded usage may become wrong, and the shard is
 * then recounted. The bytes that readers get must never depend on it. Block files are added and
 * removed atomically, and the data of a whole file is cut only under a lease (block_shards.h).
 */
static void lock_ledger_file(struct space_accounting *accounting) REQUIRES(accounting_lock)
{
	int64_t deadline = clock_now() + (accounting->lock_timed_out ? 0 : LOCK_TIMEOUT);

	for (useconds_t pause = 20;; pause = MIN(2 * pause, 5000)) {
		int ret = set_lock(accounting->ledger_fd, F_OFD_SETLK, F_WRLCK, 0, 1);

		accounting->lock_timed_out = ret == -EAGAIN || ret == -EACCES;
		if (!accounting->lock_timed_out || clock_now() >= deadline)
			return;
		usleep(pause);
	}
}

struct space_accounting *accounting_acquire(struct space_accounting *accounting)
{
	struct stat st;
	struct err err;

	pthread_mutex_lock(&accounting->lock.mutex);
	ASSUME_LOCKED(&accounting->lock);
	if (!accounting->cache_dir)
		return accounting;
	if (fstat(accounting->ledger_fd, &st) || !st.st_nlink)
		/* If this fails, go on with the deleted file. */
		open_dir_and_ledger(accounting, &err);
	lock_ledger_file(accounting);
	if (!accounting->table_unwritten)
		read_table(accounting->ledger_fd, &accounting->table);
	for (enum reservation_kind kind = 0; kind < RESERVATION_KINDS; kind++)
		accounting->reserved_elsewhere[kind] = sum_reservations(
			accounting->ledger_fd, slot_start(kind, 0), slot_start(kind, MAX_MOUNTS));
	return accounting;
}

void accounting_release(struct space_accounting *const *guard)
{
	struct space_accounting *accounting = *guard;

	ASSUME_LOCKED(&accounting->lock);
	accounting->last_used = accounting_used(accounting);
	if (accounting->cache_dir) {
		accounting->table_unwritten =
			!write_table(accounting->ledger_fd, &accounting->table);
		set_lock(accounting->ledger_fd, F_OFD_SETLK, F_UNLCK, 0, 1);
	}
	pthread_mutex_unlock(&accounting->lock.mutex);
}

void accounting_add_reserved(struct space_accounting *accounting, enum reservation_kind kind,
			     int64_t change)
{
	accounting->reserved_here[kind] += change;
	if (accounting->cache_dir)
		publish_reservation(accounting, kind);
}

uint64_t accounting_reserved(const struct space_accounting *accounting, enum reservation_kind kind)
{
	return accounting->reserved_here[kind] + accounting->reserved_elsewhere[kind];
}

uint64_t accounting_used(const struct space_accounting *accounting)
{
	uint64_t used = accounting_reserved(accounting, RESERVE_UNSAVED) +
			accounting_reserved(accounting, RESERVE_NEW_BLOCKS) +
			accounting->kept_files.bytes;

	for (unsigned i = 0; i < SHARD_COUNT; i++)
		used += accounting->table.shards[i].bytes;
	return used;
}
