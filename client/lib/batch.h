/* batch.h: what the preload needs of batches, beyond s3rdmafs.h. */
#pragma once

#include "direct/protocol.h"
#include "s3rdmafs.h"

/*
 * Like s3rdmafs_batch_add(), for a caller that cannot keep @fd open. The read gives the contents
 * that @file describes, whatever becomes of the descriptor. It never falls back to pread(), and its
 * result is -ECANCELED where it would have to.
 */
int batch_add_speculative(struct s3rdmafs_batch *batch, int fd, void *data, size_t len,
			  uint64_t offset, uint64_t tag, const struct direct_file_info *file);
