/*
 * The file is read and written whole, not mapped: a mapping of a truncated file raises SIGBUS.
 *
 * Its locks are on offsets that it never reaches. Byte 0 is the ledger's lock. Each kind of claim
 * has an area, in which each mount has a seat, and locks its first byte plus one for each claimed.
 */
#include "space_accounting.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define LOCK_PATIENCE (2 * SEC)
#define LEDGER_NAME "ledger"
#define LEDGER_MAGIC 0x4c523353 /* "S3RL", where the low byte comes first */
#define SEATS 1024
#define SEAT_SPAN ((off_t)1 << 50)

static int set_lock(int fd, int command, short type, off_t start, off_t len)
{
	struct flock lock = { .l_type = type, .l_start = start, .l_len = len };

	return TEMP_FAILURE_RETRY(fcntl(fd, command, &lock)) ? -errno : 0;
}

static off_t seat_start(enum reservation_kind kind, unsigned seat)
{
	return ((off_t)(kind + 1) * SEATS + seat) * SEAT_SPAN;
}

/* The kernel shows any one of the locks in a range, so look on both sides of it. */
static uint64_t sum_claims(int fd, off_t start, off_t end)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = end - start };

	if (start >= end || fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK || !lock.l_len)
		return 0;
	return sum_claims(fd, start, lock.l_start) + lock.l_len - 1 +
	       sum_claims(fd, lock.l_start + lock.l_len, end);
}

static void publish_claim(struct space_accounting *accounting, enum reservation_kind kind)
{
	off_t start = seat_start(kind, accounting->seat), len = 1 + accounting->reserved_here[kind];

	set_lock(accounting->fd, F_OFD_SETLK, F_WRLCK, start, len);
	set_lock(accounting->fd, F_OFD_SETLK, F_UNLCK, start + len, SEAT_SPAN - len);
}

static int take_seat(int fd, struct err *err)
{
	for (int seat = 0; seat < SEATS; seat++) {
		int ret = set_lock(fd, F_OFD_SETLK, F_WRLCK, seat_start(RESERVE_UNSAVED, seat), 1);

		if (!ret)
			return seat;
		if (ret != -EAGAIN && ret != -EACCES)
			return err_sys(err, "cannot lock the " LEDGER_NAME);
	}
	return err_set(err, -EUSERS, "%d mounts use it already", SEATS);
}

static int open_book(struct space_accounting *accounting, int home, struct err *err)
{
	int fd = openat(home, LEDGER_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	int seat = fd < 0 ? err_sys(err, "cannot open the " LEDGER_NAME) : take_seat(fd, err);

	if (seat < 0) {
		if (fd >= 0)
			close(fd);
		return seat;
	}
	if (accounting->fd >= 0)
		close(accounting->fd);
	accounting->fd = fd;
	accounting->seat = seat;
	accounting->unsaved = false;
	for (enum reservation_kind kind = 0; kind < RESERVATION_KINDS; kind++)
		publish_claim(accounting, kind);
	return 0;
}

/* Other threads use the directory's descriptor without a lock, so it is replaced in one step. */
static int attach(struct space_accounting *accounting, struct err *err)
{
	int home = cache_dir_open(accounting->cache_dir, err);
	int ret = home < 0 ? home : open_book(accounting, home, err);

	if (!ret && accounting->home < 0) {
		accounting->home = home;
		return 0;
	}
	if (!ret)
		dup3(home, accounting->home, O_CLOEXEC);
	if (home >= 0)
		close(home);
	return ret;
}

int accounting_open(struct space_accounting *accounting, const char *cache_dir, struct err *err)
{
	int ret;

	*accounting = (struct space_accounting){ .cache_dir = cache_dir, .home = -1, .fd = -1 };
	ret = cache_dir ? attach(accounting, err) : 0;
	if (!ret)
		pthread_mutex_init(&accounting->lock, NULL);
	return ret;
}

void accounting_close(struct space_accounting *accounting)
{
	if (accounting->cache_dir) {
		close(accounting->fd);
		close(accounting->home);
	}
	pthread_mutex_destroy(&accounting->lock);
}

static uint32_t crc_of(const struct usage_table *table)
{
	return cache_crc32c(table->shards, sizeof(table->shards));
}

static void read_book(int fd, struct usage_table *table)
{
	if (pread(fd, table, sizeof(*table), 0) == sizeof(*table) && table->magic == LEDGER_MAGIC &&
	    table->crc == crc_of(table))
		return;
	table->magic = 0;
	for (unsigned i = 0; i < SHARD_COUNT; i++)
		table->shards[i] = (struct dir_usage){ .stamp = USAGE_STALE };
}

/* If this fails, other mounts find damage or old stamps, and count again. */
static bool write_book(int fd, struct usage_table *table)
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
 * A mount that has been stopped may hold the lock for ever, so in the end we go without. Blocks
 * come and go atomically all the same. Only the tallies may suffer, and they are counted again.
 */
static void lock_others_out(struct space_accounting *accounting)
{
	int64_t deadline = clock_now() + (accounting->locked_out ? 0 : LOCK_PATIENCE);

	for (useconds_t pause = 20;; pause = MIN(2 * pause, 5000)) {
		int ret = set_lock(accounting->fd, F_OFD_SETLK, F_WRLCK, 0, 1);

		accounting->locked_out = ret == -EAGAIN || ret == -EACCES;
		if (!accounting->locked_out || clock_now() >= deadline)
			return;
		usleep(pause);
	}
}

struct space_accounting *accounting_acquire(struct space_accounting *accounting)
{
	struct stat st;
	struct err err;

	pthread_mutex_lock(&accounting->lock);
	if (!accounting->cache_dir)
		return accounting;
	if (fstat(accounting->fd, &st) || !st.st_nlink)
		attach(accounting, &err); /* failing that, the deleted file serves */
	lock_others_out(accounting);
	if (!accounting->unsaved)
		read_book(accounting->fd, &accounting->table);
	for (enum reservation_kind kind = 0; kind < RESERVATION_KINDS; kind++)
		accounting->reserved_elsewhere[kind] =
			sum_claims(accounting->fd, seat_start(kind, 0), seat_start(kind, SEATS));
	return accounting;
}

void accounting_release(struct space_accounting *const *guard)
{
	struct space_accounting *accounting = *guard;

	accounting->last_used = accounting_used(accounting);
	if (accounting->cache_dir) {
		accounting->unsaved = !write_book(accounting->fd, &accounting->table);
		set_lock(accounting->fd, F_OFD_SETLK, F_UNLCK, 0, 1);
	}
	pthread_mutex_unlock(&accounting->lock);
}

void accounting_add_reserved(struct space_accounting *accounting, enum reservation_kind kind,
			     int64_t change)
{
	accounting->reserved_here[kind] += change;
	if (accounting->cache_dir)
		publish_claim(accounting, kind);
}

uint64_t accounting_reserved(const struct space_accounting *accounting, enum reservation_kind kind)
{
	return accounting->reserved_here[kind] + accounting->reserved_elsewhere[kind];
}

uint64_t accounting_used(const struct space_accounting *accounting)
{
	uint64_t used = accounting_reserved(accounting, RESERVE_UNSAVED) +
			accounting_reserved(accounting, RESERVE_NEW_BLOCKS) +
			accounting->unsaved_files.bytes;

	for (unsigned i = 0; i < SHARD_COUNT; i++)
		used += accounting->table.shards[i].bytes;
	return used;
}
