/*
 * object.h: the object that stands for a lease, and the requests on it.
 * docs/contributing/formats.md has its format.
 *
 * On a versioned bucket each write adds a version, which names the one that it replaces. That one
 * is deleted before the next write, so there are never more than two, and whoever holds the lease
 * last can delete both.
 *
 * Threading: one thread at a time for each lease.
 * Blocking:  requests wait for the store. They explain a failure in @err, and log nothing.
 */
#pragma once

#include <stdatomic.h>

#include "transport/hidden_keys.h"
#include "transport/lease.h"

#define LEASE_OWNER_BYTES 16
#define LEASE_KEY_SIZE (sizeof(LEASE_PREFIX) + 2 * CHECKSUM_MAX)

/* A mount, as its leases name it. */
struct lease_owner {
	struct store *store;
	int64_t term;
	char id[HEX_SIZE(LEASE_OWNER_BYTES)];
	_Atomic uint64_t writes; /* makes each body, and so each ETag, differ from all others */
};

/* One version of a lease's object. It is all zeros if there is no object. */
struct lease_object {
	char etag[STORE_ETAG_SIZE];
	char *version, *replaces; /* version IDs; NULL unless the bucket keeps versions */
	bool ours;
	int64_t term; /* its writer's */
	time_t mtime; /* by the store's clock; 0 if we have just written it */
};

/* Where, and for how long at most, to send the requests. */
struct lease_call {
	struct lease_owner *owner;
	const char *key;
	int64_t timeout; /* of each request; 0 for the store's default */
	struct err *err;
};

void lease_owner_init(struct lease_owner *owner, struct store *store, int64_t term);

/* Make the key of the lease on the file @name. Return: 0 or -ENOMEM. */
int lease_key_make(enum lease_kind kind, const char *name, char out[LEASE_KEY_SIZE]);

/* Replace *@object by what the store has. Return: 0; -ENOENT, with *@object cleared; or an error.
 */
int lease_object_read(const struct lease_call *call, struct lease_object *object);

/*
 * Write a version of our own in place of *@object, and replace *@object by it. -ESTALE: the store
 * has something else. Some stores also accept the write if they have nothing at all.
 */
int lease_object_write(const struct lease_call *call, struct lease_object *object);

/* Delete *@object, which must be the current version. It is cleared whatever the result. */
int lease_object_delete(const struct lease_call *call, struct lease_object *object);

void lease_object_clear(struct lease_object *object);
