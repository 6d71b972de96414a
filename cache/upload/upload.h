/*
 * upload.h: the state of making one new version of an object, and what all its requests share.
 * multipart.h sends the parts, and conditional_commit.h makes the final request.
 *
 * Threading: one thread at a time, the owner, makes all calls. Parts are sent by the cache's upload
 *            threads. From multipart_send_part() until it is no longer PART_SENDING, a part belongs
 *            to those threads. multipart_wait_part() waits for that to end.
 * Blocking:  of the functions here, only upload_send_data() and upload_check_source() wait for
 *            the store.
 */
#pragma once

#include "disk/spill.h"
#include "disk/upload_record.h"
#include "memory/object_version.h"
#include "meta/ancestry.h"
#include "part_window.h"

/* Where a commit goes, with which metadata, and what it may overwrite. */
struct commit_target {
	char *key;
	struct fields meta;
	struct timespec mtime; /* stored as the mtime if @meta has none */

	/* The ETag that @key must still have. If it is empty, @key must not exist. */
	char replaces[STORE_ETAG_SIZE];
	bool just_checked; /* a HEAD has just shown that, so a copy or a PUT needs no other */

	/*
	 * A rename sets this to overwrite whatever @key holds. @replaces is then empty, but does
	 * not mean that the key must be absent.
	 */
	bool replaces_any;

	/*
	 * With @replaces_any: the ETag that @key is thought to have, "" for no object, or NULL if
	 * unknown. If the request is repeated after a lost reply, this becomes its precondition, so
	 * that it cannot overwrite what another client has written meanwhile.
	 */
	const char *expected;

	struct write_intent intent; /* for a store that queues the commit */
	bool is_draft;		    /* see meta_mark_draft() */

	/* Where the file remembers its last commit for ancestry_next(), or NULL. */
	struct ancestor *last_commit;
};

enum part_state {
	/* It can be written. Its dirty bytes are in the spill file if @on_disk, or else in @buf. */
	PART_OPEN,

	/* It is complete and is being uploaded, or the store is copying it from another object. */
	PART_SENDING,

	/*
	 * The store has it, and has given a @receipt. Its buffer is now a clean extent of the new
	 * version, which may be evicted. The spill file may have a copy.
	 */
	PART_SENT,
};

/* One part of a file that is being written. part_grid.h says which bytes it covers. */
struct dirty_part {
	unsigned index;
	enum part_state state; /* guarded by the upload's lock while it is PART_SENDING */
	struct buf *buf;       /* the part's bytes from its start, as unsaved data; may be NULL */
	struct buf *sent_buf;  /* pins a sent part's clean extent while the part is reopened */
	bool on_disk;
	struct store_part receipt;

	/* These are set when the part is sent. */
	struct object_upload *upload;
	struct range range;
	const struct version *source; /* the object that the store copies it from, or NULL */
	int64_t call_start;	      /* when the committing system call began, or 0 */
	bool disk_is_copy;	      /* its disk copy counts in the cache's @sent_bytes_on_disk */
	bool may_be_padded;	      /* it is the short last part, and later parts were cut off */
	struct work work;
};

LOCK_CLASS(upload_lock);

struct object_upload {
	struct cache *cache;
	const struct commit_target *target; /* borrowed; the owner may change it between calls */
	const char *predecessor;     /* the key whose tags and ACL the object inherits, or NULL */
	struct version *new_version; /* the version that is being made */

	/*
	 * A reference to the version of another file that parts have been copied from, or NULL. See
	 * write/copied_parts.h.
	 */
	struct version *copy_source;

	/* The metadata that was sent to the store. A multipart upload fixes it at its start. */
	struct fields meta;

	/*
	 * The target's metadata has changed since @meta was prepared. The upload's owner sets this,
	 * and upload_add_meta() clears it.
	 */
	bool meta_outdated;

	/*
	 * During the commit of a version that begins with all of its base: its ancestry and size,
	 * to be recorded in @meta. That is too late if the multipart upload began before the
	 * commit.
	 * @lacks_ancestry then says so, and @ancestry is the base's.
	 */
	struct ancestry *ancestry;
	uint64_t ancestry_size;
	bool lacks_ancestry;

	/* This is the retry of a deferred commit, so it reuses the write id in the target. */
	bool keeps_write_id;

	/* The requests that begin and end the upload give up after a few attempts. */
	bool few_retries;

	/*
	 * The store has refused to copy the whole object. An earlier attempt at that copy may have
	 * succeeded all the same, so the upload that takes its place keeps the same write id.
	 */
	bool copy_refused;

	/* The multipart upload, if one has begun. */
	char *id;
	struct upload_record record;
	bool kept_open;		  /* a kept change refers to its parts, so it must not be aborted */
	unsigned index_end;	  /* one more than the highest index of any part that was sent */
	bool will_copy;		  /* it was begun in the mode that allows copied parts */
	struct fields begun_with; /* the tags and ACL that it was begun with; empty if resumed */

	/*
	 * Another client can change an object's metadata without changing its ETag. So if the
	 * owner has put the base version's metadata in @base_meta, the commit first reads the
	 * current metadata into @seen_meta, and merges the differences into its own.
	 */
	struct fields base_meta, seen_meta;

	/*
	 * The upload's owner sets this if the file's contents have changed. The merge then ignores
	 * other clients' changes to times and checksums, since those describe the old contents.
	 */
	bool new_bytes;

	/* The upload threads use these without the lock. */
	atomic_bool keep_sent;	       /* the file has readers, who may need sent parts again */
	atomic_bool committing;	       /* the commit has begun: sent parts need no disk copy */
	atomic_bool cannot_copy;       /* the store has refused to copy a part */
	_Atomic uint64_t latest_start; /* the offset of the part whose bytes were sent off last */
	_Atomic(struct spill *) spill; /* set once, by upload_ensure_spill() */

	/* Guarded by the upload's lock. */
	struct upload_lock lock;
	pthread_cond_t part_done;
	unsigned sending GUARDED_BY(upload_lock); /* the number of parts in flight */
	int error GUARDED_BY(upload_lock);	  /* the first error; it is never cleared */
	struct part_window window GUARDED_BY(upload_lock);

	/*
	 * How the upload failed. An upload thread sets these under the lock. The owner uses them
	 * without the lock, once no part is in flight.
	 */
	struct upload_failure {
		char *message; /* may be NULL */
		bool refused;  /* the store refused the request, so a retry would not help */
		bool gone;     /* the store no longer has the multipart upload */
		bool doubted;  /* an object that has our write id may have the wrong bytes */

		/* If another client has written the key first: the name of our request, or NULL. */
		const char *lost_request;
		bool may_have_won; /* some attempt at the last request may have taken effect */
		bool reply_lost;   /* such an attempt was not answered with a 500 or a 503 */

		/* The ETag of a winner that the store has found equal to the upload, or empty. */
		char same_as[STORE_ETAG_SIZE];
	} failure;
};

int upload_init(struct object_upload *upload, struct cache *cache,
		const struct commit_target *target);

/* A multipart upload that has begun must have been committed or aborted first. */
void upload_fini(struct object_upload *upload);

/* Return: the first error in beginning the multipart upload or in sending a part, or 0. */
int upload_error(struct object_upload *upload);

/* Return: a request of the kind @op, with the key and the upload id filled in. */
struct store_req upload_request(const struct object_upload *upload, enum store_op op);

/* Make the request @req and wait for it. Its body is the first @len bytes of @buf, if any. */
int upload_send_data(struct object_upload *upload, struct store_req *req, struct buf *buf,
		     size_t len);

/*
 * Some stores copy a part even if its source has been replaced. If the source still has the same
 * ETag after the last copy, then all the parts came from that one version. Check that by a HEAD,
 * on which the caller calls store_req_fini(). Return: its result, which is -ESTALE if they did not.
 */
int upload_check_source(struct object_upload *upload, const struct version *source,
			struct store_req *head);

/* Whether the store has copied @part, or is copying it, from another file. */
static inline bool part_is_copied(const struct dirty_part *part)
{
	return part->state != PART_OPEN && part->source &&
	       part->source == part->upload->copy_source;
}

/* Log the failed request @req, and record it in @upload->failure. Return: its result. */
int upload_report_failure(struct object_upload *upload, const struct store_req *req);

/*
 * Set @out to the metadata that the object should get: the target's, with a modification time, and
 * merged with other clients' changes. It does not have a new write id yet.
 */
int upload_wanted_meta(const struct object_upload *upload, struct fields *out);

/* Prepare @upload->meta and attach it to @req, which is a PUT, a copy or the start of an upload. */
int upload_add_meta(struct object_upload *upload, struct store_req *req);
