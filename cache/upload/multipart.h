/*
 * upload.h: the requests that make one new version of an object.
 *
 * Threading: one owner calls these, one at a time. Parts go up on the cache's upload threads,
 *            and a part is theirs from multipart_send_part() until multipart_wait_part() has
 * returned. Blocking:  all may wait for the store, except init, fini, error and the two tests.
 */
#pragma once

#include "cache/meta.h"
#include "disk/spill.h"
#include "disk/upload_record.h"
#include "memory/budget.h"
#include "memory/object_version.h"

/* What a commit stores besides the bytes, and in the place of what. */
struct commit_target {
	char *key;
	struct fields meta;
	struct timespec mtime;		/* unless @meta has one */
	char replaces[STORE_ETAG_SIZE]; /* the version under @key; empty for none */
	bool replaces_any;
	const char *expected; /* then, if known: the ETag that is likely there, or empty for none */
};

enum part_state {
	PART_OPEN, /* its changes are on disk, or else in @buf, which mirrors it from its start */
	PART_SENDING, /* the same, and that is all of it; or the store is copying it */
	PART_SENT, /* it has a receipt. @buf has gone to the new version; the disk may have a copy
		    */
};

struct dirty_part {
	unsigned index;
	enum part_state state;
	struct buf *buf; /* counted as unsaved data; may be NULL */
	struct buf
		*sent_buf; /* the new version's extent, pinned, while the part is being reopened */
	bool on_disk;
	struct store_part receipt;

	/* Private to the upload. */
	struct object_upload *upload;
	struct range range;
	const struct version *source; /* of a copy */
	int64_t call_start;	      /* of the commit that waits for it, or 0 */
	bool disk_is_copy;	      /* what is on disk is only a copy, and is counted as one */
	struct work work;
};

struct object_upload {
	struct cache *cache;
	const struct commit_target *target; /* the owner's, who may change it between calls */
	const char *predecessor;	    /* the key of the version that it carries on, or NULL */
	struct version *new_version;	    /* what is being made */
	struct fields meta;		    /* the target's, as it went to the store */
	bool meta_outdated;	     /* for the owner to set; cleared when @meta is taken anew */
	bool keeps_write_id;	     /* the target's, as this repeats a commit that failed */
	bool in_haste;		     /* for the requests that begin and end it */
	bool copy_refused;	     /* it may have been made all the same, so its write id stays */
	char *id;		     /* of the multipart upload, once it has begun */
	struct upload_record record; /* of that */
	bool kept_open;		     /* a kept change needs it, so it is never aborted */
	unsigned index_end;	     /* one past the last part that it was given */
	bool will_copy;		     /* what it was begun with */
	struct fields begun_with;    /* its tags and ACL; empty if it was resumed */

	/*
	 * Another node can change an object's attributes and leave its ETag. If @base_meta has any
	 * fields, the commit looks again, and takes in what has changed since.
	 */
	struct fields base_meta, seen_meta;
	bool new_bytes; /* for the owner to set: what is true only of the old ones is left out */

	atomic_bool keep_sent;	/* somebody may read the parts back */
	atomic_bool committing; /* so they will soon be able to anyway */
	atomic_bool cannot_copy;
	_Atomic(struct spill *) spill; /* set once, by upload_ensure_spill() */

	pthread_mutex_t lock; /* guards the rest, and a part's state while it is being sent */
	pthread_cond_t part_done;
	unsigned sending;
	int error; /* the first; a failed upload stays failed */

	/* Of the request that failed it, if one did. */
	char *failure; /* in words; may be NULL */
	bool refused;  /* so it is no use trying again */
	bool gone;     /* the store no longer has the upload */
	bool doubted;  /* an object that has our write id may have other bytes */
};

int upload_init(struct object_upload *upload, struct cache *cache,
		const struct commit_target *target);
void upload_fini(struct object_upload *upload); /* after an abort or a commit, if it had begun */

int upload_error(struct object_upload *upload);

/* Start the multipart upload, unless that has been done. Return: the upload's error. */
int multipart_begin(struct object_upload *upload, bool will_copy);

/*
 * Start sending @part, which has all of @range; or have the store copy that from @source. If the
 * store will not, the part is open again afterwards. Waits if many are on their way.
 */
int multipart_send_part(struct object_upload *upload, struct dirty_part *part, struct range range,
			const struct version *source);

int upload_ensure_spill(struct object_upload *upload);

/* For a part that is not being sent: the spill file has the only copy of it, or has none any more.
 */
void upload_mark_on_disk(struct object_upload *upload, struct dirty_part *part);
void upload_free_disk(struct object_upload *upload, struct dirty_part *part);

/* Wait until @part is not being sent. */
void multipart_wait_part(struct object_upload *upload, struct dirty_part *part);
bool multipart_part_is_open(struct object_upload *upload, const struct dirty_part *part);

bool multipart_is_busy(struct object_upload *upload);

/* Wait for one part to end. Return: false, at once, if none is on its way. */
bool multipart_wait_any(struct object_upload *upload);

/* Wait for all parts to end. Return: the upload's error. */
int multipart_drain(struct object_upload *upload);

/*
 * Commit, if the store still holds what the target replaces, or nothing: the one open @part of a
 * small file, which is NULL for an empty one; or @count parts that were sent; or all of @source,
 * which gives -EOPNOTSUPP if the store will not copy it.
 * On success @upload->next is the stored version. -ESTALE: someone else wrote first.
 */
int upload_commit_put(struct object_upload *upload, struct dirty_part *part, uint64_t size);
int upload_commit_parts(struct object_upload *upload, struct dirty_part *const *parts,
			unsigned count, uint64_t size);
int upload_commit_copy(struct object_upload *upload, struct version *source);

/* Drain, and have the store discard the parts. Another multipart upload can then begin. */
void multipart_abort(struct object_upload *upload);

/* Remove the record of the upload, so that no later mount aborts it. */
void multipart_drop_record(struct object_upload *upload);

/* The target's metadata with a time, and with the changes of others. It has yet to be signed. */
int upload_wanted_meta(const struct object_upload *upload, struct fields *out);

/* What upload.c shares with publish.c, which has the three commits. */

struct store_req upload_request(const struct object_upload *upload, enum store_op op);

/* Log that @req has failed the upload, and note how. Return: its result. */
int upload_report_failure(struct object_upload *upload, const struct store_req *req);

/* For the request that fixes the object's metadata. */
int upload_add_meta(struct object_upload *upload, struct store_req *req);

/* With the first @len bytes of @buf as its data, unless that is NULL. */
int upload_send_data(struct object_upload *upload, struct store_req *req, struct buf *buf,
		     size_t len);

/* The store has the part's bytes, so its extent turns clean. */
void upload_mark_clean(struct object_upload *upload, struct dirty_part *part, struct range range);
