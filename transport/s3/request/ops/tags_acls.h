/*
 * tags_acls.h: the requests that read and set an object's tags and ACL.
 *
 * S3 returns tags and grants as XML, but takes them as headers when an object is created. So the
 * readers put them in the store reply's metadata in the form of those headers. keep_tags_acls.h
 * decides when these requests are made.
 */
#pragma once

#include "s3/request/call.h"

#define S3_TAGS_HEADER "x-amz-tagging"
#define S3_TAG_COUNT_HEADER "x-amz-tagging-count"
#define S3_GRANT_HEADERS "x-amz-grant-"

/*
 * The builders and readers for table.c. The builders take the tags or grants from the request's
 * metadata; an ACL without grants is "private". A reader returns -EOPNOTSUPP if the store, or this
 * bucket, has no tags or no ACLs.
 */
void s3_build_put_tags(struct s3_call *call, struct fields *query);
void s3_build_put_acl(struct s3_call *call, struct fields *query);
int s3_read_tags(struct s3_call *call);
int s3_read_acl(struct s3_call *call);
int s3_read_ownership(struct s3_call *call);

/*
 * Return: what the final @error, with the S3 error @code, means for a request that reads tags, an
 * ACL or the ownership controls. -EPERM means that our credentials are not allowed to make that
 * request.
 */
int s3_tag_acl_error(const struct s3_call *call, const char *code, int error);

/* Learn from the reply to a HEAD or GET whether the store says how many tags an object has. */
void s3_learn_tag_counting(struct s3 *s3, const struct fields *headers);

/*
 * Return: the tags in @headers, as "key=value&key=value"; or "" if there are none or @headers is
 * NULL.
 */
const char *s3_tags_in(const struct fields *headers);

bool s3_is_grant(const struct field *header);

/*
 * Whether the object that @req creates gets its tags without an x-amz-tagging header in @req. The
 * store copies the tags for a CopyObject, and a multipart upload was given them at its start.
 */
static inline bool s3_inherits_tags(const struct store_req *req)
{
	return req->op == STORE_COPY || req->op == STORE_UPLOAD_FINISH;
}

/* Add the tags and grants in the call's options to the headers of the current attempt. */
void s3_write_tags_and_grants(struct s3_call *call);

/* Record in the reply's metadata which tags and grants an UPLOAD_START was sent with. */
void s3_note_sent_tags_and_grants(struct s3_call *call);

/*
 * Call this after a final reply. Return: whether to repeat the call without its grants, because the
 * grants may be why the store refused it.
 */
bool s3_retry_without_grants(struct s3_call *call);
