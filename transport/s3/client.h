/* client.h: what the parts of the S3 client share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "aws/credential_refresh.h"
#include "base/workq.h"
#include "http/http.h"
#include "keep_tags_acls.h"
#include "s3/endpoints/pool.h"
#include "s3/request/outage.h"
#include "s3/request/preconditions.h"
#include "s3/request/region_clock.h"
#include "s3/request/stats.h"

#define S3_EMPTY_PAGES_MAX 1000 /* in a row, of one listing */
#define S3_CODE_SIZE 64

/* Whether the store checks the CRC of an upload, going by whether it repeats it. */
enum s3_crc_support {
	S3_CRC_UNKNOWN,
	S3_CRC_CHECKED,
	S3_CRC_IGNORED,
};

struct s3 {
	struct store store;
	struct s3_config config;
	struct http_engine *http;
	struct aws_provider *provider;
	struct workq *probe_cleanup; /* removes what a trial could not */
	struct workq *verifiers;     /* keeps long checksums off the I/O threads */
	struct s3_rdma_dialect dialect;
	struct s3_endpoint_pool pool;
	struct s3_precondition_table preconditions;
	struct s3_region_clock region_clock;
	struct s3_stats stats;
	struct outage outage;
	struct s3_tag_acl_support access;

	atomic_bool cannot_copy; /* the store has shown that it lacks UploadPartCopy */
	_Atomic enum s3_crc_support crc_support;
	atomic_bool versioned; /* a reply has named a version */

	bool connected;		       /* the first requests are over, and have shown these: */
	struct s3_endpoint *first;     /* that has answered */
	atomic_bool gives_request_ids; /* the store does */

	/* For the probes of servers that join later. */
	unsigned proved_count;
	bool read_only;
};

/* How a request differs that the client makes for itself. */
struct s3_call_options {
	bool nested;	/* it is a step of another request */
	bool for_write; /* it reads on behalf of a write, and goes in that lane */
	bool trial;	/* its condition goes in @form, and nothing else guards it */
	enum s3_precondition_form form;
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

	/* Its condition. */
	enum s3_precondition_form form;
	bool guarded;			/* it is a write that has one, */
	enum condition_support support; /* which the store treats so */
	bool looked;			/* the caller's HEAD will do for the first attempt */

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

/* What an attempt comes to. The reply's result and message are set either way. */
enum s3_verdict {
	S3_FINAL,
	S3_RETRY
};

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

/* Of every upload. It stays the same once the fabric is chosen. */
static inline enum checksum_kind s3_checksum(const struct s3 *s3)
{
	return s3->dialect.checksum;
}

/* The dialect that has no tokens. */
static inline struct s3_rdma_dialect s3_http_dialect(const struct s3 *s3, const char *why)
{
	struct s3_rdma_dialect dialect = { .fabric = fabric_http(),
					   .checksum = s3->config.checksum };

	err_format(&dialect.why_none, "%s", why);
	return dialect;
}

/* Of each request in the trial of a condition, for which a program is waiting. */
static inline int64_t s3_probe_timeout(const struct s3 *s3)
{
	return MIN(s3->config.timeout / 3, 5 * SEC);
}

/*
 * How long an attempt may be silent. There must be time for another, and a dead server must be
 * noticed soon, so it is 20 s for any time-out from one minute to three.
 */
static inline int64_t s3_stall_time(const struct s3_call *call)
{
	return MIN(call->timeout / 3, MAX(20 * SEC, call->timeout / 9));
}

/* What a request gets whose time was used up before it began. A store that is back needs no more.
 */
static inline int64_t s3_grace_time(const struct s3 *s3)
{
	return MIN(s3->config.timeout / 2, 2 * SEC);
}

static inline const char *s3_region(const struct s3_call *call)
{
	return *call->corrections.region ? call->corrections.region : call->s3->config.region;
}

/* client.c: a client with its keys, which has sent nothing to the store. */
int s3_create(const struct s3_config *config, struct s3 **out, struct err *err);
int s3_create_keyless(const struct s3_config *config, struct s3 **out, struct err *err);

/* pace.c: set the times of a call and of its next attempt; give the pause after a failed one. */
void s3_set_deadline(struct s3_call *call, int64_t start);
void s3_set_attempt_timeouts(struct s3_call *call, int64_t start);
int64_t s3_backoff(const struct s3_call *call);

/* Account for an attempt that has ended, and for a request that has. */
void s3_account_attempt(struct s3_call *call);
void s3_account_call(struct s3_call *call);

/* call.c: the attempts of a request. */
void s3_start(struct s3 *s3, struct store_req *req, struct s3_call_options options);
void s3_submit(struct store *store, struct store_req *req);
void s3_release_attempt(struct s3_call *call);

/* request.c: fill in and sign @call->http for the next attempt. */
int s3_build_request(struct s3_call *call);

/* Two of its steps, for a request that is made elsewhere. @path is percent-encoded. */
void s3_address(struct s3_call *call, const char *path, const struct fields *query);
int s3_sign(struct s3_call *call, const char *path, const struct fields *query,
	    const char *payload_hash);

/* reply.c: check the answer against what was asked, and fill in the store reply. */
enum s3_verdict s3_read_reply(struct s3_call *call);
int s3_copy_etag(const char *text, char out[STORE_ETAG_SIZE]);

/* The checksum that came with a whole object, if there is one that we can verify. */
enum checksum_kind s3_reply_checksum(const struct s3_call *call);
enum s3_verdict s3_verify_reply(struct s3_call *call);

/* errors.c: the same for an answer that is no success, or that holds an <Error>. */
enum s3_verdict s3_read_error(struct s3_call *call);
bool s3_holds_error(const struct http_reply *http);
void s3_error_code(const struct s3_call *call, char out[S3_CODE_SIZE]); /* may be empty */

/* refusal.c: whether to ask for other keys, with @call->waiter, before the answer is read. */
bool s3_should_renew_keys(struct s3_call *call);
bool s3_keys_are_invalid(const struct s3_call *call); /* so any request would have been refused */
void s3_advise_on_keys(const struct s3_call *call, const char *code, struct strbuf *out);

/* Whether to ask another server before a refusal is believed; and what its answer has shown. */
bool s3_ask_another_server(struct s3_call *call);
void s3_compare_servers(struct s3_call *call);

/* copy.c. Return: 0 if an UPLOAD_COPY is worth a request, or -EOPNOTSUPP. */
int s3_check_part_copy(struct s3_call *call);
bool s3_encodes_source_twice(const struct s3_call *call);
bool s3_retry_with_plain_source(struct s3_call *call); /* whether to try again at once */
int s3_read_copy(struct s3_call *call);		       /* a reader, as in reply.c */

/* What the final @error, with the store's @code, means for a copy. The reply has its message. */
int s3_copy_error(struct s3_call *call, const char *code, int error);

/* meta.c: pick an object's metadata out of a reply's headers. */
int s3_read_meta(const struct fields *headers, struct fields *meta);

/* And add those of the object that @call makes, where the mount's options win over its own. */
void s3_write_meta(struct s3_call *call);

/* filesum.c: checksum_text() of the data to send, in memory or in a file. The reply explains a
 * failure. */
int s3_checksum_data(enum checksum_kind kind, struct store_req *req, char out[CHECKSUM_TEXT_SIZE]);

/* md5.c: whether the present attempt should carry Content-MD5; and working that out. */
bool s3_wants_md5(const struct s3_call *call);
int s3_take_md5(struct s3_call *call);
void s3_note_checksum_echo(struct s3_call *call, bool echoed);

/* listing.c: return -EBADMSG for anything but a whole and sensible page under @prefix. */
int s3_parse_listing(const char *xml, size_t len, const char *prefix, struct store_page *page);

/*
 * cursor.c: check that @page leads on from @cursor, which is NULL for the first, and make a cursor
 * of its token. Return: 0, -ENOMEM or -EBADMSG.
 */
int s3_follow_cursor(const char *cursor, struct store_page *page, struct err *err);
const char *s3_cursor_token(const char *cursor);

/* judge.c: what became of the attempt's token. */
enum s3_token_outcome {
	S3_TOKEN_OK,	      /* read the answer like any other */
	S3_TOKEN_FAILED,      /* the reply's result and message say how */
	S3_TOKEN_UNCONFIRMED, /* only a HEAD can tell whether the PUT used it */
};

enum s3_token_outcome s3_read_token_reply(struct s3_call *call);
enum s3_token_outcome s3_read_token_confirmation(struct s3_call *call,
						 const struct store_reply *head);

/* For an attempt that was moved by token, once its answer has been read and verified. */
enum s3_token_outcome s3_conclude_token(struct s3_call *call, enum s3_verdict verdict);
