/* disk_fixture.h: a disk tier in a scratch directory, for tests that run with io_uring and without.
 */
#pragma once

#include "unit.h"

#include <limits.h>
#include <sys/stat.h>

#include "disk/block_cache.h"
#include "disk/spill.h"

#define FIXTURE_POOL_BLOCK (2 * MIB)
#define FIXTURE_POOL_BLOCKS 2
#define FIXTURE_PART (3 * MIB)

struct fixture {
	char root[256];	     /* the scratch directory, which is TMPDIR too */
	char cache_dir[300]; /* in it; not there at first */
	char home[400];	     /* the tier's own directory in that */
	bool no_uring;
	struct pool *pool;
	struct disk *disk;
};

/* Each is switched off again after a test. */
struct fixture_faults {
	atomic_bool short_transfers; /* and now and then EINTR or EAGAIN */
	atomic_bool no_tmpfile, no_holes;
	atomic_int create_error, write_back_error;
	atomic_int setup_error, submit_error; /* of io_uring */
	atomic_int write_error, ledger_error;
	atomic_bool die_writing;
	uint64_t lock_limit; /* as the tier is told it; 0 for none */
};

extern struct fixture fixture;
extern struct fixture_faults faults;
extern atomic_uint plain_transfers, fixed_transfers, submissions;

int fixture_setup(void **state);
int fixture_teardown(void **state);
int fixture_run(const struct CMUnitTest *tests, size_t count);
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

struct disk_config fixture_config(uint64_t size);
struct disk *fixture_open_with(struct disk_config config);
void fixture_open(uint64_t size); /* sets fixture.disk, closing the one before */
struct disk_status fixture_status(void);

/* Put a tmpfs on fixture.root. Return: false if this process may not, and then nothing has changed.
 */
bool fixture_shrink(uint64_t size);

/* Page-aligned bytes that depend on @seed and on their offset. */
char *fixture_bytes(uint64_t seed, struct range range);

/* Whole objects, whose bytes follow from their number. fixture_get() checks what it finds. */
int fixture_put(struct disk *disk, unsigned number, uint64_t size);
bool fixture_get(struct disk *disk, unsigned number, uint64_t size);

int fixture_spill(struct spill *spill, uint64_t seed, struct range range);
bool fixture_spill_holds(struct spill *spill, uint64_t seed, struct range range);

/* What is under fixture.root. */
struct fixture_survey {
	uint64_t bytes; /* as du(1) has it, from fixture.home down */
	unsigned files, blocks, exposed;
	char a_block[PATH_MAX];
};
struct fixture_survey fixture_survey(void);

void fixture_remove(const char *path);
const char *fixture_path(const char *dir, const char *name); /* lasts until the next call */

/* Run @body in another process, which exits with 0 if that returns true. */
pid_t fixture_fork(bool (*body)(void));
int fixture_wait(pid_t child); /* Return: its wait status */
