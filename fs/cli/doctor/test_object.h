/*
 * test_object.h: an object with known contents, for testing transfers to and from the store.
 *
 * Either we write the object under a temporary ("scratch") key, or it already exists and we only
 * read it. It is transferred piece by piece through one buffer, so a large object needs no more
 * memory than a small one.
 *
 * Threading: one thread.
 * Blocking:  the functions wait for the store.
 */
#pragma once

#include "transport/s3.h"
#include "transport/scratch_key.h"

#define TEST_OBJECT_PARTS_MAX 3

struct test_object {
	struct scratch scratch;
	struct store_object object;
	uint64_t written, read; /* bytes, by RDMA or HTTP */

	/* Private. */
	struct fabric *fabric;
	struct fabric_block *block; /* the buffer; NULL if replacing it has failed */
	size_t piece;
	char *expected; /* the bytes that the current piece should have */
	char *key;	/* the existing object's key, or NULL if we write our own object */
	uint64_t seed;	/* the random seed of our own object's bytes */
};

/*
 * @piece is the size of the buffer. With fabric_http(), no request uses a token. Call
 * test_object_fini() whatever the result.
 */
int test_object_init(struct test_object *test, struct store *store, struct fabric *fabric,
		     size_t piece, int64_t timeout, struct err *err);

/* Also deletes everything that was written to the store. */
void test_object_fini(struct test_object *test);

/*
 * Write the object with new random bytes. @commit gives the size, the route and the operation:
 * either STORE_PUT, for at most one piece, or STORE_UPLOAD_FINISH, for a multipart upload with one
 * part for each piece. Return: the store's result.
 */
int test_object_write(struct test_object *test, struct store_req commit, struct err *err);

/*
 * Use an existing object instead of writing one: the largest readable object near the start of the
 * listing. Return: -ENODATA if there is none.
 */
int test_object_use_existing(struct test_object *test, struct err *err);

/*
 * Read up to @len bytes from the start of the object, and compare them with what we wrote. For an
 * existing object, compare them with a second read by HTTP.
 */
int test_object_verify(struct test_object *test, uint64_t len, enum store_route route,
		       struct err *err);

/*
 * Revoke the server's access to the buffer, as a mount's pool would: give the buffer a new rkey if
 * the fabric can do that, or else replace the buffer.
 */
int test_object_fence(struct test_object *test, struct err *err);
