/*
 * retry.h: runs a store request through its attempts until it succeeds, fails for good or runs out
 * of time.
 *
 * Each attempt takes these steps. Those in brackets are skipped where they do not apply.
 *
 * 1. [A HEAD checks the write's condition: preconditions.h.]
 * 2. A server is picked, and the request is built, signed and sent: build.h.
 * 3. [Credentials that were refused are renewed: auth_errors.h.]
 * 4. [The reply to an RDMA token is checked: rdma_token_reply.h.]
 * 5. The reply is read: reply.h.
 * 6. The call ends, or is repeated, at once or after a pause: backoff.h.
 *
 * Threading: start a call from any thread. Its steps run one at a time, on the thread that finished
 *            the step before. That is mostly an I/O thread, which must not sleep.
 */
#pragma once

#include "call.h"

/*
 * Start @req. Its done() is called exactly once, possibly before this returns. The checksum of data
 * to be sent is computed here, on the caller's thread.
 */
void s3_start(struct s3 *s3, struct store_req *req, struct s3_call_options options);
