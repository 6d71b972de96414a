/*
 * kernel_flags.h: enabling kernel features that older versions of libfuse cannot ask for, by
 * editing requests on their way in, and replies on their way out.
 *
 * PARALLEL_DIROPS lets several lookups in one directory run at once.
 * HANDLE_KILLPRIV_V2 says that we clear the set-id bits ourselves. Without it, the kernel would ask
 * for an extended attribute before every write(2).
 * HAS_SYNCFS makes the kernel send syncfs(2) to us. Our FUSE operations see it as an fsyncdir whose
 * handle is SYNCFS_HANDLE.
 * PASSTHROUGH lets the reply to an open name a backing file (passthrough.h).
 * TMPFILE requests reach our FUSE operations as a create whose flags have O_TMPFILE.
 */
#pragma once

#include "ops.h"

#define SYNCFS_HANDLE UINT64_MAX

int kernel_flags_prepare(struct fuse_session *session); /* call once @session is mounted */

/* Call this from the init operation. */
void kernel_flags_request(struct fuse_conn_info *conn, bool passthrough);

/* Like fuse_reply_open(), but unless @backing_id is 0, the file is opened by passthrough. */
int kernel_flags_reply_open(fuse_req_t req, const struct fuse_file_info *fi, int backing_id);
