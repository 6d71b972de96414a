/*
 * keep_tags_acls.h: carries an object's tags and ACL over when the object is rewritten or renamed.
 *
 * S3 gives a new object only the tags and ACL grants that are listed in the request that creates
 * it. So just before that request, they are read from the old object. Here the old object is called
 * the predecessor, and the new one the successor. The read is skipped if the old object is known to
 * have no tags or no ACL.
 *
 * A multipart upload takes tags and grants only in CreateMultipartUpload. So the predecessor's are
 * read again just before CompleteMultipartUpload. If they have changed meanwhile, they are set on
 * the successor afterwards.
 *
 * Threading: any thread that may sleep.
 */
#pragma once

#include "client.h"

/*
 * Run @req, whose @predecessor field is set. This waits for the store, and calls done() before it
 * returns.
 */
void s3_submit_keeping_tags_acls(struct s3 *s3, struct store_req *req);
