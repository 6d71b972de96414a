/* writeback.h: uploading the parts of a dirty file as they fill up, ahead of the commit. */
#pragma once

#include "dirty_state.h"

/* Whether enough of the base remains that the store may be asked to copy parts of it. */
bool writeback_may_copy(const struct dirty_file *dirty);

/*
 * Some stores accept RDMA for a PUT, but not for UploadPart. With those, one large PUT is faster
 * than a multipart upload. And only a PUT can be queued with commit=background. Return: the size of
 * the largest file to store that way, or 0.
 */
uint64_t writeback_large_put_max(const struct dirty_file *dirty);

/*
 * Bring @part into a buffer of at least @len bytes, to be uploaded from there. If no extent can be
 * that large, the part stays on disk, and is uploaded from the spill file.
 */
int part_load(struct dirty_file *dirty, struct dirty_part *part, size_t len);

/*
 * All of @part has just become dirty. Start uploading it, unless it is better held back, for
 * example so that a single PUT can store the whole file. If its upload fails, upload_error() says
 * so.
 */
void part_send_or_hold(struct dirty_file *dirty, struct dirty_part *part);

/*
 * Start uploading every open part from @from_index on that is completely dirty, other than @except.
 * Return: how many there were, or an error.
 */
int parts_send_full(struct dirty_file *dirty, unsigned from_index, const struct dirty_part *except);
