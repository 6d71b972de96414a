/*
 * access.h: carrying an object's tags and ACL over to the object that succeeds it.
 *
 * S3 gives each new object only the tags and grants that its request names. So they are read from
 * the predecessor just before that request, unless there can be none. A multipart upload can name
 * them only at its start. So they are read again before its end, and any change is then made to
 * the new object too.
 *
 * Threading: any thread.
 */
#pragma once

#include <stdatomic.h>

#include "transport/store.h"

#define S3_TAGS_HEADER "x-amz-tagging"
#define S3_TAG_COUNT_HEADER "x-amz-tagging-count"
#define S3_GRANT_HEADERS "x-amz-grant-"

struct s3;
struct s3_call;

/* What the store has shown so far. */
struct s3_tag_acl_support {
	struct s3_optional_api {
		_Atomic int64_t ask_after; /* FOREVER if the store lacks it */
		atomic_bool allowed;	   /* the keys have been able to read it for some object */
	} tags, acls;
	atomic_bool counts_tags;	   /* so an object whose HEAD has no count has no tags */
	atomic_bool keeps_tags[STORE_OPS]; /* such a request has given an object its tags */
	atomic_bool asked_ownership, warned_of_grants;
};

/* Instead of s3_start(), for a request with a predecessor. It waits for the store. */
void s3_submit_keeping_tags_acls(struct s3 *s3, struct store_req *req);

/* Note what the reply to a HEAD or a GET shows. */
void s3_learn_tag_counting(struct s3 *s3, const struct fields *headers);

/* Add the tags and grants to the headers of an attempt. */
void s3_write_tags_and_grants(struct s3_call *call);

/* The headers of a PUT_ACL: the grants in the request's metadata, or else "private". */
void s3_write_acl(struct s3_call *call);

/* Put the tags and grants that an UPLOAD_START was sent with in its reply's metadata. */
void s3_note_sent_tags_and_grants(struct s3_call *call);

/* After a final answer. Return: whether to ask again, without the grants. */
bool s3_retry_without_grants(struct s3_call *call);

/*
 * access_reply.c: readers, as in reply.c. Tags and grants are put in the reply's metadata, as the
 * headers that would set them. -EOPNOTSUPP: the store, or this bucket, has no such thing.
 */
int s3_read_tags(struct s3_call *call);
int s3_read_acl(struct s3_call *call);
int s3_read_ownership(struct s3_call *call);

/* What the final @error means for one of those requests. -EPERM: the keys may not make it. */
int s3_tag_acl_error(const struct s3_call *call, const char *code, int error);

/* The body of a PUT_TAGS, from the value of S3_TAGS_HEADER. */
void s3_tags_to_xml(const char *header, struct strbuf *xml);
