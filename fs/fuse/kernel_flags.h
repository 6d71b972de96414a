/*
 * kernel_flags.h: asking the kernel for what libfuse offers only in later versions.
 *
 * PARALLEL_DIROPS lets lookups in one directory overlap. HANDLE_KILLPRIV_V2 says that we drop the
 * set-id bits ourselves, without which every write(2) would first ask for an extended attribute.
 * HAS_SYNCFS has syncfs(2) reach us. It then comes as an fsyncdir with SYNCFS_HANDLE.
 */
#pragma once

#include "ops.h"

#define SYNCFS_HANDLE UINT64_MAX

int kernel_flags_prepare(struct fuse_session *session); /* once it is mounted */
void kernel_flags_request(struct fuse_conn_info *conn); /* from the init operation */
