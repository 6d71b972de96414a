/*
 * kept.h: "kept changes", which could not be stored and are kept on the local disk instead.
 *
 * Each consists of a sparse data file, which has the bytes at their offsets in the original file,
 * and a manifest that describes them. Messages to users call the manifest the "note".
 * docs/contributing/formats.md has the format. The functions that take no struct cache work without
 * a mount.
 *
 * Ownership: whoever stores or discards a change holds a lock on it, which ends with the process.
 * Threading: one thread at a time for each struct kept.
 * Blocking:  all but those in manifest.c wait for the disk, and some for the store.
 */
#pragma once

#include <sys/types.h>

#include "base/strbuf.h"
#include "transport/store.h"

#define KEPT_DATA_SUFFIX ".data"
#define KEPT_MANIFEST_SUFFIX ".txt"
#define KEPT_ID_SIZE sizeof("20260301T101500Z-9c41d07e")

struct cache;

/*
 * Why a change was not stored; manifest.c describes each cause. The mount retries by itself only
 * after an outage.
 */
enum kept_cause {
	KEPT_UNKNOWN, /* version 1 of the manifest gives no cause */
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
	KEPT_JOURNAL,
	KEPT_CAUSES
};

/* Where the bytes of a range are. */
enum kept_kind {
	KEPT_ON_DISK,
	KEPT_UNCHANGED, /* in the base version */
	KEPT_ZEROS,
	KEPT_UPLOADED, /* in a part of the open multipart upload, which cannot be read back */
	KEPT_LOST,
	KEPT_KINDS
};

struct kept_range {
	enum kept_kind kind;
	uint64_t start, end;
	struct store_part *receipt; /* of an uploaded part */
};

/* One kept change. It owns everything that it points to. */
struct kept {
	char *path; /* of both files, without the suffix */
	int fd;	    /* of the data file; or -1 */

	char *origin, *key;
	uint64_t size;
	int64_t time; /* of the failure, in nanoseconds since 1970 */
	enum kept_cause cause;
	char *error; /* what the store or the disk said; may be NULL */

	struct store_object base; /* the version to be replaced; its ETag is empty if none */
	bool has_base_size;
	struct fields meta;	 /* to be stored; it includes the failed commit's write id */
	struct fields base_meta; /* the base's metadata, if that is known */
	bool doubted;		 /* an object with that write id may have the wrong bytes */

	/* The multipart upload that is still open, or NULL. The next three fields describe it. */
	char *upload_id;
	uint64_t part_size;
	bool will_copy;
	bool meta_outdated; /* the upload was begun with other metadata */

	struct kept_range *ranges; /* in order, from 0 to @size */
	size_t count, capacity;
};

/* manifest.c: a change in memory, and its manifest as text. */

struct kept *kept_create(void);	   /* NULL if out of memory */
void kept_free(struct kept *kept); /* accepts NULL, and leaves the files on disk */

/*
 * Append a range that starts where the previous one ends, and ends at @end. @receipt is copied,
 * and may be NULL.
 */
int kept_add_range(struct kept *kept, enum kept_kind kind, uint64_t end,
		   const struct store_part *receipt);
uint64_t kept_bytes(const struct kept *kept, enum kept_kind kind);

/* Whether the writer is known to have finished the file. If not, @kept may be only part of it. */
bool kept_is_finished(const struct kept *kept);

const char *kept_cause_name(enum kept_cause cause); /* one word */
const char *kept_cause_text(enum kept_cause cause); /* a phrase, for messages */
const char *kept_kind_name(enum kept_kind kind);

void kept_format(const struct kept *kept, struct strbuf *out);

/*
 * Parse a manifest, modifying @text in the process. Return: 0; -EPROTO if it is of a later version;
 * -EBADMSG if it is damaged; or -ENOMEM.
 */
int kept_parse(char *text, struct kept *out);

/* files.c: the files of changes on disk. */

const char *kept_id(const struct kept *kept);

/*
 * Call @visit for each change that @owner's mounts have kept under @place, which is a cache_dir or
 * a temporary directory. @kept is valid only during the call. If the manifest at @path cannot be
 * read, @kept is NULL and @error says why. Return: -ENOMEM; or the first result of @visit that is
 * not 0; or 0.
 */
typedef int kept_visitor(void *context, const char *path, const struct kept *kept, int error);
int kept_scan(const char *place, uid_t owner, kept_visitor *visit, void *context);

/* Open the change @id, without locking it. -ENOENT: there is no such change. */
int kept_open(const char *place, uid_t owner, const char *id, struct kept **out);

/*
 * Lock the change, and read its manifest again. -EBUSY: a mount holds the lock. -ENOENT: it has
 * been removed.
 */
int kept_lock(struct kept *kept);

int kept_read(const struct kept *kept, uint64_t off, size_t len, char *out);

/* Remove the change's data file and manifest. @kept can still be read afterwards. */
int kept_unlink(const struct kept *kept);

/* inventory.c: the changes of one mount, which are those with its endpoint, bucket and prefix. */

struct kept_usage {
	uint64_t files, bytes; /* @bytes counts those on disk and those in open uploads */
	uint64_t fragments;    /* partial files that killed writers have left */
};

void kept_usage(struct cache *cache, struct kept_usage *out);
int kept_scan_ours(struct cache *cache, kept_visitor *visit, void *context);

/* Open and lock one of this mount's changes. Return: as kept_open() and kept_lock(). */
int kept_take(struct cache *cache, const char *id, struct kept **out);

/* Record in the manifest and the log that @kept will not be retried automatically, and why. */
void kept_stop_retrying(struct cache *cache, struct kept *kept, enum kept_cause cause);

/* Remove the change's two files, and abort its multipart upload. The caller still frees @kept. */
int kept_discard(struct cache *cache, struct kept *kept);

/*
 * file/recover.c: store @kept, if its key still holds the version that the change was made to. With
 * @replace, overwrite whatever object the key holds, and take any unchanged bytes from that object.
 * Success removes the change's two files. @kept is freed whatever the result.
 */
int kept_store(struct cache *cache, struct kept *kept, bool replace, struct err *err);
