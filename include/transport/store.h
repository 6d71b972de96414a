/*
 * store.h: an object store, as the layers above see it. s3.h makes the real one.
 *
 * Keys are relative to the mount's prefix. A store retries by itself, and ends every request
 * by a deadline.
 *
 * Ownership: a request and all that it points to are the caller's, and stay put until done().
 * Threading: submit from any thread. done() runs exactly once, on a thread of the store or
 *            inside submit, so hold no lock that it takes. It must not sleep.
 */
#pragma once

#include <time.h>

#include "base/checksum.h"
#include "transport/fabric.h"

#define STORE_KEY_MAX 1024
#define STORE_ETAG_SIZE 128
#define STORE_TOKEN_MAX GIB /* the most that any server moves for one token */

/*
 * An object's metadata is the headers that describe it, in lower case: its content type, storage
 * class, encryption and the like, and the user metadata, whose names start with this.
 */
#define STORE_USER_META "x-amz-meta-"
#define STORE_USER_META_MAX 2048 /* of all its names and values together */

/* The user metadata that tells one commit from any other, unless there was no room for it. */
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

	/* Only the store itself makes these, for a request that has a predecessor. */
	STORE_GET_TAGS,
	STORE_PUT_TAGS,
	STORE_GET_ACL,
	STORE_PUT_ACL,
	STORE_GET_OWNERSHIP,
	STORE_OPS,
};

enum store_route {
	STORE_ROUTE_BEST,
	STORE_ROUTE_HTTP,
	STORE_ROUTE_PROBE, /* only by token, proved or not: never to write a user's key */
};

/* One version of an object. */
struct store_object {
	uint64_t size;
	time_t mtime;
	char etag[STORE_ETAG_SIZE]; /* opaque, without its quotes */
};

/* The store's receipt for one part. */
struct store_part {
	char etag[STORE_ETAG_SIZE];
	char checksum[CHECKSUM_TEXT_SIZE];
};

struct store_entry {
	char *name; /* the key, less the prefix that was listed; or a common prefix, ending in '/'
		     */
	struct store_object object; /* zero for a common prefix */
};

/* Entries are in byte order. A page may be short, even empty, and still have a next. */
struct store_page {
	struct store_entry *entries;
	size_t count;
	char *next; /* the cursor of the next page, or NULL after the last */
};

struct store_req {
	const char *key; /* LIST: the prefix */
	int64_t timeout; /* 0 for the store's own */
	void (*done)(struct store_req *req);
	enum store_op op;

	/* GET, PUT, UPLOAD_PART */
	enum store_route route;
	struct fabric_window data;
	uint64_t offset; /* GET: of the range, which must lie inside the object */
	uint64_t size;	 /* GET, PUT, COPY, UPLOAD_FINISH: of the whole object */

	/*
	 * UPLOAD_PART, if @data has a length but no address: its bytes are at @offset in this file,
	 * which is not open for O_DIRECT. They go by HTTP. -EIO if they cannot all be read.
	 */
	int fd;

	/*
	 * Only an upload whose UPLOAD_START and UPLOAD_FINISH both say so may have copied parts. It
	 * need not have any. Its parts are checksummed as ever, but the object as a whole is not.
	 */
	bool will_copy;

	bool in_haste; /* any request: it expires after a few attempts, as the caller will come
			  again */

	/*
	 * COPY makes an object of all of @source, and UPLOAD_COPY a part of its @data.len bytes at
	 * @offset. -ESTALE: it is not @source_etag. -EOPNOTSUPP, perhaps without a request: the
	 * store cannot, so send the bytes.
	 */
	const char *source, *source_etag;

	/* PUT, COPY, UPLOAD_START; may be NULL */
	const struct fields *meta;

	/*
	 * The same three, and UPLOAD_FINISH; NULL for a new file. The key of the object that this
	 * one carries on, and whose tags and ACL it gets. @meta must stem from that object's, and
	 * an UPLOAD_FINISH then needs it too.
	 */
	const char *predecessor;

	/*
	 * UPLOAD_FINISH gives the object the tags and ACL that @predecessor has at that time. If
	 * the object is made and they cannot be set, it succeeds, and logs what is left.
	 * These two save requests, and may be NULL or empty.
	 */
	const struct fields *begun_with; /* the @meta in the reply to the UPLOAD_START */
	const struct fields *seen_meta;	 /* if @just_looked: the @meta in the reply to that HEAD */

	/* UPLOAD_PART, UPLOAD_FINISH, UPLOAD_ABORT */
	const char *upload_id;
	const struct store_part *parts;
	unsigned part_count;
	unsigned part_index; /* from 0 */

	/* DELETE: that version alone, if set */
	const char *version;

	/* LIST */
	const char *cursor;	 /* a page's @next, for the same prefix */
	const char *start_after; /* a key; a cursor overrides it */
	unsigned max_keys;	 /* 0 for as many as the store gives */
	bool recursive;

	/*
	 * PUT, COPY, UPLOAD_FINISH. GET and DELETE take if_match only. They hold for every attempt:
	 * where the store would not enforce one, a HEAD just before it does, which leaves a gap of
	 * one round trip. If there is no object to match, a write may give -ENOENT or -ESTALE, or
	 * go ahead.
	 */
	bool if_absent;
	bool just_looked;      /* the caller has this moment made that HEAD */
	bool only_if_repeated; /* it binds only an attempt after one that may have taken effect */
	const char *if_match;

	/* Filled in by the store, and freed by store_req_fini(). */
	struct store_reply {
		/*
		 * 0, or a negative errno fit for a program, explained in @err. Notably:
		 * -ENOENT: no such key or upload. -ESTALE: a condition failed.
		 * -EAGAIN: a GET left its window exposed; ask again, with other memory.
		 */
		int result;
		struct err err;

		/* It failed in a way that may pass, and was repeated until its time ran out. */
		bool expired;

		/* A transfer may yet reach the window: do not reuse it before a fence. */
		bool exposed;

		/* An earlier attempt may have taken effect, and be why this one was refused. */
		bool repeated;

		/* The store has confirmed other bytes than an attempt sent, and may hold them. */
		bool botched;

		/* HEAD; with the time, a GET of a whole object; UPLOAD_START, for @begun_with */
		struct fields meta;

		struct store_object object; /* HEAD; whatever makes an object gives the ETag */
		struct store_part part;	    /* UPLOAD_PART, UPLOAD_COPY */
		char *upload_id;	    /* UPLOAD_START */
		struct store_page page;	    /* LIST */
		char *version; /* that was read or made, if the bucket keeps versions */
	} reply;

	struct store_batch *batch; /* private to store_call_all() */
};

struct store {
	/*
	 * Takes the checksum of data to be sent, so this may use the CPU, or the disk, a while.
	 * A write that has a condition or a predecessor may also wait for the store in here.
	 */
	void (*submit)(struct store *store, struct store_req *req);

	/* The largest transfer of this kind that would go by token just now, or 0. Never sleeps. */
	size_t (*token_limit)(struct store *store, enum store_op op);

	uint64_t copy_max; /* the largest object for COPY */
	size_t key_max;	   /* what the prefix leaves of STORE_KEY_MAX */
};

/*
 * From now on this thread works for a program's call that began at @start; or, with 0, for none.
 * While the store answers nothing, all the requests of one call share one time-out.
 */
void store_set_call_start(int64_t start);
int64_t store_call_start(void);

/* Submit and wait. Return: the reply's result. */
int store_call(struct store *store, struct store_req *req);

/* Submit all at once and wait for all. */
void store_call_all(struct store *store, struct store_req *reqs, size_t count);

/* Delete whatever @key holds, and log a failure. That it holds nothing is none. */
int store_delete(struct store *store, const char *key);

/*
 * The same, but on a condition, so that a DELETE that is repeated or arrives late spares the
 * object's successor. @etag is what the key is thought to hold, or empty. -EIO: a reply was lost,
 * and there is no telling whether what the key holds now came before that DELETE or after it.
 */
int store_unlink(struct store *store, const char *key, const char *etag);

const struct store_entry *store_page_find(const struct store_page *page, const char *name);

/* Replace the page in the LIST request @req with the next one, which must exist. */
int store_next_page(struct store *store, struct store_req *req);

/* Free the reply. The request can then be submitted again. */
void store_req_fini(struct store_req *req);

const char *store_op_name(enum store_op op);

/* Log a failed request in one line. Return: its result. */
int store_report(const struct store_req *req);
int store_report_unless_absent(const struct store_req *req); /* -ENOENT counts as 0 */
