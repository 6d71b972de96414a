/*
 * call.h: the state of one store request inside the S3 client.
 *
 * A call is one store request, from its submission to its done(). An attempt is one HTTP request
 * that is sent for it. retry.h drives the attempts.
 *
 * Threading: one thread at a time works on a call, so it has no lock.
 */
#pragma once

#include "s3/client.h"

/* How the If-Match or If-None-Match header of a request is sent. */
enum s3_precondition_form {
	S3_FORM_USUAL,
	S3_FORM_UNQUOTED, /* the ETag without its quotes, as some stores demand */
	S3_FORM_OMITTED,
};

/* What keeps a conditional write from going ahead when its condition is false. */
enum s3_enforcement {
	/*
	 * Nothing is arranged. The request is not a conditional write, or is a probe of one, or has
	 * a condition that is only_if_repeated.
	 */
	S3_ENFORCE_NONE,
	/* The store is known to enforce the condition. */
	S3_ENFORCE_BY_STORE,
	/* The store ignores or refuses the condition, so a HEAD checks it before each attempt. */
	S3_ENFORCE_BY_HEAD,
	/*
	 * No probe has succeeded. A HEAD checks the condition, and the right form is found by
	 * trying.
	 */
	S3_ENFORCE_UNPROVED,
};

struct s3_precondition {
	enum s3_precondition_form form;
	enum s3_enforcement enforcement;
	bool just_checked; /* the caller's own HEAD is recent enough for the first attempt */
};

/* How a request differs that the client makes for itself. */
struct s3_call_options {
	bool nested;	/* it is a step of another request */
	bool for_write; /* it reads on behalf of a write, and goes in that lane */
	bool trial;	/* its condition goes in @form, and nothing else guards it */
	struct s3_precondition precondition;
	int64_t not_before;
	const struct fields *access; /* the tags and grants of the object that it makes */
	struct s3_server *server;    /* the only one that it may go to, which the caller holds */
	bool in_health_check;	     /* its bytes are no file's, and its failure nobody's loss */
};

/* One store request, through all its attempts. */
struct s3_call {
	struct s3 *s3;
	struct store_req *req;
	int64_t started, timeout, deadline;
	int64_t counted_from; /* when its time-out began: see outage.h */
	int64_t allowance;    /* how much time spent moving data may yet be added to the deadline */
	unsigned attempts, correction_count;
	bool has_own_time; /* and not just what was left by a request that it repeats */
	bool hurried;	   /* more than a few attempts would be of no use */
	char checksum[CHECKSUM_TEXT_SIZE]; /* of the data to send, or empty */
	char md5[CHECKSUM_TEXT_SIZE];	   /* the same, once an attempt has wanted it */
	bool may_use_token;
	bool trial, in_health_check;
	bool is_nested; /* it is a step of another request */
	struct s3_server_choice choice;
	struct s3_server *suspect; /* held: it has refused, and another is being asked */
	long suspect_status;
	bool usual_source; /* the store did not know its source when that was encoded twice */

	bool without_grants;	     /* the store has refused those in @access */
	const struct fields *access; /* tags and grants, or NULL */

	struct aws_waiter waiter;

	struct s3_precondition precondition;

	/* The present attempt. */
	struct s3_server *server;
	struct s3_corrections corrections;
	struct aws_keys *keys; /* NULL if it is anonymous */
	enum aws_blame blame;
	bool with_token;     /* it carries a token */
	bool moved_by_token; /* and the server says that it used it */
	bool moved_range;    /* and that it kept to the range */
	bool bad_checksum, not_implemented;
	bool shut_out; /* the server may be refusing everything, and not only this */
	struct strbuf url, xml;
	struct fields headers;
	struct http_call http;
	struct work digest, verify;
	struct store_req head; /* that goes before the attempt, or confirms it */
};

/* Whether to retry after an attempt. Either way, the store reply has its result and message. */
enum s3_verdict {
	S3_FINAL,
	S3_RETRY
};

/* Free what the current attempt holds, and have the next one prefer another server. */
void s3_release_attempt(struct s3_call *call);

static inline bool s3_sends_data(const struct store_req *req)
{
	return req->op == STORE_PUT || req->op == STORE_UPLOAD_PART;
}

static inline bool s3_copies(const struct store_req *req)
{
	return req->op == STORE_COPY || req->op == STORE_UPLOAD_COPY;
}

static inline bool s3_reads_tags_or_acl(const struct store_req *req)
{
	return req->op == STORE_GET_TAGS || req->op == STORE_GET_ACL ||
	       req->op == STORE_GET_OWNERSHIP;
}

static inline bool s3_sends_file(const struct store_req *req)
{
	return req->op == STORE_UPLOAD_PART && req->data.len && !req->data.addr;
}

/* Of a server with a header of its own, we know only that it takes tokens with a range. */
static inline bool s3_gets_whole(const struct s3_call *call)
{
	return call->req->op == STORE_GET && call->req->data.len == call->req->size &&
	       !(call->with_token && call->s3->dialect.custom_header);
}

static inline const char *s3_region(const struct s3_call *call)
{
	return *call->corrections.region ? call->corrections.region : call->s3->config.region;
}
