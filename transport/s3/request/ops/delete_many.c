#include "delete_many.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "common.h"
#include "transport/xml.h"

struct delete_result_parser {
	const struct s3_call *call;
	struct store_victim *victim; /* the one that the current element names, or NULL */
	int error;		     /* what the current element's <Code> means */
	bool has_root;
};

/* XML has no control characters, and neither U+FFFE nor U+FFFF. */
static bool is_xml_text(const char *text)
{
	for (const unsigned char *p = (const unsigned char *)text; *p; p++)
		if (*p < ' ')
			return false;
	return utf8_valid(text) && !strstr(text, "\xef\xbf\xbe") && !strstr(text, "\xef\xbf\xbf");
}

/*
 * Whether the store is sure to read @key as it is meant. A parser that trims blanks, or a store
 * that drops a leading slash, would delete another object.
 */
static bool can_carry(const struct s3_call *call, const char *key)
{
	const char *prefix = call->s3->config.prefix, *first = *prefix ? prefix : key;

	return *first != ' ' && *first != '/' && (!*key || key[strlen(key) - 1] != ' ') &&
	       is_xml_text(prefix) && is_xml_text(key);
}

int s3_check_delete_many(struct s3_call *call)
{
	struct store_req *req = call->req;

	for (size_t i = 0; i < req->victim_count && !call->s3->cannot_batch; i++)
		if (can_carry(call, req->victims[i].key))
			return 0;
	return err_set(&req->reply.err, -EOPNOTSUPP, "these keys must be deleted one by one");
}

void s3_build_delete_many(struct s3_call *call, struct fields *query)
{
	const struct store_req *req = call->req;
	struct strbuf *xml = &call->attempt.xml;

	strbuf_puts(xml, "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (size_t i = 0; i < req->victim_count; i++) {
		if (!can_carry(call, req->victims[i].key))
			continue;
		strbuf_puts(xml, "<Object><Key>");
		xml_escape(xml, call->s3->config.prefix);
		xml_escape(xml, req->victims[i].key);
		strbuf_puts(xml, "</Key><ETag>\"");
		xml_escape(xml, req->victims[i].etag);
		strbuf_puts(xml, "\"</ETag></Object>");
	}
	strbuf_puts(xml, "</Delete>");
	s3_add_checksummed_xml(call);
}

static int by_key(const void *key, const void *victim)
{
	return strcmp(key, ((const struct store_victim *)victim)->key);
}

static struct store_victim *find_victim(const struct s3_call *call, const char *full_key)
{
	const char *key = skip_prefix(full_key, call->s3->config.prefix);
	const struct store_req *req = call->req;

	return key ? bsearch(key, req->victims, req->victim_count, sizeof(*req->victims), by_key)
		   : NULL;
}

static int error_of(const char *code)
{
	if (strcmp(code, "NoSuchKey") == 0)
		return 0;
	return strcmp(code, "PreconditionFailed") == 0 ? -ESTALE : -EIO;
}

static int on_element(void *ctx, const char *full_path, char *text)
{
	const char *path = skip_prefix(full_path, "DeleteResult/") ?: "";
	struct delete_result_parser *parser = ctx;

	parser->has_root |= strcmp(full_path, "DeleteResult") == 0;
	if (strcmp(path, "Deleted/Key") == 0 || strcmp(path, "Error/Key") == 0) {
		parser->victim = find_victim(parser->call, text);
	} else if (strcmp(path, "Error/Code") == 0) {
		parser->error = error_of(text);
	} else if (strcmp(path, "Deleted") == 0 || strcmp(path, "Error") == 0) {
		if (parser->victim)
			parser->victim->result = strcmp(path, "Error") == 0 ? parser->error : 0;
		parser->victim = NULL;
		parser->error = -EIO;
	}
	return 0;
}

/* An object counts as deleted only if the reply says so. */
int s3_read_delete_many(struct s3_call *call)
{
	struct delete_result_parser parser = { .call = call, .error = -EIO };
	const struct strbuf *body = &call->http.reply.body;

	for (size_t i = 0; i < call->req->victim_count; i++)
		call->req->victims[i].result = -EIO;
	if (xml_parse_reply(strbuf_str(body), body->len, on_element, &parser) || !parser.has_root)
		return s3_bad_reply(call, "is incomplete");
	return 0;
}

/* A store that does not expect ETags in the request may call it malformed. */
int s3_delete_many_error(struct s3_call *call, const char *code, int error)
{
	long status = call->http.reply.status;

	if (error != -EIO || (status != 400 && status != 405 && status != 501 &&
			      strcmp(code, "NotImplemented") != 0))
		return error;
	if (!atomic_exchange(&call->s3->cannot_batch, true))
		log_info("the store does not delete in batches: %s", call->req->reply.err.msg);
	return -EOPNOTSUPP;
}
