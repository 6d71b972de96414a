/*
 * dirty_snapshot.h: a copy of the start of a dirty file, which another thread can commit while the
 * original goes on growing.
 *
 * The snapshot has its own copy of every byte that has yet to be uploaded. If the original has
 * begun a multipart upload, the snapshot borrows that, together with the parts that have been sent.
 * The original must then send no parts until it has the upload back.
 */
#pragma once

#include "dirty_state.h"

/*
 * Whether a snapshot is worth its cost. It is not if the file is mostly holes, or if a truncation
 * has cut off parts of its upload, which only a commit of the original can deal with.
 */
bool dirty_snapshot_is_possible(const struct dirty_file *dirty);

/*
 * Copy the first @size bytes of @dirty, which must have no part in flight and none sent beyond
 * @size. @target is borrowed. This waits for the disk at most.
 */
int dirty_snapshot_take(struct dirty_file *dirty, uint64_t size, const struct commit_target *target,
			struct dirty_file **out);

/* Destroy @snapshot. If it still has the upload that it has borrowed, @dirty gets that back. */
void dirty_snapshot_destroy(struct dirty_file *snapshot, struct dirty_file *dirty);
