/* disk_fixture.h: a disk cache in a scratch directory. Each test runs with io_uring and without. */
#pragma once

#include "unit.h"

#include <limits.h>
#include <sys/stat.h>

#include "disk/block_cache.h"
#include "disk/spill.h"

#define FIXTURE_POOL_BLOCK (2 * MIB)
#define FIXTURE_POOL_BLOCKS 2
#define FIXTURE_PART (3 * MIB)

struct disk_fixture {
	char root[256];	     /* the scratch directory, which is TMPDIR too */
	char cache_dir[300]; /* inside @root; it does not exist at first */
	char user_dir[400];  /* the user's private directory inside @cache_dir */
	bool no_uring;
	struct pool *pool;
	struct disk *disk;
};

/* Faults that disk_faults.c injects. The errors are positive errnos. All are reset after a test. */
struct disk_faults {
	atomic_bool short_transfers; /* also fails some with EINTR or EAGAIN */
	atomic_bool no_tmpfile, no_holes;
	atomic_int create_error, write_back_error;
	atomic_int setup_error, submit_error; /* of io_uring */
	atomic_int write_error, ledger_error;
	atomic_bool die_writing;
	atomic_int flush_error;
	/* With @lost_writes, reads give zeros once @pages_dropped shows that they reach the disk.
	 */
	atomic_bool lost_writes, pages_dropped;
	void (*_Atomic before_resize)(void); /* called once, before a cached file's size changes */
	uint64_t lock_limit;		     /* the RLIMIT_MEMLOCK to report; 0 for no limit */
};

extern struct disk_fixture fixture;
extern struct disk_faults faults;
extern atomic_uint plain_transfers, fixed_transfers, submissions;

int fixture_setup(void **state);
int fixture_teardown(void **state);
int fixture_run(const struct CMUnitTest *tests, size_t count);
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

struct disk_config fixture_config(uint64_t size);
struct disk *fixture_open_with(struct disk_config config);
/* Open fixture.disk with a cache_size of @size, closing the previous one. */
void fixture_open(uint64_t size);
struct disk_status fixture_status(void);

/* Mount a tmpfs of @size on fixture.root. Return: false if this process may not mount. */
bool fixture_mount_tmpfs(uint64_t size);

/* Page-aligned bytes that depend on @seed and on their offset. */
char *fixture_bytes(uint64_t seed, struct range range);

/*
 * Write or read a whole object, whose key and bytes are derived from @number. fixture_get() returns
 * whether it was a hit, and aborts if the bytes are wrong.
 */
int fixture_put(struct disk *disk, unsigned number, uint64_t size);
bool fixture_get(struct disk *disk, unsigned number, uint64_t size);

int fixture_spill(struct spill *spill, uint64_t seed, struct range range);
bool fixture_spill_holds(struct spill *spill, uint64_t seed, struct range range);

/* What a walk of fixture.root finds. */
struct fixture_scan {
	uint64_t bytes; /* the disk usage of fixture.user_dir, as du(1) counts it */
	unsigned files, blocks, exposed_to_others;
	char a_block[PATH_MAX];
};
struct fixture_scan fixture_scan(void);

void fixture_remove(const char *path);
const char *fixture_path(const char *dir, const char *name); /* lasts until the next call */

/* Run @body in another process, which exits with 0 if that returns true. */
pid_t fixture_fork(bool (*body)(void));
int fixture_wait(pid_t child); /* Return: its wait status */
