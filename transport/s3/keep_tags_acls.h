/*
 * keep_tags_acls.h: carries an object's tags and ACL over when the object is rewritten or renamed.
 *
 * S3 gives a new object only the tags and grants that its request names. So they are read from the
 * old object, the predecessor, just before the request that creates the new one, the successor.
 * That is skipped where there can be none.
 *
 * A multipart upload can name them only at its start. So they are read again before it is
 * completed, and if they have changed meanwhile, they are set on the successor afterwards.
 *
 * Threading: any thread that may sleep.
 */
#pragma once

#include "client.h"

/*
 * Run @req, which has a predecessor. This waits for the store, and calls done() before it returns.
 */
void s3_submit_keeping_tags_acls(struct s3 *s3, struct store_req *req);
