#include "s3/request/reply.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "transport/token.h"
#include "transport/xml.h"

#define XML_DECLARATION "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
#define XML_NAMESPACE "http://s3.amazonaws.com/doc/2006-03-01/"

void reply_clear(struct client_request *req)
{
	if (req->reply.content)
		req->backend->ops->end_read(req->reply.content);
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
	strbuf_puts(xml, XML_DECLARATION);
	xml_open(xml, "Error");
	xml_error(xml, &req->error);
	xml_close(xml, "Error");
}

/* A fault that may pass, or one that is about the object. A request with no token would meet it. */
static bool is_unrelated_to_token(unsigned status)
{
	return status == 404 || status == 409 || status == 412 || status == 416 || status == 429 ||
	       (status >= 500 && status != 501);
}

/* Unless the fabric is to blame, the client needs no fence, and can use its window again. */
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

/* A listing has thousands, which is too many for printf. */
static void add_tag(struct strbuf *xml, const char *start, const char *name)
{
	strbuf_puts(xml, start);
	strbuf_puts(xml, name);
	strbuf_puts(xml, ">");
}

void xml_open(struct strbuf *xml, const char *name)
{
	add_tag(xml, "<", name);
}

void xml_close(struct strbuf *xml, const char *name)
{
	add_tag(xml, "</", name);
}

void xml_text(struct strbuf *xml, const char *name, const char *text)
{
	xml_open(xml, name);
	xml_escape(xml, text);
	xml_close(xml, name);
}

void xml_number(struct strbuf *xml, const char *name, uint64_t number)
{
	strbuf_printf(xml, "<%s>%" PRIu64 "</%s>", name, number, name);
}

void xml_bool(struct strbuf *xml, const char *name, bool value)
{
	xml_text(xml, name, value ? "true" : "false");
}

void xml_date(struct strbuf *xml, const char *name, time_t time)
{
	char text[DATE_SIZE];

	date_format(DATE_ISO, time, text);
	xml_text(xml, name, text);
}

/* XML has every character but most of the controls, and these two. */
static bool is_xml_unicode(const char *text)
{
	return utf8_valid(text) && !strstr(text, "\uFFFE") && !strstr(text, "\uFFFF");
}

void xml_object_name(struct strbuf *xml, const struct object_name *name)
{
	bool fits_xml = is_xml_unicode(name->key);

	/* One that XML cannot carry is left out, since the client knows its key. */
	for (const char *p = name->key; *p; p++)
		fits_xml &= (unsigned char)*p >= ' ' || strchr("\t\n\r", *p);
	xml_text(xml, "Bucket", name->bucket);
	if (fits_xml)
		xml_text(xml, "Key", name->key);
}

void xml_etag(struct strbuf *xml, const char *etag)
{
	strbuf_puts(xml, "<ETag>&quot;");
	xml_escape(xml, etag);
	strbuf_puts(xml, "&quot;</ETag>");
}

void xml_checksum(struct strbuf *xml, const struct checksum_value *checksum)
{
	char text[CHECKSUM_VALUE_TEXT_SIZE];
	const char *name;

	if (!checksum->kind)
		return;
	name = checksum_info(checksum->kind)->name;
	checksum_value_format(checksum, text);
	strbuf_printf(xml, "<Checksum%s>%s</Checksum%s>", name, text, name);
}

/* A message may quote any bytes of the request, or be cut in mid-character. It must still parse. */
void xml_error(struct strbuf *xml, const struct s3_error *error)
{
	struct err message = error->message;
	bool is_unicode = is_xml_unicode(message.msg);

	for (unsigned char *p = (unsigned char *)message.msg; *p; p++)
		if (*p < ' ' || (*p > '~' && !is_unicode))
			*p = '?';
	xml_text(xml, "Code", error->code);
	xml_text(xml, "Message", message.msg);
}

int request_parse_document(struct client_request *req, int (*element)(void *, const char *, char *),
			   void *ctx)
{
	int ret = xml_parse(strbuf_str(&req->document), req->document.len, element, ctx);

	if (!ret || req->error.status)
		return ret;
	if (ret == -ENOMEM)
		return s3_error_nomem(&req->error);
	return s3_error_set(
		&req->error, S3_ERR_MALFORMED_XML,
		"the body is not well-formed XML, has a DOCTYPE, or is nested over %d deep",
		XML_MAX_DEPTH);
}
