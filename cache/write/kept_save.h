/* kept_save.h: saving a dirty file whose commit has failed, as a kept change on the local disk. */
#pragma once

#include "dirty_state.h"

/*
 * Write the changes to disk, and log where they are. No part may be in flight. If some parts exist
 * only in the multipart upload, the upload is left open. @why is the error's text, and may be NULL.
 * Return: the kept change, locked; or NULL, after logging the failure.
 */
struct kept *kept_save(struct dirty_file *dirty, enum kept_cause cause, const char *why);
