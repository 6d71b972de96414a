/*
 * meta.h: POSIX attributes in an object's metadata. docs/contributing/formats.md has the format.
 *
 * A change touches only the fields that it is about, so all that we do not understand is kept.
 * Running out of memory shows in fields_error(). No locking and no I/O.
 */
#pragma once

#include <sys/stat.h>

#include "transport/store.h"

#define META_TYPE "content-type"
#define META_WRITE_ID STORE_WRITE_ID /* the format, "1:", and random hex */
#define META_DIRECTORY_TYPE "application/x-directory"

enum attr {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_MTIME = 1 << 3,
	ATTR_CTIME = 1 << 4,
};

struct attrs {
	unsigned known; /* a mask of enum attr */
	mode_t type;	/* S_IFREG, S_IFDIR or S_IFLNK; it is written with the mode */
	mode_t mode;	/* the permissions alone */
	uid_t uid;
	gid_t gid;
	struct timespec mtime, ctime;
	size_t target_len; /* of a symbolic link whose target is in the metadata; else 0 */
};

/* What does not parse is not known. @is_marker: the key ends in '/'. */
void meta_read(const struct fields *meta, bool is_marker, struct attrs *out);
void meta_write(struct fields *meta, const struct attrs *attrs); /* those that are known */

/* Return: the length of the target, which is in @out if @room has space for it and a NUL; or 0. */
size_t meta_get_target(const struct fields *meta, char *out, size_t room);
void meta_set_target(struct fields *meta, const char *target); /* unless it is long */

/* Whether this field of the user metadata is ours or another filesystem's, and not a user's. */
bool meta_is_bookkeeping(const struct field *field);

/* Whether the user metadata is within the store's limit, with room for any attributes. */
bool meta_leaves_room(const struct fields *meta);

void meta_drop_set_id(struct fields *meta);

/* The contents have changed: drop the times, other tools' checksums, and the set-id bits. */
void meta_note_write(struct fields *meta);

/*
 * The first byte has been overwritten or cut off. It is there that a compressed stream says what it
 * is, so drop Content-Encoding, which an append keeps. Return: whether there was one.
 */
bool meta_start_changed(struct fields *meta);

/* Write @mtime, unless there is one already. */
void meta_pin_time(struct fields *meta, struct timespec mtime);

/*
 * Make it ready to be stored, with a new random write id. An object that another tool has filled
 * to the limit goes without our times, and if need be without the id.
 */
void meta_sign(struct fields *meta);
bool meta_same_write(const struct fields *a, const struct fields *b);

/* Of the user metadata, in any order. It is never 0. */
uint64_t meta_hash(const struct fields *meta);

/* A change, which is made to a copy of the metadata. Return: 0 or a negative errno. */
struct meta_edit {
	int (*apply)(struct fields *meta, const void *arg);
	const void *arg;
};

/*
 * Set @out to @meta with @edit made, and the ctime now. The object's time stays @mtime unless the
 * edit gives another. Return: 0, -EALREADY if the edit changes nothing, or its error.
 */
int meta_apply(const struct fields *meta, struct meta_edit edit, struct timespec mtime,
	       struct fields *out);
