/*
 * meta.h: POSIX attributes in an object's metadata. docs/contributing/formats.md has the format.
 *
 * A change touches only the fields that it concerns, so fields that we do not understand are
 * preserved. A function that runs out of memory records that in the struct fields, where
 * fields_error() reports it. There is no locking and no I/O.
 */
#pragma once

#include <sys/stat.h>

#include "transport/store.h"

#define META_TYPE "content-type"
#define META_WRITE_ID STORE_WRITE_ID /* "1:", random hex digits, and perhaps the ancestry */
#define META_DIRECTORY_TYPE "application/x-directory"

enum attr {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_MTIME = 1 << 3,
	ATTR_CTIME = 1 << 4,
	ATTR_ATIME = 1 << 5,
	ATTR_DEVICE = 1 << 6,
};

struct attrs {
	unsigned known; /* a mask of enum attr */
	mode_t type;	/* the S_IFMT bits; they are written with the mode */
	mode_t mode;	/* the permissions alone */
	uid_t uid;
	gid_t gid;
	struct timespec mtime, ctime;
	size_t target_len; /* if the metadata holds a symbolic link's target; else 0 */
	struct timespec atime;
	uint32_t device; /* the number of a device node, as makedev(3) forms it */
};

static inline bool type_is_device(mode_t type)
{
	return S_ISCHR(type) || S_ISBLK(type);
}

/* A special file is an empty object. The kernel serves its reads and writes without asking us. */
static inline bool type_is_special(mode_t type)
{
	return S_ISFIFO(type) || S_ISSOCK(type) || type_is_device(type);
}

/*
 * Attributes that are missing or do not parse are not set in @out->known. @is_marker says that the
 * key ends in '/', and so marks a directory.
 */
void meta_read(const struct fields *meta, bool is_marker, struct attrs *out);
void meta_write(struct fields *meta, const struct attrs *attrs); /* only the known ones */

/*
 * Return: the length of the symbolic link's target, or 0 if the metadata has none. The target is
 * copied to @out if it fits in @size bytes, with its NUL.
 */
size_t meta_get_target(const struct fields *meta, char *out, size_t size);
/* Put a symbolic link's target in the metadata, unless it is too long for that. */
void meta_set_target(struct fields *meta, const char *target);

/*
 * Whether this field of the user metadata was written by a filesystem, ours or another, and not by
 * a user.
 */
bool meta_is_bookkeeping(const struct field *field);

/* Whether both have the same mode, owner and extended attributes. Times do not count. */
bool meta_same_attrs(const struct fields *a, const struct fields *b);

/*
 * Whether the user metadata would stay within the store's size limit if all POSIX attributes were
 * added to it.
 */
bool meta_leaves_room(const struct fields *meta);

/* The size of the user metadata, as it counts against STORE_USER_META_MAX. */
size_t meta_user_size(const struct fields *meta);

void meta_drop_set_id(struct fields *meta);

/*
 * The contents have changed: drop the mtime, the ctime, other tools' checksums, and the set-id
 * bits. A mode that claims a special file becomes that of a regular one.
 */
void meta_contents_changed(struct fields *meta);

/*
 * The file's first byte has been overwritten or truncated away. A compressed stream is recognised
 * by its start, so drop Content-Encoding. An append keeps that field. Return: whether there was one
 * to drop.
 */
bool meta_start_changed(struct fields *meta);

/* Set the modification time to @mtime, unless the metadata has one already. */
void meta_default_mtime(struct fields *meta, struct timespec mtime);

/*
 * Give the metadata a new, random write id, which distinguishes one commit from all others. If
 * another tool has filled the metadata, adding the id may exceed the store's size limit. Our
 * timestamps are then left out, and if that is not enough, so is the id.
 */
void meta_new_write_id(struct fields *meta);
/* The length of the id at the start of the field's @value, without the ancestry behind it. */
size_t meta_write_id_len(const char *value);
/* Mark a new write id as that of a draft: a timed commit of a file that is written from empty. */
void meta_mark_draft(struct fields *meta);
bool meta_is_draft(const struct fields *meta);
/* Whether both have a write id, and it is the same. */
bool meta_same_write(const struct fields *a, const struct fields *b);

/*
 * A change to metadata. @apply is called on a copy of the metadata, and returns 0 or a negative
 * errno.
 */
struct meta_edit {
	int (*apply)(struct fields *meta, const void *arg);
	const void *arg;
};

/*
 * Set @out to @meta with @edit applied, and with the present time as its ctime. The modification
 * time stays @mtime, unless the metadata or the edit gives another. Return: 0; -EALREADY if the
 * edit changes nothing; or the edit's error.
 */
int meta_apply(const struct fields *meta, struct meta_edit edit, struct timespec mtime,
	       struct fields *out);
