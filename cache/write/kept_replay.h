/* kept_replay.h: turning a kept change back into a dirty file, by repeating its writes. */
#pragma once

#include "dirty_state.h"

/*
 * Give the new dirty file @dirty the contents of @kept, none of whose bytes may be lost.
 * Parts are uploaded along the way, unless @dirty is detached. If it is detached, @kept must not
 * have an open multipart upload.
 */
int kept_replay(struct dirty_file *dirty, const struct kept *kept);
