/*
 * memstore.h: a bucket in memory, that holds S3's rules for parts, conditions, copies and listings.
 *
 * It answers inside submit, on any thread. As in S3, an ETag follows from the bytes and from how
 * they arrived, and not from the metadata.
 */
#pragma once

#include <pthread.h>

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
	bool id_lost, abort_lost; /* by a mishap, so the client could not end it */
	struct strbuf parts[MEMSTORE_PARTS];
	struct memstore_upload *prev, *next;
};

enum memstore_mishap {
	MEMSTORE_NO_MISHAP,
	MEMSTORE_LOSE_REQUEST, /* -EIO */
	MEMSTORE_LOSE_REPLY,   /* -EIO, though it took effect */
	MEMSTORE_REPEAT,       /* it took effect, and the reply is that of a retry */
};

struct memstore {
	struct store store;
	pthread_mutex_t lock;

	struct memstore_object *objects; /* by key */
	struct memstore_upload *uploads;

	/* For the test to set. */
	size_t part_min, page_size;
	bool cannot_copy;
	size_t token_limits[STORE_OPS];	      /* only reported */
	enum memstore_mishap (*mishap)(void); /* asked for each request, if set */
	void (*serving)(bool begins);	      /* brackets the store's own work, if set */

	unsigned by_op[STORE_OPS], parts_from_files;
	unsigned generation; /* how many objects have been made */
};

void memstore_init(struct memstore *mem);
void memstore_fini(struct memstore *mem);

/* As another client would. Nobody else may be changing the bucket. */
struct memstore_object *memstore_put(struct memstore *mem, const char *key, const void *data,
				     size_t len);
struct memstore_object *memstore_find(struct memstore *mem, const char *key); /* or NULL */
void memstore_empty(struct memstore *mem);

/* Those that the client should have ended. */
unsigned memstore_open_uploads(struct memstore *mem);
