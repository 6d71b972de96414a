/*
 * store.h: an object store, as the layers above see it. s3.h provides the S3 implementation.
 *
 * Keys are relative to the mount's prefix. A store retries failed requests by itself, but only
 * until each request's deadline.
 *
 * Ownership: a request and all that it points to are the caller's, and must stay valid until
 *            done().
 * Threading: submit from any thread. done() runs exactly once, on a thread of the store or inside
 *            submit, so hold no lock that it takes. It must not sleep.
 */
#pragma once

#include <time.h>

#include "base/checksum.h"
#include "transport/fabric.h"

#define STORE_KEY_MAX 1024
#define STORE_ETAG_SIZE 128
#define STORE_VERSION_SIZE 128 /* a file does without a version ID that is longer */
#define STORE_DELETE_MAX 1000  /* keys in one DELETE_MANY */
#define STORE_TOKEN_MAX GIB    /* the most bytes that any server moves for one RDMA token */

/*
 * An object's metadata is the headers that describe it, in lower case: its content type, storage
 * class, encryption and the like, and the user metadata, whose names start with this prefix.
 */
#define STORE_USER_META "x-amz-meta-"
#define STORE_USER_META_MAX 2048 /* bytes, of all user metadata names and values together */

/*
 * The user metadata field that holds the write ID, which is unique to each commit. The field is
 * left out if the metadata has no room for it.
 */
#define STORE_WRITE_ID STORE_USER_META "s3rdmafs-write"

enum store_op {
	STORE_GET,
	STORE_HEAD,
	STORE_LIST,
	STORE_PUT,
	STORE_DELETE,
	STORE_UPLOAD_START,
	STORE_UPLOAD_PART,
	STORE_UPLOAD_COPY,
	STORE_UPLOAD_FINISH,
	STORE_UPLOAD_ABORT,
	STORE_COPY,
	STORE_DELETE_MANY,
	STORE_RENAME,

	/*
	 * The S3 client sends these itself, to preserve the tags and ACL of an object that is
	 * rewritten or renamed. See @predecessor in struct store_req.
	 */
	STORE_GET_TAGS,
	STORE_PUT_TAGS,
	STORE_GET_ACL,
	STORE_PUT_ACL,
	STORE_GET_OWNERSHIP,
	STORE_OPS,
};

/* How a request's data travels. BEST uses an RDMA token where one works, and otherwise HTTP. */
enum store_route {
	STORE_ROUTE_BEST,
	STORE_ROUTE_HTTP,
	/*
	 * Only by token, even if tokens are not yet known to work. Never use this route to write a
	 * user's object.
	 */
	STORE_ROUTE_PROBE,
};

/* One version of an object. */
struct store_object {
	uint64_t size;
	time_t mtime;
	char etag[STORE_ETAG_SIZE]; /* opaque, without its quotes */
};

/* The store's reply for one part. CompleteMultipartUpload needs these values. */
struct store_part {
	char etag[STORE_ETAG_SIZE];
	char checksum[CHECKSUM_TEXT_SIZE];
};

struct store_entry {
	/* The key without the prefix that was listed; or a common prefix, which ends in '/'. */
	char *name;
	struct store_object object; /* zero for a common prefix */

	/*
	 * Only with @with_meta: the object's metadata, in the form that a HEAD gives. Any entry may
	 * come without it, and a common prefix always does. The content type and all of the user
	 * metadata are there. Every other field is missing: the other content headers, the storage
	 * class, the encryption, the count of tags and the like. So @meta serves to show a file,
	 * but a new version of the object must never be built on it. That takes a HEAD.
	 */
	bool has_meta;
	struct fields meta;
};

/* Entries are in byte order. A page may be short, or even empty, without being the last. */
struct store_page {
	struct store_entry *entries;
	size_t count;
	char *next; /* the cursor of the next page, or NULL after the last */
};

/* An object to be deleted along with others. */
struct store_victim {
	const char *key;
	const char *etag;   /* of the version to delete */
	uint64_t meta_hash; /* unless 0, store_unlink_many() checks its store_meta_hash() too */

	int result;   /* 0 if the object was deleted or absent; -ESTALE if it is another version */
	bool expired; /* the failure is transient, as in struct store_reply */
};

/* What a write does to the file's bytes. From WRITE_NO_BYTES on, each does more than the last. */
enum write_kind {
	WRITE_EXCLUSIVE, /* it claims a free name, as for O_EXCL or RENAME_NOREPLACE */
	WRITE_NO_BYTES,	 /* it makes an empty file, as touch does, or changes only attributes */
	WRITE_APPEND,	 /* it only adds bytes to the end, as with O_APPEND */
	WRITE_PATCH,	 /* it changes some bytes of the version before */
	WRITE_WHOLE, /* all its bytes are new, as when a file is written from empty or renamed */
	WRITE_KINDS
};

/* What a write means to do. That decides how it fares in a race: see cache/upload/race_rule.h. */
struct write_intent {
	enum write_kind kind;
	bool sets_attrs;      /* the program has set the mode, the owner or an extended attribute */
	uint64_t append_from; /* WRITE_APPEND: the offset of the first new byte */
};

struct store_req {
	const char *key; /* LIST: the prefix. DELETE_MANY: the first key, for messages */
	int64_t timeout; /* 0 for the store's default */
	void (*done)(struct store_req *req);
	enum store_op op;

	/* GET, PUT, UPLOAD_PART */
	enum store_route route;
	struct fabric_window data;
	uint64_t offset; /* GET: the start of the range, which must lie inside the object */
	uint64_t size;	 /* GET, PUT, COPY, RENAME, UPLOAD_FINISH: the whole object's size */

	/*
	 * PUT, UPLOAD_PART: if @data has a length but no address, the bytes are at @offset in this
	 * file, which must not be open with O_DIRECT. Such bytes go by HTTP. The result is -EIO if
	 * they cannot all be read from the file.
	 */
	int fd;

	/*
	 * UPLOAD_START, UPLOAD_FINISH: set this in both requests if any part may be made by
	 * UPLOAD_COPY. Each part that is sent still has a checksum, but the object as a whole then
	 * has none.
	 */
	bool will_copy;

	/* Any request: give up after a few attempts, because the caller will try again later. */
	bool few_retries;

	/*
	 * HEAD, LIST: the answer may come from the index of a mount with ttl=inf, however old it
	 * is. Never set this for a check that a change depends on.
	 */
	bool may_be_cached;

	/*
	 * HEAD: such an answer will do even if only a listing has shown the file, with some of its
	 * metadata or with none. For a directory's marker, listed metadata always does.
	 */
	bool listed_will_do;

	/*
	 * COPY makes an object from the whole object with the key @source. UPLOAD_COPY makes a part
	 * from @data.len bytes at @offset in that object. The result is -ESTALE if the source's
	 * ETag is not @source_etag. It is -EOPNOTSUPP, possibly without a request being sent, if
	 * the store cannot copy; the caller must then upload the bytes.
	 */
	const char *source, *source_etag;

	/*
	 * RENAME moves the object @source to @key in one atomic step. It keeps its ETag, its mtime
	 * and its metadata, except that it gets @content_type if that is set. If both keys end in
	 * '/', everything below @source moves with it, there must be nothing below @key, and
	 * @source_etag is NULL. The preconditions are those of COPY, and a lost reply is no
	 * failure.
	 *
	 * The result is -ENOENT if there is no source. It is -EOPNOTSUPP if the store lacks
	 * @renames, or cannot move this object; the caller must then copy and delete.
	 */
	const char *content_type;

	/* PUT, COPY, UPLOAD_START: the new object's metadata, or NULL. */
	const struct fields *meta;

	/*
	 * PUT, COPY, UPLOAD_START, UPLOAD_FINISH: the key of the object whose tags and ACL the new
	 * one inherits, or NULL for a new file. @meta must then derive from that object's metadata,
	 * and must be set for UPLOAD_FINISH too.
	 */
	const char *predecessor;

	/*
	 * UPLOAD_FINISH gives the object the tags and ACL that @predecessor has at that time. If
	 * the object is created but they cannot be set, the request still succeeds, and the
	 * difference is logged. The next two fields are hints that save extra requests, and may be
	 * NULL or empty.
	 */
	const struct fields *begun_with; /* the @meta in the reply to the UPLOAD_START */
	const struct fields *seen_meta;	 /* with @just_checked: the @meta from the caller's HEAD */

	/*
	 * PUT and COPY, only for a store with a @queue_max. @base_meta is the metadata of
	 * @predecessor that @meta was derived from. The store reads that again just before the
	 * write, and keeps what other clients have changed. @intent is for when a queued write
	 * finds its precondition false.
	 */
	const struct fields *base_meta;
	struct write_intent intent;

	/* UPLOAD_PART, UPLOAD_FINISH, UPLOAD_ABORT */
	const char *upload_id;
	const struct store_part *parts;
	unsigned part_count;
	unsigned part_index; /* from 0 */

	/*
	 * GET, DELETE: if set, the ID of the one version to read or to delete. Such a GET says
	 * nothing about what the key holds now.
	 */
	const char *version;

	/*
	 * DELETE_MANY: the objects, sorted by key. Use store_unlink_many() instead of sending this
	 * yourself: many stores ignore the ETags, and so the request is never retried.
	 *
	 * If the request succeeds, each victim has its own result. One that has failed, perhaps
	 * because XML cannot carry its key, may yet yield to a DELETE. If the request fails, any of
	 * the objects may be gone, except after -EOPNOTSUPP: the store has no such operation.
	 */
	struct store_victim *victims;
	size_t victim_count;

	/* LIST */
	const char *cursor;	 /* a page's @next, for the same prefix */
	const char *start_after; /* a key; a cursor overrides it */
	unsigned max_keys;	 /* 0 for as many as the store gives */
	bool recursive;
	bool with_meta; /* give each object's metadata too, if the store can list it */

	/*
	 * GET: read the whole of whichever version the key holds, by HTTP. Set both @size and
	 * @data.len to the room in the buffer; the store may change them. @reply.object has the
	 * real size. The result is -EFBIG if the object does not fit, or -EOPNOTSUPP if the store
	 * cannot read this key in that way just now.
	 */
	bool any_version;

	/*
	 * RENAME, UPLOAD_FINISH: a store with @renames may compare the new bytes with those that
	 * @key holds. If they are equal, a renamed object takes that ETag instead of keeping its
	 * own, and @reply.object has it. An upload that fails its precondition gives
	 * @reply.same_as.
	 */
	bool compares;

	/* PUT and COPY, for a store with a @queue_max: done() means that the bucket has the object.
	 */
	bool write_through;

	/*
	 * Preconditions for PUT, COPY and UPLOAD_FINISH. GET and DELETE take @if_match only. A
	 * precondition applies to every attempt. If the store would not enforce it, a HEAD checks
	 * it just before the attempt, which leaves a race of one round trip. If @if_match is set
	 * and there is no object, a write may give -ENOENT or -ESTALE, or may go ahead.
	 */
	bool if_absent;
	bool just_checked; /* the caller has just checked the condition with its own HEAD */
	/*
	 * Ignore the condition at first. Check it only before a retry, and only if an earlier
	 * attempt may have taken effect.
	 */
	bool only_if_repeated;
	const char *if_match;

	/* Filled in by the store, and freed by store_req_fini(). */
	struct store_reply {
		/*
		 * 0, or a negative errno that can be passed to a program. @err explains it.
		 * Notably:
		 * - -ENOENT: there is no such key or upload.
		 * - -ESTALE: a precondition has failed.
		 * - -EAGAIN: the server may still write to a GET's buffer; retry with another one.
		 */
		int result;
		struct err err;

		/* The failure is transient, but the request ran out of time for retries. */
		bool expired;

		/*
		 * The server may still access @data by RDMA. Do not reuse that memory until it has
		 * been fenced, which revokes the access that old tokens give.
		 */
		bool exposed;

		/*
		 * An earlier attempt may have taken effect. If the last attempt was refused, that
		 * may be the reason.
		 */
		bool repeated;

		/* Like @repeated, but an attempt that got a 500 or a 503 does not count. */
		bool unanswered;

		/*
		 * The store has acknowledged an upload, but with a checksum that differs from the
		 * one sent. So it may hold corrupt data.
		 */
		bool corrupted;

		/* See @may_be_cached and @listed_will_do. */
		bool cached;	     /* the store was not asked */
		bool meta_is_listed; /* @meta is as incomplete as that of a struct store_entry */
		bool lacks_meta;     /* @meta is not known */

		/*
		 * HEAD, and a GET of a whole object: the object's metadata. Such a GET sets
		 * @object.mtime too. UPLOAD_START: the value to pass as @begun_with.
		 */
		struct fields meta;

		/* See @compares: the ETag of a version that has the upload's bytes, or empty. */
		char same_as[STORE_ETAG_SIZE];

		struct store_object object; /* HEAD; a write gives only the ETag */
		struct store_part part;	    /* UPLOAD_PART, UPLOAD_COPY */
		char *upload_id;	    /* UPLOAD_START */
		struct store_page page;	    /* LIST */
		char *version; /* the version ID that was read or created, in a versioned bucket */
	} reply;

	struct store_batch *batch; /* private to store_call_all() */
};

struct store {
	/*
	 * Start a request. This computes the checksum of data to be sent, so it may spend a while
	 * on the CPU or the disk. For a write that has a precondition or a @predecessor, it may
	 * also block on requests to the store.
	 */
	void (*submit)(struct store *store, struct store_req *req);

	/* The size of the largest @op that would use an RDMA token just now, or 0. Never sleeps. */
	size_t (*token_limit)(struct store *store, enum store_op op);

	/*
	 * Find out whether the store itself enforces both preconditions on a PUT, and lets us
	 * delete what we write. Return: 0 if so; -EOPNOTSUPP if not; or the error of the trial. It
	 * may wait for the store. A store that wraps another leaves this and the next unset.
	 */
	int (*prove_conditions)(struct store *store, struct err *err);

	/*
	 * Whether the store itself is known to enforce the precondition of @req. This waits for no
	 * more than the one probe that submitting @req would.
	 */
	bool (*enforces_condition)(struct store *store, const struct store_req *req);

	uint64_t copy_max; /* the largest object for COPY */
	size_t key_max;	   /* the longest key: STORE_KEY_MAX less the prefix */

	/*
	 * The store has RENAME, and a COPY of an object onto itself is worth trying beyond
	 * @copy_max. Neither moves any bytes. A store that wraps another may leave this unset.
	 */
	bool renames;

	/*
	 * Unless this is 0, the store queues copies, deletes and PUTs of up to this size, and
	 * checks their conditions only when it sends them (cache/journal.h). A check beforehand is
	 * wasted.
	 */
	uint64_t queue_max;
};

/* Decides whether a store may change the user's objects just now. */
struct store_gate {
	/* Never sleeps. Return: 0; -EAGAIN if it may open again by itself; or -EIO. */
	int (*check)(struct store_gate *gate, struct err *err);
};

/*
 * Declare that this thread now serves a system call that began at @start, or none if @start is 0.
 * While the store is not answering, all the requests of one system call share one time-out.
 */
void store_set_call_start(int64_t start);
int64_t store_call_start(void);

/* Submit and wait. Return: the reply's result. */
int store_call(struct store *store, struct store_req *req);

/* Submit all at once and wait for all. */
void store_call_all(struct store *store, struct store_req *reqs, size_t count);

/* Delete whatever @key holds, and log a failure. An absent key counts as success. */
int store_delete(struct store *store, const char *key);

/*
 * Like store_delete(), but with If-Match, so that a DELETE that is repeated or arrives late cannot
 * remove a newer object. @etag is what the key is thought to hold, or empty if unknown. -EIO can
 * mean that the reply to a DELETE was lost and the key now holds another object. That object is
 * left alone, as it may have been written after the DELETE.
 */
int store_unlink(struct store *store, const char *key, const char *etag);

/* Free what @entry holds. This is for a caller that has taken the entries out of a page. */
void store_entry_fini(struct store_entry *entry);

/*
 * Delete any number of objects, given in any order, in few requests. Each is deleted only if it is
 * still the victim's version. An empty ETag stands for whatever the key holds at first, and never
 * gives -ESTALE. Each attempt directly follows a check, by a listing or a HEAD, so a store that
 * ignores conditions leaves a race of one round trip, and a lost reply endangers no newer object.
 *
 * Return: the first result other than 0 and -ESTALE, or else 0. Such failures are logged.
 */
int store_unlink_many(struct store *store, struct store_victim *victims, size_t count);

/* Return: a hash of the user metadata that does not depend on its order. It is never 0. */
uint64_t store_meta_hash(const struct fields *meta);

const struct store_entry *store_page_find(const struct store_page *page, const char *name);

/* Replace the page in the reply of the LIST request @req with the next page, which must exist. */
int store_next_page(struct store *store, struct store_req *req);

/* Free the reply. The request can then be submitted again. */
void store_req_fini(struct store_req *req);

const char *store_op_name(enum store_op op);

/* Log a failed request in one line. Return: its result. */
int store_report(const struct store_req *req);
int store_report_unless_absent(const struct store_req *req); /* -ENOENT counts as 0 */
