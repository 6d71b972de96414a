/*
 * memstore.h: a fake store in memory, which follows S3's rules for parts, preconditions, copies and
 * listings.
 *
 * It completes each request inside submit(), on any thread. As in S3, an ETag depends on the bytes
 * and on the number of parts, but not on the metadata.
 */
#pragma once

#include "base/lock.h"
#include "transport/store.h"

enum {
	MEMSTORE_PARTS = 64
};

struct memstore_object {
	char *key;
	struct store_object object;
	struct strbuf data;
	struct fields meta;
	struct memstore_object *prev, *next;
};

struct memstore_upload {
	char id[16], *key;
	struct fields meta;
	bool will_copy;
	bool id_lost, abort_lost; /* a fault has kept the client from ending it */
	struct strbuf parts[MEMSTORE_PARTS];
	struct memstore_upload *prev, *next;
};

enum memstore_fault {
	MEMSTORE_NO_FAULT,
	MEMSTORE_LOSE_REQUEST, /* -EIO */
	MEMSTORE_LOSE_REPLY,   /* -EIO, although the request took effect */
	MEMSTORE_REPEAT,       /* it is carried out twice, and gets the second reply */
};

LOCK_CLASS(memstore_lock);

struct memstore {
	struct store store;

	/*
	 * The lock is held while a request is served, and guards all that follows. Tests also use
	 * the fields without it, when no request can be changing them, so they are not annotated.
	 */
	struct memstore_lock lock;
	struct memstore_object *objects; /* sorted by key */
	struct memstore_upload *uploads;

	/* For the test to set. */
	size_t part_min, page_size;
	bool lists_meta; /* it honours @with_meta */
	bool cannot_copy, cannot_delete_many;
	bool ignores_batch_etags;	    /* as MinIO does */
	size_t token_limits[STORE_OPS];	    /* reported, but not enforced */
	enum memstore_fault (*fault)(void); /* if set, is called for each request */
	void (*serving)(bool begins);	    /* if set, is called before and after each */

	unsigned by_op[STORE_OPS], parts_from_files;
	unsigned generation; /* how many objects have been made */
};

void memstore_init(struct memstore *mem);
void memstore_fini(struct memstore *mem);

/* Write or look at an object as another client would. No request may be changing the bucket. */
struct memstore_object *memstore_put(struct memstore *mem, const char *key, const void *data,
				     size_t len);
struct memstore_object *memstore_find(struct memstore *mem, const char *key); /* or NULL */
void memstore_empty(struct memstore *mem);

/*
 * Return: the number of open uploads, leaving out those that a fault kept the client from ending.
 */
unsigned memstore_open_uploads(struct memstore *mem);
