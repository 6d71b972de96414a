/*
 * root.h: the directory that is served (--root). Its subdirectories are the buckets, except for the
 * private area, a hidden directory that holds temporary files and multipart uploads.
 */
#pragma once

#include "backend/storage.h"
#include "base/lock.h"

#define PRIVATE_AREA ".s3rdma" /* no bucket's name starts with a dot */
#define FORMAT_VERSION "v1"

LOCK_CLASS(dir_names_lock);

struct served_root {
	struct storage storage;

	/* Descriptors of directories. */
	int fd;
	int private_area; /* holds a flock(2) that keeps other gateways out */
	int temps, uploads;

	bool on_tmpfs;

	/*
	 * Serializes all changes to directory entries and objects' records. It is held from the
	 * check of a precondition until the change that depends on that check, and while
	 * directories are created or removed. A new directory is synced before the lock is
	 * released. Readers do not take the lock, and no object's data is written, synced or freed
	 * while it is held.
	 */
	struct dir_names_lock names_lock;
};

static inline struct served_root *root_of(struct storage *storage)
{
	return container_of(storage, struct served_root, storage);
}

/* Create the private area if it is missing, lock it, check its version and open its directories. */
int root_open_private_area(struct served_root *root, struct err *err);

/*
 * Sync @dir after a change that other requests can already see. Any failure, even ENOSPC, is
 * reported as 500 InternalError, because a more specific error would wrongly tell the client that
 * nothing has changed.
 */
int root_sync_change(int dir, struct s3_error *error);

/* Return: a descriptor of the bucket's directory, or a negative errno with @error set. */
int bucket_open(struct served_root *root, const char *bucket, struct s3_error *error);

/* Set @error to NoSuchBucket. Return: its negative errno. */
int no_such_bucket(const char *bucket, struct s3_error *error);
