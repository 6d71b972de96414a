#include "build.h"

#include <inttypes.h>

#include "s3/request/ops/common.h"
#include "s3/request/ops/table.h"
#include "sign.h"
#include "transport/sigv4.h"

/* The path and query of a request. They are needed only until it is signed. */
struct s3_target {
	struct s3_call *call;
	struct strbuf path;
	struct fields query;
};

/* If the fabric cannot make a token, the data goes by HTTP. */
static void add_token(struct s3_call *call)
{
	const struct fabric_window *window = &call->req->data;
	struct strbuf token = { 0 };

	if (window->block->fabric->ops->token(window, &token) == 0)
		fields_add(&call->attempt.headers, call->s3->dialect.header, token.data);
	else
		call->attempt.token = S3_TOKEN_NONE;
	strbuf_free(&token);
}

static void set_target(struct s3_target *target)
{
	struct s3_call *call = target->call;
	bool virtual_host = call->attempt.server->endpoint->virtual_host;

	if (!virtual_host)
		s3_add_bucket(&target->path, call);
	if (!s3_operations[call->req->op].on_bucket)
		s3_add_key(&target->path, call, call->req->key);
	else if (virtual_host)
		strbuf_puts(&target->path, "/");
	if (s3_operations[call->req->op].subresource)
		fields_add(&target->query, s3_operations[call->req->op].subresource, "");
	if (call->req->upload_id)
		fields_add(&target->query, "uploadId", call->req->upload_id);
	if (call->req->version)
		fields_add(&target->query, "versionId", call->req->version);
	s3_address(call, strbuf_str(&target->path), &target->query);
}

/*
 * File data is sent as an unsigned payload, because computing its SHA-256 would take longer than
 * sending it. The upload's checksum header protects the data instead.
 */
static int sign(struct s3_target *target)
{
	struct s3_call *call = target->call;
	char hash[SIGV4_HEX_SIZE] = SIGV4_UNSIGNED_PAYLOAD;
	int ret = 0;

	if (!s3_has_token(call) && !s3_sends_data(call->req))
		ret = sigv4_hash(strbuf_str(&call->attempt.xml), call->attempt.xml.len, hash);
	return ret ?: s3_sign(call, strbuf_str(&target->path), &target->query, hash);
}

/*
 * Say where in the object a part lies. Only our gateway reads this header, and only as a hint. The
 * header is added after signing, so that the signature stays valid if a proxy drops it.
 */
static void add_offset_hint(struct s3_call *call)
{
	if (call->req->op == STORE_UPLOAD_PART)
		fields_addf(&call->attempt.headers, PART_OFFSET_HEADER, "%" PRIu64,
			    call->req->offset);
}

int s3_build_request(struct s3_call *call)
{
	struct s3_target target = { .call = call };
	int ret;

	call->attempt.corrections = s3_current_corrections(call->s3);
	call->attempt.keys = aws_provider_keys(call->s3->provider);
	call->http.method = s3_operations[call->req->op].method;
	call->http.headers = &call->attempt.headers;
	call->http.body_len = 0;
	if (s3_has_token(call))
		add_token(call);
	if (s3_operations[call->req->op].build)
		s3_operations[call->req->op].build(call, &target.query);
	set_target(&target);
	if (call->s3->config.requester_pays)
		fields_add(&call->attempt.headers, "x-amz-request-payer", "requester");
	ret = call->attempt.keys ? sign(&target) : 0;
	add_offset_hint(call);
	if (target.path.failed || call->attempt.url.failed || call->attempt.xml.failed ||
	    call->attempt.headers.failed)
		ret = -ENOMEM;
	fields_free(&target.query);
	strbuf_free(&target.path);
	return ret;
}
