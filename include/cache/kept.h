/*
 * kept.h: changes that could not be stored, and are kept on the local disk.
 *
 * Each is a sparse file with the bytes at their own offsets, and a note beside it that says what
 * they are. docs/contributing/formats.md has the format. The calls that take no cache need no
 * mount.
 *
 * Ownership: whoever stores or discards a change holds a lock on it, which ends with the process.
 * Threading: one thread at a time for each struct kept.
 * Blocking:  all but those on notes wait for the disk, and some for the store.
 */
#pragma once

#include <sys/types.h>

#include "base/strbuf.h"
#include "transport/store.h"

#define KEPT_DATA_SUFFIX ".data"
#define KEPT_NOTE_SUFFIX ".txt"
#define KEPT_ID_SIZE sizeof("20260301T101500Z-9c41d07e")

struct cache;

/* Why a change was not stored. The mount tries again by itself only after an outage. */
enum kept_cause {
	KEPT_UNKNOWN, /* the first version of the note does not say */
	KEPT_OUTAGE,
	KEPT_REFUSED,
	KEPT_CONFLICT,
	KEPT_EXCLUSIVE,
	KEPT_FAILED_WRITE,
	KEPT_KILLED,
	KEPT_STOPPED,
	KEPT_INCOMPLETE,
	KEPT_EXPIRED,
	KEPT_ORPHANED,
	KEPT_SUPERSEDED,
	KEPT_OVERFLOW,
	KEPT_CAUSES
};

/* Where the bytes of a range are. */
enum kept_kind {
	KEPT_ON_DISK,
	KEPT_UNCHANGED, /* in the base version */
	KEPT_ZEROS,
	KEPT_UPLOADED, /* in one part of the open upload, which cannot be read back */
	KEPT_LOST,
	KEPT_KINDS
};

struct kept_range {
	enum kept_kind kind;
	uint64_t start, end;
	struct store_part *receipt; /* of an uploaded part */
};

struct kept {	    /* it owns all that it points to */
	char *path; /* of both files, less the suffix */
	int fd;	    /* of the data; or -1 */

	char *origin, *key;
	uint64_t size;
	int64_t time; /* of the failure, in nanoseconds since 1970 */
	enum kept_cause cause;
	char *error; /* what the store or the disk said; may be NULL */

	struct store_object base; /* the version that it is to replace; no ETag for none */
	bool has_base_size;
	struct fields meta;	 /* to be stored; with the write id of the failed commit */
	struct fields base_meta; /* what the base had, if that is known */
	bool doubted;		 /* an object that has that write id may have other bytes */

	char *upload_id; /* or NULL, and then the next three mean nothing */
	uint64_t part_size;
	bool will_copy;
	bool meta_outdated; /* the upload was begun with other metadata */

	struct kept_range *ranges; /* in order, from 0 to @size */
	size_t count, room;
};

/* note.c */

struct kept *kept_create(void);	   /* NULL without memory */
void kept_free(struct kept *kept); /* takes NULL. The files stay. */

/* Add the range from the end of the last to @end. @receipt is copied, and may be NULL. */
int kept_add_range(struct kept *kept, enum kept_kind kind, uint64_t end,
		   const struct store_part *receipt);
uint64_t kept_bytes(const struct kept *kept, enum kept_kind kind);

/* Whether it is surely all that its writer meant the file to be. */
bool kept_is_finished(const struct kept *kept);

const char *kept_cause_name(enum kept_cause cause); /* one word */
const char *kept_cause_text(enum kept_cause cause); /* a clause, for people */
const char *kept_kind_name(enum kept_kind kind);

void kept_format(const struct kept *kept, struct strbuf *out);

/* @text is taken apart. Return: 0; -EPROTO for a later version; -EBADMSG; or -ENOMEM. */
int kept_parse(char *text, struct kept *out);

/* files.c */

const char *kept_id(const struct kept *kept);

/*
 * Call @visit for each change that @owner's mounts have kept under @place, which is a cache_dir or
 * a temporary directory. It gets a change that it must not keep; or NULL, if the note at @path
 * cannot be read, and why. Return: -ENOMEM, or the first result of @visit that is not 0.
 */
typedef int kept_visitor(void *context, const char *path, const struct kept *kept, int error);
int kept_scan(const char *place, uid_t owner, kept_visitor *visit, void *context);

/* Open the change @id, without its lock. -ENOENT: there is none. */
int kept_open(const char *place, uid_t owner, const char *id, struct kept **out);

/* Take its lock, and read its note again. -EBUSY: a mount has it. -ENOENT: it has gone. */
int kept_lock(struct kept *kept);

int kept_read(const struct kept *kept, uint64_t off, size_t len, char *out);
int kept_unlink(const struct kept *kept); /* it can still be read */

/* tally.c: those of one mount, whose origin is its own. */

struct kept_tally {
	uint64_t files, bytes; /* the bytes are those on disk and those in open uploads */
	uint64_t fragments;    /* the files that killed writers left */
};

void kept_tally(struct cache *cache, struct kept_tally *out);
int kept_scan_ours(struct cache *cache, kept_visitor *visit, void *context);

/* Open and lock. Return: as kept_open() and kept_lock(). */
int kept_take(struct cache *cache, const char *id, struct kept **out);

/* It is no longer to be stored unasked. The note and the log say so. */
void kept_hold_back(struct cache *cache, struct kept *kept, enum kept_cause cause);

/* Remove it, and have the store end its upload. The caller frees it. */
int kept_discard(struct cache *cache, struct kept *kept);

/*
 * store.c: store it over its base; or, with @replace, over whatever its key holds, which then gives
 * the bytes that it has not changed. Success removes it. Either way this frees it.
 */
int kept_store(struct cache *cache, struct kept *kept, bool replace, struct err *err);
