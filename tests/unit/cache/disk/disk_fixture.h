/* disk_fixture.h: a disk tier in a scratch directory, for tests that run with io_uring and without. */
#pragma once

#include "unit.h"

#include <limits.h>
#include <sys/stat.h>

#include "disk/block_cache.h"
#include "disk/spill.h"

#define BED_POOL_BLOCK (2 * MIB)
#define BED_POOL_BLOCKS 2
#define BED_PART (3 * MIB)

struct bed {
	char root[256];	     /* the scratch directory, which is TMPDIR too */
	char cache_dir[300]; /* in it; not there at first */
	char home[400];	     /* the tier's own directory in that */
	bool no_uring;
	struct pool *pool;
	struct disk *disk;
};

/* Each is switched off again after a test. */
struct bed_faults {
	atomic_bool short_transfers; /* and now and then EINTR or EAGAIN */
	atomic_bool no_tmpfile, no_holes;
	atomic_int create_error, write_back_error;
	atomic_int setup_error, submit_error; /* of io_uring */
	atomic_int write_error, ledger_error;
	atomic_bool die_writing;
	uint64_t lock_limit; /* as the tier is told it; 0 for none */
};

extern struct bed bed;
extern struct bed_faults faults;
extern atomic_uint plain_transfers, fixed_transfers, submissions;

int bed_setup(void **state);
int bed_teardown(void **state);
int bed_run(const struct CMUnitTest *tests, size_t count);
#define bed_test(test) cmocka_unit_test_setup_teardown(test, bed_setup, bed_teardown)

struct disk_config bed_config(uint64_t size);
struct disk *bed_open_with(struct disk_config config);
void bed_open(uint64_t size); /* sets bed.disk, closing the one before */
struct disk_status bed_status(void);

/* Put a tmpfs on bed.root. Return: false if this process may not, and then nothing has changed. */
bool bed_shrink(uint64_t size);

/* Page-aligned bytes that depend on @seed and on their offset. */
char *bed_bytes(uint64_t seed, struct range range);

/* Whole objects, whose bytes follow from their number. bed_get() checks what it finds. */
int bed_put(struct disk *disk, unsigned number, uint64_t size);
bool bed_get(struct disk *disk, unsigned number, uint64_t size);

int bed_spill(struct spill *spill, uint64_t seed, struct range range);
bool bed_spill_holds(struct spill *spill, uint64_t seed, struct range range);

/* What is under bed.root. */
struct bed_survey {
	uint64_t bytes; /* as du(1) has it, from bed.home down */
	unsigned files, blocks, exposed;
	char a_block[PATH_MAX];
};
struct bed_survey bed_survey(void);

void bed_remove(const char *path);
const char *bed_path(const char *dir, const char *name); /* lasts until the next call */

/* Run @body in another process, which exits with 0 if that returns true. */
pid_t bed_fork(bool (*body)(void));
int bed_wait(pid_t child); /* Return: its wait status */
