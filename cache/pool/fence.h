/*
 * fence.h: taking away the access that old RDMA tokens have to a block, so that its quarantined
 * extents can be reused. There are two ways:
 *
 * - If the fabric can give a block a new remote key (rkey), the data stays where it is. The fence
 *   first waits for the block's other transfers to end, because revoking the old rkey would make
 *   them fail.
 * - Otherwise the block gets new memory at once. Each extent is copied to the same offset in the
 *   new memory as soon as the extent is not pinned. Blocks are fenced one at a time, so the pool
 *   never has more than one extra block.
 */
#pragma once

/* The body of the fence thread. @arg is the pool. To end it, set @closing and signal @fence_due. */
void *fence_thread_main(void *arg);
