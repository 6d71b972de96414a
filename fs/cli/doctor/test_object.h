/*
 * test_object.h: an object whose bytes we know, to move to and from the store.
 *
 * It is either ours, under a scratch key, or one that is there already and is only read.
 * It moves piece by piece through one block, so its size costs no memory.
 *
 * Threading: one thread. Everything waits for the store.
 */
#pragma once

#include "transport/s3.h"
#include "transport/scratch.h"

#define TEST_OBJECT_PARTS_MAX 3

struct test_object {
	struct scratch scratch;
	struct store_object object;
	uint64_t written, read; /* by any transport */

	/* Private. */
	struct fabric *fabric;
	struct fabric_block *block; /* NULL after a fence has failed */
	size_t piece;
	char *expected; /* one piece */
	char *key;	/* of the object that is not ours */
	uint64_t seed;	/* of the bytes of the one that is */
};

/* With fabric_http(), no request has a token. Call test_object_fini() whatever the result. */
int test_object_init(struct test_object *test, struct store *store, struct fabric *fabric,
		     size_t piece, int64_t timeout, struct err *err);
void test_object_fini(struct test_object *test); /* removes all that was written */

/*
 * Store fresh bytes. @commit has the size and the route. It is a PUT of one piece
 * at most, or an UPLOAD_FINISH, for which each piece is a part. Return: the store's result.
 */
int test_object_write(struct test_object *test, struct store_req commit, struct err *err);

/* Take a large and readable object from the start of the listing. -ENODATA if there is none. */
int test_object_use_existing(struct test_object *test, struct err *err);

/* Read up to @len bytes from the start, and compare them with what we wrote, or what HTTP gives. */
int test_object_verify(struct test_object *test, uint64_t len, enum store_route route,
		       struct err *err);

/* As the pool would: give the block a new key where the fabric can, and else replace it. */
int test_object_fence(struct test_object *test, struct err *err);
