#include "s3/request/reply.h"

#include "s3/request/xml_writer.h"
#include "transport/token.h"

#define XML_DECLARATION "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
#define XML_NAMESPACE "http://s3.amazonaws.com/doc/2006-03-01/"

void reply_clear(struct client_request *req)
{
	if (req->reply.content)
		req->reply.content->ops->close(req->reply.content);
	req->reply.content = NULL;
	fields_free(&req->reply.headers);
	strbuf_free(&req->reply.document);
}

static void write_error(struct client_request *req)
{
	struct strbuf *xml = &req->reply.document;

	reply_clear(req);
	if (req->error.status < 400)
		return;
	fields_add(&req->reply.headers, "Content-Type", "application/xml");
	fields_add(&req->reply.headers, ERROR_CODE_HEADER, req->error.code);
	if (*req->same_as)
		fields_addf(&req->reply.headers, SAME_AS_HEADER, "\"%s\"", req->same_as);
	strbuf_puts(xml, XML_DECLARATION);
	xml_open(xml, "Error");
	xml_error(xml, &req->error);
	xml_close(xml, "Error");
}

/*
 * Whether an error is temporary or is about the object, so that a request without an RDMA token
 * would have failed in the same way.
 */
static bool is_unrelated_to_token(unsigned status)
{
	return status == 404 || status == 409 || status == 412 || status == 416 || status == 429 ||
	       (status >= 500 && status != 501);
}

/*
 * After a failed request with an RDMA token, the client must normally fence the buffer (revoke the
 * token's access) before reusing it. If the token did not cause the error and no transfer can still
 * be in flight, WINDOW_RELEASED_HEADER tells the client that no fence is needed.
 */
void reply_error(struct client_request *req)
{
	unsigned status = req->error.status;

	if (!req->error.from_upstream)
		write_error(req);
	req->reply.status = status;
	if (req->token && is_unrelated_to_token(status) && !req->transfer.may_still_land)
		fields_add(&req->reply.headers, WINDOW_RELEASED_HEADER, "true");
}

void reply_etag(struct client_request *req, const char *etag)
{
	fields_addf(&req->reply.headers, "ETag", "\"%s\"", etag);
}

void reply_checksum(struct client_request *req, const struct checksum_value *checksum)
{
	char text[CHECKSUM_VALUE_TEXT_SIZE];

	if (!checksum->kind)
		return;
	checksum_value_format(checksum, text);
	fields_add(&req->reply.headers, checksum_info(checksum->kind)->header, text);
	fields_add(&req->reply.headers, CHECKSUM_TYPE_HEADER, checksum_type_name(checksum->parts));
}

void reply_transferred(struct client_request *req, const struct remote_window *window,
		       uint64_t bytes)
{
	char text[TOKEN_REPLY_SIZE];

	token_reply_format(&(struct token_reply){ req->reply.status, bytes }, text);
	fields_add(&req->reply.headers, window->initiator->ops->reply_header, text);
}

struct strbuf *reply_document(struct client_request *req, const char *root)
{
	fields_add(&req->reply.headers, "Content-Type", "application/xml");
	strbuf_printf(&req->reply.document, XML_DECLARATION "<%s xmlns=\"" XML_NAMESPACE "\">",
		      root);
	return &req->reply.document;
}
