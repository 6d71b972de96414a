#include "tags_acls.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "common.h"
#include "transport/xml.h"

#define GRANT "AccessControlPolicy/AccessControlList/Grant"

/* A document that is being parsed. It counts only if its root element is @root. */
struct xml_reply {
	const char *root;
	xml_element_fn element;
	bool has_root;
};

static int on_element(void *ctx, const char *path, char *text)
{
	struct xml_reply *document = ctx;

	document->has_root |= strcmp(path, document->root) == 0;
	return document->element(document, path, text);
}

/*
 * A store that does not know ?tagging or ?acl ignores the parameter, and sends the object itself.
 */
static bool is_the_object(const struct http_reply *http)
{
	return http->status == 200 && fields_get(&http->headers, "etag") &&
	       fields_get(&http->headers, "last-modified");
}

static int unsupported(struct s3_call *call)
{
	return err_set(&call->req->reply.err, -EOPNOTSUPP, "the store has none");
}

static int parse(struct s3_call *call, struct xml_reply *document)
{
	const struct http_reply *http = &call->http.reply;
	int ret;

	if (is_the_object(http))
		return unsupported(call);
	ret = xml_parse_reply(strbuf_str(&http->body), http->body.len, on_element, document);
	if (ret == -ENOMEM)
		return err_nomem(&call->req->reply.err);
	if (ret || !document->has_root)
		return err_set(&call->req->reply.err, -EBADMSG, "the store's reply is incomplete");
	return 0;
}

struct tag_reader {
	struct xml_reply document;
	struct strbuf key, value, header;
};

static int on_tag_element(void *ctx, const char *path, char *text)
{
	struct tag_reader *reader = container_of(ctx, struct tag_reader, document);

	if (strcmp(path, "Tagging/TagSet/Tag/Key") == 0) {
		uri_encode(&reader->key, text);
	} else if (strcmp(path, "Tagging/TagSet/Tag/Value") == 0) {
		uri_encode(&reader->value, text);
	} else if (strcmp(path, "Tagging/TagSet/Tag") == 0) {
		strbuf_printf(&reader->header, "%s%s=%s", reader->header.len ? "&" : "",
			      strbuf_str(&reader->key), strbuf_str(&reader->value));
		strbuf_truncate(&reader->key, 0);
		strbuf_truncate(&reader->value, 0);
	}
	return strbuf_error(&reader->key)
		       ?: strbuf_error(&reader->value)
		       ?: strbuf_error(&reader->header);
}

int s3_read_tags(struct s3_call *call)
{
	struct tag_reader reader = { .document = { .root = "Tagging", .element = on_tag_element } };
	struct store_reply *reply = &call->req->reply;
	int ret;

	/* Ceph 16 sends an empty body for tags that it has stored wrongly and cannot read back. */
	if (strcmp(fields_get(&call->http.reply.headers, "content-length") ?: "", "0") == 0)
		return 0;
	ret = parse(call, &reader.document);
	if (!ret && reader.header.len)
		fields_add(&reply->meta, S3_TAGS_HEADER, reader.header.data);
	strbuf_free(&reader.header);
	strbuf_free(&reader.value);
	strbuf_free(&reader.key);
	return fields_error(&reply->meta) ? err_nomem(&reply->err) : ret;
}

static void add_decoded(struct strbuf *xml, const char *element, char *text)
{
	xml->failed |= uri_decode(text, false) != 0;
	strbuf_printf(xml, "<%s>", element);
	xml_escape(xml, text);
	strbuf_printf(xml, "</%s>", element);
}

/* Make the body of a PutObjectTagging from the value of an x-amz-tagging header. */
static void tags_to_xml(const char *header, struct strbuf *xml)
{
	char *copy = strdup(header), *rest = copy;

	xml->failed |= !copy;
	strbuf_puts(xml, "<Tagging xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><TagSet>");
	while (rest && *rest) {
		char *value = strsep(&rest, "&"), *key = strsep(&value, "=");

		strbuf_puts(xml, "<Tag>");
		add_decoded(xml, "Key", key);
		add_decoded(xml, "Value", value ?: (char[]){ "" });
		strbuf_puts(xml, "</Tag>");
	}
	strbuf_puts(xml, "</TagSet></Tagging>");
	free(copy);
}

static const struct {
	const char *name, *header;
} permissions[] = {
	{ "FULL_CONTROL", S3_GRANT_HEADERS "full-control" }, { "READ", S3_GRANT_HEADERS "read" },
	{ "READ_ACP", S3_GRANT_HEADERS "read-acp" },	     { "WRITE", S3_GRANT_HEADERS "write" },
	{ "WRITE_ACP", S3_GRANT_HEADERS "write-acp" },
};

struct acl_reader {
	struct xml_reply document;
	/* In the form id="...", as an x-amz-grant-* header has them. */
	struct strbuf owner, grantee;
	/* The current grant's index in permissions[] plus 1, or 0 if not known yet. */
	size_t permission;
	struct strbuf grantees[ARRAY_SIZE(permissions)]; /* comma-separated lists */
};

/*
 * An x-amz-grant-* header has no way to escape characters, so a name that could be misread as
 * several grantees is left out.
 */
static void name_grantee(struct strbuf *out, const char *kind, const char *name)
{
	for (const unsigned char *p = (const unsigned char *)name; *p; p++)
		if (*p < ' ' || strchr("\",=\\\x7f", *p))
			return;
	if (*name && !out->len)
		strbuf_printf(out, "%s=\"%s\"", kind, name);
}

static int end_grant(struct acl_reader *reader)
{
	int ret = strbuf_error(&reader->grantee);

	if (reader->permission && reader->grantee.len) {
		struct strbuf *list = &reader->grantees[reader->permission - 1];

		strbuf_printf(list, "%s%s", list->len ? ", " : "", reader->grantee.data);
		ret = ret ?: strbuf_error(list);
	}
	reader->permission = 0;
	strbuf_truncate(&reader->grantee, 0);
	return ret;
}

static int on_acl_element(void *ctx, const char *path, char *text)
{
	struct acl_reader *reader = container_of(ctx, struct acl_reader, document);

	if (strcmp(path, "AccessControlPolicy/Owner/ID") == 0)
		name_grantee(&reader->owner, "id", text);
	else if (strcmp(path, GRANT "/Grantee/ID") == 0)
		name_grantee(&reader->grantee, "id", text);
	else if (strcmp(path, GRANT "/Grantee/URI") == 0)
		name_grantee(&reader->grantee, "uri", text);
	else if (strcmp(path, GRANT "/Grantee/EmailAddress") == 0)
		name_grantee(&reader->grantee, "emailAddress", text);
	else if (strcmp(path, GRANT) == 0)
		return end_grant(reader);
	for (size_t i = 0; i < ARRAY_SIZE(permissions); i++)
		if (strcmp(path, GRANT "/Permission") == 0 &&
		    strcmp(text, permissions[i].name) == 0)
			reader->permission = i + 1;
	return strbuf_error(&reader->owner);
}

/*
 * Whether the ACL grants only full control to the owner. A new object gets that ACL by default, and
 * sending it would need a permission that our credentials may lack.
 */
static bool is_private(const struct acl_reader *reader)
{
	for (size_t i = 1; i < ARRAY_SIZE(permissions); i++)
		if (reader->grantees[i].len)
			return false;
	return strcmp(strbuf_str(&reader->grantees[0]), strbuf_str(&reader->owner)) == 0;
}

int s3_read_acl(struct s3_call *call)
{
	struct acl_reader reader = { .document = { .root = "AccessControlPolicy",
						   .element = on_acl_element } };
	struct store_reply *reply = &call->req->reply;
	int ret = parse(call, &reader.document);
	bool wanted = !ret && !is_private(&reader);

	/* MinIO has no ACLs, and sends a dummy one that names no owner. */
	if (!ret && !wanted && !reader.owner.len)
		ret = unsupported(call);
	for (size_t i = 0; i < ARRAY_SIZE(permissions); i++) {
		if (wanted && reader.grantees[i].len)
			fields_add(&reply->meta, permissions[i].header, reader.grantees[i].data);
		strbuf_free(&reader.grantees[i]);
	}
	strbuf_free(&reader.grantee);
	strbuf_free(&reader.owner);
	return fields_error(&reply->meta) ? err_nomem(&reply->err) : ret;
}

static int on_ownership_element(void *ctx, const char *path, char *text)
{
	return strcmp(path, "OwnershipControls/Rule/ObjectOwnership") == 0 &&
			       strcmp(text, "BucketOwnerEnforced") == 0
		       ? -EOPNOTSUPP
		       : 0;
}

/*
 * Only BucketOwnerEnforced shows that ACLs are switched off. Any other reply leaves them possible,
 * including the listing that a store sends if it does not know this query.
 */
int s3_read_ownership(struct s3_call *call)
{
	const struct strbuf *body = &call->http.reply.body;
	int ret = xml_parse_reply(strbuf_str(body), body->len, on_ownership_element, NULL);

	return ret == -EOPNOTSUPP ? unsupported(call) : 0;
}

int s3_tag_acl_error(const struct s3_call *call, const char *code, int error)
{
	const struct http_reply *http = &call->http.reply;

	if (call->req->op == STORE_GET_OWNERSHIP)
		/*
		 * This request only helps to avoid requests for ACLs, so its failure is harmless.
		 */
		return -EPERM;
	if (error == -EACCES && (!*code || strcmp(code, "AccessDenied") == 0))
		return -EPERM;
	if (strcmp(code, "NoSuchTagSet") == 0 || strcmp(code, "NoSuchTagSetError") == 0)
		return -ENOENT;
	if (error == -EIO && (is_the_object(http) || http->status == 400 || http->status == 405 ||
			      http->status == 501 || strcmp(code, "NotImplemented") == 0))
		return -EOPNOTSUPP;
	return error;
}

void s3_learn_tag_counting(struct s3 *s3, const struct fields *headers)
{
	const char *server;

	if (s3->tag_acl_support.counts_tags)
		return;
	/*
	 * AWS and MinIO are known to send x-amz-tagging-count for every object that has tags.
	 * Recognising them by name saves asking for tags in a bucket where no object has any.
	 */
	server = fields_get(headers, "server") ?: "";
	if (fields_get(headers, S3_TAG_COUNT_HEADER) || strcmp(server, "AmazonS3") == 0 ||
	    skip_prefix(server, "MinIO"))
		s3->tag_acl_support.counts_tags = true;
}

const char *s3_tags_in(const struct fields *headers)
{
	return (headers ? fields_get(headers, S3_TAGS_HEADER) : NULL) ?: "";
}

bool s3_is_grant(const struct field *header)
{
	return skip_prefix(header->name, S3_GRANT_HEADERS);
}

static void copy_grants(struct fields *to, const struct fields *from)
{
	for (size_t i = 0; from && i < from->count; i++)
		if (s3_is_grant(&from->items[i]))
			fields_add(to, from->items[i].name, from->items[i].value);
}

void s3_write_tags_and_grants(struct s3_call *call)
{
	if (*s3_tags_in(call->tags_and_grants) && !s3_inherits_tags(call->req))
		fields_add(&call->attempt.headers, S3_TAGS_HEADER,
			   s3_tags_in(call->tags_and_grants));
	if (!(call->fallbacks & S3_FALLBACK_NO_GRANTS))
		copy_grants(&call->attempt.headers, call->tags_and_grants);
}

/*
 * The x-amz-tagging field is added even if there are no tags, because an empty list of fields would
 * mean that the tags and grants are unknown.
 */
void s3_note_sent_tags_and_grants(struct s3_call *call)
{
	if (!call->tags_and_grants)
		return;
	fields_add(&call->req->reply.meta, S3_TAGS_HEADER, s3_tags_in(&call->attempt.headers));
	copy_grants(&call->req->reply.meta, &call->attempt.headers);
}

static bool has_sent_grants(const struct s3_call *call)
{
	for (size_t i = 0; i < call->attempt.headers.count; i++)
		if (s3_is_grant(&call->attempt.headers.items[i]))
			return true;
	return false;
}

void s3_build_put_acl(struct s3_call *call, struct fields *query)
{
	if (!(call->fallbacks & S3_FALLBACK_NO_GRANTS))
		copy_grants(&call->attempt.headers, call->req->meta);
	if (!has_sent_grants(call))
		fields_add(&call->attempt.headers, "x-amz-acl", "private");
}

/*
 * A write can be refused for its grants in several ways: our credentials may lack the permission to
 * set an ACL, the bucket may forbid public ones, or a grantee may no longer exist, for which Ceph
 * replies 404. Dropping the grants is safe, as it gives nobody new access.
 */
bool s3_retry_without_grants(struct s3_call *call)
{
	long status = call->http.reply.status;

	if ((call->fallbacks & S3_FALLBACK_NO_GRANTS) && !call->req->reply.result &&
	    !atomic_exchange(&call->s3->tag_acl_support.warned_of_grants, true))
		log_warn("\"%s\" is private now, as the store refused its ACL; "
			 "allow s3:PutObjectAcl to keep such ACLs",
			 call->req->key);
	if (!call->req->reply.result || !has_sent_grants(call) ||
	    (status != 400 && status != 403 && status != 404 && status != 501))
		return false;
	call->fallbacks |= S3_FALLBACK_NO_GRANTS;
	return true;
}

void s3_build_put_tags(struct s3_call *call, struct fields *query)
{
	const char *tags = call->req->meta ? fields_get(call->req->meta, S3_TAGS_HEADER) : NULL;

	tags_to_xml(tags ?: "", &call->attempt.xml);
	s3_add_checksummed_xml(call);
}
