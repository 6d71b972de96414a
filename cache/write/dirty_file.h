/*
 * draft.h: a file's unsaved changes, and the one path by which they reach the store.
 *
 * The content is the first @base_len bytes of @base, then zeros, under the dirty ranges. Dirty
 * bytes are with their part: in its extent, in the spill file, or sent. A sent part may be dropped,
 * and the store cannot give it back before the commit. A call that needs one returns PART_DROPPED
 * and changes nothing: commit, and repeat it on the new version.
 *
 * Threading: one thread at a time.
 * Blocking:  all but create may wait for memory, the disk or the store.
 */
#pragma once

#include "memory/budget.h"
#include "read/cached_read.h"
#include "upload/conditional_commit.h"
#include "upload/multipart.h"
#include "upload/sent_parts.h"

#define PART_DROPPED (-ENODATA)
#define COMMIT_NEEDS_PADDING (-ERANGE)

struct dirty_file {
	struct cache *cache;
	struct version *base; /* NULL for a new file */
	uint64_t size, base_len;
	struct ranges ranges;
	struct dirty_part **parts; /* by index; any may be NULL */
	unsigned part_slots;
	struct object_upload upload;
	struct read_context base_reader; /* reads the base for the gaps in parts */
	bool holding_parts; /* full parts have been kept back, in the hope of a single PUT */
	bool detached;	    /* it will never be committed, so nothing is sent */
};

/* @target is borrowed. @base may be under another key than it. */
int dirty_file_create(struct cache *cache, const struct commit_target *target, struct version *base,
		      struct dirty_file **out);
void dirty_file_destroy(struct dirty_file *dirty); /* committed, detached, or never written to */

/* @range lies inside the file. */
int dirty_file_read(struct dirty_file *dirty, struct read_context *reader, struct range range,
		    char *out);

/* Return: the bytes taken, which end with the part that @off is in; or an error. */
ssize_t dirty_file_write(struct dirty_file *dirty, uint64_t off, const char *data, size_t len);
int dirty_file_truncate(struct dirty_file *dirty, uint64_t size);

/*
 * On success *@out is a reference to what was stored. The draft is spent, unless the result is
 * COMMIT_NEEDS_PADDING: the store wants the parts that a truncation has cut off, and the upload
 * cannot be begun again. Then it can be committed once it has been padded with zeros as far as
 * those.
 */
int dirty_file_commit(struct dirty_file *dirty, struct version **out);
int dirty_file_pad(struct dirty_file *dirty);

/*
 * The target has a new key, before any upload began. @base has the same bytes as the old one, and
 * @next is a new version under that key, whose reference the draft takes.
 */
void dirty_file_rebase(struct dirty_file *dirty, struct version *base, struct version *new_version);

/* Take in what the file still has from the first part of its base at @off, and move @off on. */
int dirty_file_copy_up(struct dirty_file *dirty, uint64_t *off);

/* Give up storing it. */
void dirty_file_detach(struct dirty_file *dirty);

/*
 * kept/rescue.c: keep its changes on the disk, and log where. No part is being sent. If some are
 * only in the upload, that stays open. Return: the change, locked; or NULL, and that is logged.
 */
struct kept *kept_save(struct dirty_file *dirty, enum kept_cause cause, const char *why);

/*
 * kept/replay.c: give a new draft the contents of @kept, which has no lost bytes. Unless the draft
 * is detached, it sends parts meanwhile. One that is cannot take a change that has an upload.
 */
int kept_replay(struct dirty_file *dirty, const struct kept *kept);

/* Like dirty_file_detach(), for one that stays in use: what has not been dropped yet never will be.
 */
void dirty_file_orphan(struct dirty_file *dirty);
