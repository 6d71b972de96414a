/*
 * dirty_state.h: struct dirty_file, which holds the unsaved changes of one file.
 *
 * The file's contents are the first @base_len bytes of @base and then zeros up to @size, with the
 * dirty @ranges laid on top. Each dirty byte is held by its part: in a buffer, in the spill file,
 * or, once the part has been uploaded, by the store.
 *
 * The local copy of an uploaded part may be evicted, and the store cannot return a part before the
 * commit. A function that needs such a part returns PART_DROPPED and changes nothing. Its caller
 * then commits early, and repeats the call on the new version.
 *
 * Threading: one thread at a time, here and in all of this folder. For the dirty file of a struct
 *            file, that is the holder of its I/O lock.
 * Blocking:  unless it says otherwise, a function in this folder may wait for memory, the disk or
 *            the store.
 */
#pragma once

#include "read/cached_read.h"
#include "upload/upload.h"

#define PART_DROPPED (-ENODATA)

struct dirty_file {
	struct cache *cache;
	struct version *base; /* the version that is being changed; NULL for a new file */
	struct version
		*successor; /* if set, a later one that begins with it, and is read instead */
	uint64_t size;
	uint64_t base_len; /* how much of the base has not been truncated away */
	struct ranges ranges;

	/* Some of the base has been written over. @ranges cannot tell, as it has filled gaps too.
	 */
	bool patched;

	/* If set, this borrowed file takes the place of @base: see copy_dirty_file(). */
	struct dirty_file *original;

	struct dirty_part **parts; /* an array of @part_slots, by index; any may be NULL */
	unsigned part_slots;

	struct object_upload upload;
	struct read_context base_reader; /* reads the base, to fill the gaps in parts */

	/* Full parts are being held back, in the hope that the commit can send them all. */
	bool holding_parts;

	/* No part may be uploaded, for example because the file has been deleted. */
	bool detached;
};
