/* dirty_file.h: reading, writing and truncating a file that has unsaved changes. */
#pragma once

#include "dirty_state.h"

/* Return: 0, or -EFBIG, with a line in the log, if a file of @size has too many parts to store. */
int dirty_file_check_size(const struct cache *cache, const char *key, uint64_t size);

/* @target is borrowed. @base may be NULL, or have another key than @target. This never waits. */
int dirty_file_create(struct cache *cache, const struct commit_target *target, struct version *base,
		      struct dirty_file **out);

/* @dirty must have been committed or detached, or else never have been written to. */
void dirty_file_destroy(struct dirty_file *dirty);

/* @range must lie inside the file. */
int dirty_file_read(struct dirty_file *dirty, struct read_context *reader, struct range range,
		    char *out);

/* Write as much as fits in the part that contains @off. Return: the bytes written, or an error. */
ssize_t dirty_file_write(struct dirty_file *dirty, uint64_t off, const char *data, size_t len);

/* Write the bytes @range of @from to @off in @to. This uploads no part. */
int dirty_file_transfer(struct dirty_file *to, uint64_t off, struct dirty_file *from,
			struct range range);

int dirty_file_truncate(struct dirty_file *dirty, uint64_t size);

/* Add @range to the dirty ranges. The bytes must already be in the part that contains @range. */
int dirty_file_mark(struct dirty_file *dirty, struct range range);

/*
 * Record that the multipart upload already has the part that covers @range. -EBADMSG: @range is not
 * one part of the file.
 */
int dirty_file_add_receipt(struct dirty_file *dirty, struct range range,
			   const struct store_part *receipt);

/*
 * Make all of @range dirty, by filling the gaps between its dirty ranges with the base's bytes, or
 * with zeros beyond the base. @range must lie in @part.
 */
int part_fill_gaps(struct dirty_file *dirty, struct dirty_part *part, struct range range);

/*
 * Copy the base's bytes from *@off to the end of that part into the dirty file, so that reading
 * them no longer needs the store. *@off is moved to where the copy ends.
 */
int dirty_file_copy_up(struct dirty_file *dirty, uint64_t *off);

/*
 * The file has been renamed before its multipart upload began. @base is the copy of the old base
 * under the new key. @new_version is an empty version with that key. This takes ownership of the
 * caller's reference to @new_version.
 */
void dirty_file_rebase(struct dirty_file *dirty, struct version *base, struct version *new_version);

/*
 * Replace the base, if any, by @base, which has the same key and every byte that is taken from it.
 * Parts that the store has copied from the old one, or has failed to, are copied again by the next
 * commit.
 */
void dirty_file_swap_base(struct dirty_file *dirty, struct version *base);

/* Give up storing the dirty file, and abort its multipart upload. */
void dirty_file_detach(struct dirty_file *dirty);

/*
 * Detach the dirty file of a deleted file that is still open. If it has readers, uploaded parts
 * that are still in memory are moved to disk, so that they cannot be evicted any more.
 */
void dirty_file_orphan(struct dirty_file *dirty);
