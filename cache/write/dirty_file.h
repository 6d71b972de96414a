/*
 * draft.h: a file's unsaved changes, and the one path by which they reach the store.
 *
 * The content is the first @base_len bytes of @base, then zeros, under the dirty ranges. Dirty
 * bytes are with their part: in its extent, in the spill file, or sent. A sent part may be dropped,
 * and the store cannot give it back before the commit. A call that needs one returns DRAFT_DROPPED
 * and changes nothing: commit, and repeat it on the new version.
 *
 * Threading: one thread at a time.
 * Blocking:  all but create may wait for memory, the disk or the store.
 */
#pragma once

#include "upload/multipart.h"

#define DRAFT_DROPPED (-ENODATA)
#define DRAFT_SPARE_PARTS (-ERANGE)

struct draft {
	struct cache *cache;
	struct version *base; /* NULL for a new file */
	uint64_t size, base_len;
	struct ranges dirty;
	struct part **parts; /* by index; any may be NULL */
	unsigned slots;
	struct upload upload;
	struct reader filler; /* reads the base for the gaps in parts */
	bool holding;	      /* full parts have been kept back, in the hope of a single PUT */
	bool detached;	      /* it will never be committed, so nothing is sent */
};

/* @target is borrowed. @base may be under another key than it. */
int draft_create(struct cache *cache, const struct target *target, struct version *base,
		 struct draft **out);
void draft_destroy(struct draft *draft); /* committed, detached, or never written to */

/* @range lies inside the file. */
int draft_read(struct draft *draft, struct reader *reader, struct range range, char *out);

/* Return: the bytes taken, which end with the part that @off is in; or an error. */
ssize_t draft_write(struct draft *draft, uint64_t off, const char *data, size_t len);
int draft_truncate(struct draft *draft, uint64_t size);

/*
 * On success *@out is a reference to what was stored. The draft is spent, unless the result is
 * DRAFT_SPARE_PARTS: the store wants the parts that a truncation has cut off, and the upload cannot
 * be begun again. Then it can be committed once it has been padded with zeros as far as those.
 */
int draft_commit(struct draft *draft, struct version **out);
int draft_pad(struct draft *draft);

/*
 * The target has a new key, before any upload began. @base has the same bytes as the old one, and
 * @next is a new version under that key, whose reference the draft takes.
 */
void draft_rebase(struct draft *draft, struct version *base, struct version *next);

/* Take in what the file still has from the first part of its base at @off, and move @off on. */
int draft_absorb(struct draft *draft, uint64_t *off);

/* Give up storing it. */
void draft_detach(struct draft *draft);

/*
 * kept/rescue.c: keep its changes on the disk, and log where. No part is being sent. If some are
 * only in the upload, that stays open. Return: the change, locked; or NULL, and that is logged.
 */
struct kept *draft_rescue(struct draft *draft, enum kept_cause cause, const char *why);

/*
 * kept/replay.c: give a new draft the contents of @kept, which has no lost bytes. Unless the draft
 * is detached, it sends parts meanwhile. One that is cannot take a change that has an upload.
 */
int draft_replay(struct draft *draft, const struct kept *kept);

/* Like draft_detach(), for one that stays in use: what has not been dropped yet never will be. */
void draft_orphan(struct draft *draft);
