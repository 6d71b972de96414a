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

#define S3_CLIENT_TOKEN_BYTES 16

/* How the If-Match or If-None-Match header of a request is sent. */
enum s3_precondition_form {
	S3_FORM_USUAL,
	S3_FORM_UNQUOTED, /* the ETag without its quotes, as some stores demand */
	S3_FORM_OMITTED,
};

/* What keeps a conditional write from going ahead when its condition is false. */
enum s3_enforcement {
	/*
	 * No enforcement is planned. The request is not a conditional write, or is part of a probe,
	 * or has @only_if_repeated set.
	 */
	S3_ENFORCE_NONE,
	/* The store is known to enforce the condition. */
	S3_ENFORCE_BY_STORE,
	/* The store ignores or refuses the condition, so a HEAD checks it before each attempt. */
	S3_ENFORCE_BY_HEAD,
	/*
	 * The store's support is unknown, as no probe has succeeded. A HEAD checks the condition,
	 * and the form of header that the store accepts is found by trial and error.
	 */
	S3_ENFORCE_UNPROVED,
};

struct s3_precondition {
	enum s3_precondition_form form;
	enum s3_enforcement enforcement;
	bool just_checked; /* the caller's own HEAD is recent enough for the first attempt */
};

/*
 * Why a call is made. The role decides how the call is counted and queued, and whether it can
 * inherit the time-out of an earlier request (see outage.h).
 */
enum s3_call_role {
	/* An independent request, like every request from the layers above. */
	S3_ROLE_PRIMARY,
	/*
	 * A step of a write, such as the HEAD that checks its condition, or a request for tags or
	 * an ACL. Such a call queues with the writes, even if it only reads.
	 */
	S3_ROLE_WRITE_STEP,
	/* The HEAD that checks what a PUT with an RDMA token has stored. */
	S3_ROLE_TOKEN_CONFIRMATION,
	/* Part of a probe of the store's conditional writes. The call may be meant to fail. */
	S3_ROLE_PRECONDITION_PROBE,
};

/*
 * Options for a call, in addition to its store request. A zeroed struct suits a read or an
 * unconditional write. A conditional write must take @precondition from s3_plan_precondition(), or
 * nothing stops it from overwriting on a store that ignores conditions.
 */
struct s3_call_options {
	enum s3_call_role role;
	/* The call gets few attempts, and its bytes and errors are not counted. */
	bool in_health_check;
	struct s3_server *server; /* if set, the only server to use; the caller has a reference */
	int64_t not_before;	  /* the earliest time for the first attempt */
	struct s3_precondition precondition;
	const struct fields *tags_and_grants; /* for the object that it creates, or NULL */
};

enum s3_retry_limit {
	S3_UNTIL_DEADLINE,
	S3_FEW_ATTEMPTS, /* the caller cannot wait, or more attempts would fail in the same way */
};

/* Flags for the features that a call has stopped using. Each applies to all its later attempts. */
enum s3_fallback {
	S3_FALLBACK_NO_TOKEN = 1 << 0,	/* its data goes by HTTP */
	S3_FALLBACK_NO_GRANTS = 1 << 1, /* the store has refused its ACL */
	/* Percent-encode the copy source only once; see ops/copy.c. */
	S3_FALLBACK_PLAIN_SOURCE = 1 << 2,
	S3_FALLBACK_PLAIN_LISTING = 1 << 3, /* list without metadata */
	S3_FALLBACK_META_REFUSED = 1 << 4,  /* and that is because the store has refused it */
};

/* How far an attempt has got with its RDMA token. */
enum s3_token_state {
	S3_TOKEN_NONE,
	S3_TOKEN_SENT,		 /* the request carries a token */
	S3_TOKEN_USED,		 /* the reply shows that the data has moved by token */
	S3_TOKEN_USED_FOR_RANGE, /* the reply also shows that the server kept to the GET's range */
};

/* Flags for what a failed attempt has shown besides its errno. One reply can show several. */
enum s3_fault {
	S3_FAULT_CHECKSUM = 1 << 0,	   /* the downloaded data does not match its checksum */
	S3_FAULT_NOT_IMPLEMENTED = 1 << 1, /* the store lacks something that the request uses */
	/* A denial, which may be put to a second server: see denial_recheck.h. */
	S3_FAULT_DENIED = 1 << 2,
};

/* The state of the current attempt. It is all zero between attempts. */
struct s3_attempt {
	/* These are set before it is sent. */
	struct s3_server *server;	   /* a reference */
	struct aws_keys *keys;		   /* a reference, or NULL for an anonymous request */
	struct s3_corrections corrections; /* the region and clock offset to sign with */
	struct strbuf url;
	struct fields headers;
	struct strbuf xml; /* the body, if that is XML */
	enum s3_token_state token;

	/* These are set from the attempt's reply, which also updates @token. */
	enum aws_blame blame; /* which part of the credentials the store has rejected */
	unsigned faults;      /* flags of enum s3_fault */
};

/* A call's time limits. timeouts.c sets them, and outage.h explains why they may be backdated. */
struct s3_call_time {
	int64_t started, timeout, deadline;
	int64_t counted_from; /* when its time-out began to run, which may be before @started */
	int64_t allowance;    /* how much time spent moving data may still be added to @deadline */
	/* False if this call repeats a request that has already used up the whole time-out. */
	bool has_own_time;
};

struct s3_call {
	/* These are fixed when the call starts. */
	struct s3 *s3;
	struct store_req *req;
	enum s3_call_role role;
	bool in_health_check;
	const struct fields *tags_and_grants; /* for the object that it creates, or NULL */
	char checksum[CHECKSUM_TEXT_SIZE];    /* of the data to send, or empty */
	char client_token[HEX_SIZE(S3_CLIENT_TOKEN_BYTES)]; /* of a rename */

	/* These carry over from one attempt to the next. */
	struct s3_call_time time;
	enum s3_retry_limit retry_limit;
	unsigned attempts;
	unsigned correction_count; /* how often it has corrected the region or the clock */
	unsigned fallbacks;	   /* flags of enum s3_fallback */
	struct s3_precondition precondition;
	struct s3_server_choice choice;
	/* A reference to a server whose denial is being rechecked on another server. */
	struct s3_server *suspect;
	long suspect_status;	      /* the HTTP status of that refusal */
	char md5[CHECKSUM_TEXT_SIZE]; /* of the data to send; empty until an attempt needs it */

	struct s3_attempt attempt;

	/* What the call can be waiting for. Every attempt reuses these. */
	struct http_call http; /* the attempt's request and reply */
	/* The HEAD that checks a write's condition, or what a PUT by RDMA has stored. */
	struct store_req head;
	struct aws_waiter waiter; /* new credentials */
	struct work digest;	  /* the MD5 of a large upload */
	struct work verify;	  /* the checksum of a large download */
};

/* Whether to retry after an attempt. Either way, the store reply has its result and message. */
enum s3_verdict {
	S3_FINAL,
	S3_RETRY
};

/* Free what the current attempt holds, and make the next attempt prefer another server. */
void s3_release_attempt(struct s3_call *call);

static inline bool s3_has_token(const struct s3_call *call)
{
	return call->attempt.token != S3_TOKEN_NONE;
}

static inline bool s3_moved_by_token(const struct s3_call *call)
{
	return call->attempt.token == S3_TOKEN_USED ||
	       call->attempt.token == S3_TOKEN_USED_FOR_RANGE;
}

/* Whether the call is a step of another call. */
static inline bool s3_is_nested(const struct s3_call *call)
{
	return call->role == S3_ROLE_WRITE_STEP || call->role == S3_ROLE_TOKEN_CONFIRMATION;
}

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

/* Whether the data of a part is in a local file instead of in memory. */
static inline bool s3_sends_file(const struct store_req *req)
{
	return (req->op == STORE_PUT || req->op == STORE_UPLOAD_PART) && req->data.len &&
	       !req->data.addr;
}

/*
 * Whether a GET is sent without a Range header. A GET with a custom token header always has a
 * Range, since servers that need such a header are not known to accept tokens without one.
 */
static inline bool s3_gets_whole(const struct s3_call *call)
{
	return call->req->op == STORE_GET && call->req->data.len == call->req->size &&
	       !(s3_has_token(call) && call->s3->dialect.custom_header);
}

/* The region that the current attempt is signed for. */
static inline const char *s3_region(const struct s3_call *call)
{
	return *call->attempt.corrections.region ? call->attempt.corrections.region
						 : call->s3->config.region;
}
