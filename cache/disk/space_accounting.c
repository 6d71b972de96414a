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

static off_t seat_start(enum claim kind, unsigned seat)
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

static void publish_claim(struct ledger *ledger, enum claim kind)
{
	off_t start = seat_start(kind, ledger->seat), len = 1 + ledger->ours[kind];

	set_lock(ledger->fd, F_OFD_SETLK, F_WRLCK, start, len);
	set_lock(ledger->fd, F_OFD_SETLK, F_UNLCK, start + len, SEAT_SPAN - len);
}

static int take_seat(int fd, struct err *err)
{
	for (int seat = 0; seat < SEATS; seat++) {
		int ret = set_lock(fd, F_OFD_SETLK, F_WRLCK, seat_start(CLAIM_SPILL, seat), 1);

		if (!ret)
			return seat;
		if (ret != -EAGAIN && ret != -EACCES)
			return err_sys(err, "cannot lock the " LEDGER_NAME);
	}
	return err_set(err, -EUSERS, "%d mounts use it already", SEATS);
}

static int open_book(struct ledger *ledger, int home, struct err *err)
{
	int fd = openat(home, LEDGER_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	int seat = fd < 0 ? err_sys(err, "cannot open the " LEDGER_NAME) : take_seat(fd, err);

	if (seat < 0) {
		if (fd >= 0)
			close(fd);
		return seat;
	}
	if (ledger->fd >= 0)
		close(ledger->fd);
	ledger->fd = fd;
	ledger->seat = seat;
	ledger->unsaved = false;
	for (enum claim kind = 0; kind < CLAIM_KINDS; kind++)
		publish_claim(ledger, kind);
	return 0;
}

/* Other threads use the directory's descriptor without a lock, so it is replaced in one step. */
static int attach(struct ledger *ledger, struct err *err)
{
	int home = home_open(ledger->cache_dir, err);
	int ret = home < 0 ? home : open_book(ledger, home, err);

	if (!ret && ledger->home < 0) {
		ledger->home = home;
		return 0;
	}
	if (!ret)
		dup3(home, ledger->home, O_CLOEXEC);
	if (home >= 0)
		close(home);
	return ret;
}

int ledger_open(struct ledger *ledger, const char *cache_dir, struct err *err)
{
	int ret;

	*ledger = (struct ledger){ .cache_dir = cache_dir, .home = -1, .fd = -1 };
	ret = cache_dir ? attach(ledger, err) : 0;
	if (!ret)
		pthread_mutex_init(&ledger->lock, NULL);
	return ret;
}

void ledger_close(struct ledger *ledger)
{
	if (ledger->cache_dir) {
		close(ledger->fd);
		close(ledger->home);
	}
	pthread_mutex_destroy(&ledger->lock);
}

static uint32_t crc_of(const struct book *book)
{
	return home_crc(book->tallies, sizeof(book->tallies));
}

static void read_book(int fd, struct book *book)
{
	if (pread(fd, book, sizeof(*book), 0) == sizeof(*book) && book->magic == LEDGER_MAGIC &&
	    book->crc == crc_of(book))
		return;
	book->magic = 0;
	for (unsigned i = 0; i < LEDGER_SHARDS; i++)
		book->tallies[i] = (struct tally){ .stamp = TALLY_STALE };
}

/* If this fails, other mounts find damage or old stamps, and count again. */
static bool write_book(int fd, struct book *book)
{
	uint32_t crc = crc_of(book);

	if (book->magic == LEDGER_MAGIC && book->crc == crc)
		return true;
	book->magic = LEDGER_MAGIC;
	book->crc = crc;
	if (pwrite(fd, book, sizeof(*book), 0) == sizeof(*book))
		return true;
	book->magic = 0;
	return false;
}

/*
 * A mount that has been stopped may hold the lock for ever, so in the end we go without. Blocks
 * come and go atomically all the same. Only the tallies may suffer, and they are counted again.
 */
static void lock_others_out(struct ledger *ledger)
{
	int64_t deadline = clock_now() + (ledger->locked_out ? 0 : LOCK_PATIENCE);

	for (useconds_t pause = 20;; pause = MIN(2 * pause, 5000)) {
		int ret = set_lock(ledger->fd, F_OFD_SETLK, F_WRLCK, 0, 1);

		ledger->locked_out = ret == -EAGAIN || ret == -EACCES;
		if (!ledger->locked_out || clock_now() >= deadline)
			return;
		usleep(pause);
	}
}

struct ledger *ledger_lock(struct ledger *ledger)
{
	struct stat st;
	struct err err;

	pthread_mutex_lock(&ledger->lock);
	if (!ledger->cache_dir)
		return ledger;
	if (fstat(ledger->fd, &st) || !st.st_nlink)
		attach(ledger, &err); /* failing that, the deleted file serves */
	lock_others_out(ledger);
	if (!ledger->unsaved)
		read_book(ledger->fd, &ledger->book);
	for (enum claim kind = 0; kind < CLAIM_KINDS; kind++)
		ledger->theirs[kind] =
			sum_claims(ledger->fd, seat_start(kind, 0), seat_start(kind, SEATS));
	return ledger;
}

void ledger_unlock(struct ledger *const *guard)
{
	struct ledger *ledger = *guard;

	ledger->last_used = ledger_used(ledger);
	if (ledger->cache_dir) {
		ledger->unsaved = !write_book(ledger->fd, &ledger->book);
		set_lock(ledger->fd, F_OFD_SETLK, F_UNLCK, 0, 1);
	}
	pthread_mutex_unlock(&ledger->lock);
}

void ledger_claim(struct ledger *ledger, enum claim kind, int64_t change)
{
	ledger->ours[kind] += change;
	if (ledger->cache_dir)
		publish_claim(ledger, kind);
}

uint64_t ledger_claimed(const struct ledger *ledger, enum claim kind)
{
	return ledger->ours[kind] + ledger->theirs[kind];
}

uint64_t ledger_used(const struct ledger *ledger)
{
	uint64_t used = ledger_claimed(ledger, CLAIM_SPILL) +
			ledger_claimed(ledger, CLAIM_INCOMING) + ledger->unsaved_files.bytes;

	for (unsigned i = 0; i < LEDGER_SHARDS; i++)
		used += ledger->book.tallies[i].bytes;
	return used;
}
