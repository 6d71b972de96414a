/*
 * multipart.h: a multipart upload: beginning it, sending its parts in parallel, and aborting it.
 *
 * Threading: see upload.h.
 * Blocking:  all but multipart_part_is_open() and multipart_is_busy() may wait for the store or
 *            the disk.
 */
#pragma once

#include "upload.h"

/*
 * Begin the multipart upload, unless it has begun already. Set @will_copy if the store may be asked
 * to copy some of its parts from another object. Return: the upload's error.
 */
int multipart_begin(struct object_upload *upload, bool will_copy);

/*
 * Start sending @part in the background. It must hold all of @range, unless there is a @source,
 * from which the store is to copy that range. If the store refuses to copy, the part becomes
 * PART_OPEN again. This waits if too many parts are in flight.
 */
int multipart_send_part(struct object_upload *upload, struct dirty_part *part, struct range range,
			const struct version *source);

bool multipart_part_is_open(struct object_upload *upload, const struct dirty_part *part);
bool multipart_is_busy(struct object_upload *upload); /* whether any part is in flight */

/* Wait until @part is not in flight. */
void multipart_wait_part(struct object_upload *upload, struct dirty_part *part);

/* Wait for one part to end. Return: false, at once, if none is in flight. */
bool multipart_wait_any(struct object_upload *upload);

/* Wait until no part is in flight. Return: the upload's error. */
int multipart_drain(struct object_upload *upload);

/*
 * Wait for the parts in flight, and have the store discard the upload's parts, unless a kept change
 * needs them. A new multipart upload can begin afterwards.
 */
void multipart_abort(struct object_upload *upload);

/* Move the multipart upload of @from, which has no part in flight, to @to, which has none. */
void multipart_hand_over(struct object_upload *to, struct object_upload *from);

/* Remove the upload's record from the cache_dir, so that no later mount aborts it. */
void multipart_drop_record(struct object_upload *upload);
