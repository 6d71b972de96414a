/*
 * memstore.h: a store of one object, in memory, that holds S3's rules for parts and conditions
 * and can fail the Nth request. It answers inside submit, on any thread.
 */
#pragma once

#include <pthread.h>

#include "transport/store.h"

enum {
	MEMSTORE_PARTS = 64
};

struct memstore {
	struct store store;
	pthread_mutex_t lock;

	struct strbuf data;
	unsigned generation; /* the ETag; 0 while there is no object */
	bool uploading, will_copy, cannot_copy;
	struct strbuf parts[MEMSTORE_PARTS];

	size_t token_limits[STORE_OPS]; /* only reported */
	unsigned requests, by_op[STORE_OPS], parts_from_files;
	unsigned fail_at; /* that request, counting from 1, gets -EIO */
};

void memstore_init(struct memstore *mem);
void memstore_fini(struct memstore *mem);

/* Replace the object, as another client would. */
void memstore_put(struct memstore *mem, const void *data, size_t len);
struct store_object memstore_object(const struct memstore *mem);
