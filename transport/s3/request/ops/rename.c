#include "rename.h"

#include "common.h"
#include "metadata.h"

int s3_prepare_rename(struct s3_call *call)
{
	uint8_t token[S3_CLIENT_TOKEN_BYTES];

	if (!call->s3->store.renames)
		return err_set(&call->req->reply.err, -EOPNOTSUPP, "the store does not rename");
	random_bytes(token, sizeof(token));
	hex_encode(token, sizeof(token), call->client_token);
	return 0;
}

/*
 * The gateway looks at the client token before the conditions. So a retry of a rename that has
 * taken effect succeeds, and needs no HEAD beforehand.
 */
void s3_build_rename(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;
	struct fields *headers = &call->attempt.headers;
	struct strbuf source = { 0 };

	if (!req->only_if_repeated || req->reply.repeated)
		s3_add_conditions(call);
	s3_add_key(&source, call, req->source);
	fields_add(headers, "x-amz-rename-source", strbuf_str(&source));
	headers->failed |= source.failed;
	strbuf_free(&source);
	if (req->source_etag)
		fields_addf(headers, "x-amz-rename-source-if-match", "\"%s\"", req->source_etag);
	if (req->content_type)
		fields_add(headers, NEW_TYPE_HEADER, req->content_type);
	s3_add_comparison(call);
	s3_write_storage_class(call);
	fields_add(headers, "x-amz-client-token", call->client_token);
}

/* The reply has no body, so only this header tells it from the 200 of a server that is no store. */
int s3_read_rename(struct s3_call *call)
{
	if (!*s3_reply_header(call, RENAMES_HEADER))
		return s3_bad_reply(call, "does not confirm the rename");
	return *s3_reply_header(call, "etag") ? s3_read_etag(call, call->req->reply.object.etag)
					      : 0;
}
