/*
 * space_accounting.h: what all the mounts of one cache_dir take of the disk between them.
 *
 * Blocks are tallied in a small file, shard by shard. Files without a name are claimed instead:
 * a claim is a lock on as many bytes of that file as are claimed, so it ends with its process.
 * Without a cache_dir there is no file, and only this mount's claims count.
 *
 * Threading: all but open, close and the atomic fields need the ledger's lock, which also keeps
 *            other processes out. Blocks come and go only under it.
 */
#pragma once

#include "cache_dir.h"

#define LEDGER_SHARDS 256
#define TALLY_STALE (-1) /* as a stamp: the shard is to be counted again */

enum claim {
	CLAIM_SPILL,
	CLAIM_INCOMING, /* blocks that are being written */
	CLAIM_KINDS
};

struct tally {
	uint64_t bytes;
	int64_t stamp; /* the directory's ctime when @bytes was right; 0 for no directory */
};

struct book { /* the file, in the host's byte order */
	struct tally tallies[LEDGER_SHARDS];
	uint32_t magic, crc;
};

struct ledger {
	const char *cache_dir;
	int home; /* keeps its number if the directory has to be made again; or -1 */
	_Atomic uint64_t last_used; /* ledger_used(), as we last saw it */

	pthread_mutex_t lock;
	int fd;
	unsigned seat; /* where in the file our claims lie */
	uint64_t ours[CLAIM_KINDS], theirs[CLAIM_KINDS];
	struct book book;
	struct tally unsaved_files; /* which each mount counts for itself */
	bool locked_out;	    /* the last time, another mount would not let go */
	bool unsaved;		    /* @book could not be written, so it is better than the file */
};

/* @cache_dir is borrowed, and may be NULL. */
int ledger_open(struct ledger *ledger, const char *cache_dir, struct err *err);
void ledger_close(struct ledger *ledger);

/* A deleted directory is made again here. If the file is damaged, all tallies are stale. */
struct ledger *ledger_lock(struct ledger *ledger);
void ledger_unlock(struct ledger *const *guard);

#define LEDGER_GUARD(which)                                                                        \
	__attribute__((cleanup(ledger_unlock), unused)) struct ledger *const ledger_guard =        \
		ledger_lock(which)

void ledger_claim(struct ledger *ledger, enum claim kind, int64_t change);
uint64_t ledger_claimed(const struct ledger *ledger, enum claim kind); /* by all mounts */
uint64_t ledger_used(const struct ledger *ledger);		       /* claims and files */
