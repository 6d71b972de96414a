/* kept_replay.h: turning a kept change back into a dirty file, by repeating its writes. */
#pragma once

#include "dirty_state.h"

/*
 * Give the new dirty file @dirty the contents of @kept, which must have no KEPT_LOST ranges. Parts
 * are uploaded along the way, unless @dirty->detached forbids uploads. In that case @kept must not
 * have an open multipart upload.
 */
int kept_replay(struct dirty_file *dirty, const struct kept *kept);
