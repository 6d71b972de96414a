/* From a store request to a signed HTTP request. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "s3/client.h"
#include "transport/sigv4.h"

/* What a request needs only until it is signed. */
struct s3_target {
	struct s3_call *call;
	struct strbuf path;
	struct fields query;
};

static void add_conditions(struct s3_call *call)
{
	const char *quote = call->form == S3_FORM_UNQUOTED ? "" : "\"";

	if (call->form == S3_FORM_OMITTED)
		return;
	if (call->req->if_match)
		fields_addf(&call->headers, "if-match", "%s%s%s", quote, call->req->if_match,
			    quote);
	else if (call->req->if_absent)
		fields_add(&call->headers, "if-none-match", "*");
}

static void add_data(struct s3_call *call)
{
	if (*call->checksum)
		fields_add(&call->headers, checksum_info(s3_checksum(call->s3))->header,
			   call->checksum);
	if (*call->md5 && s3_wants_md5(call))
		fields_add(&call->headers, checksum_info(CHECKSUM_MD5)->header, call->md5);
	if (!call->with_token) {
		call->http.body = call->req->data.addr;
		call->http.body_len = call->req->data.len;
		call->http.body_fd = call->req->fd;
		call->http.body_offset = call->req->offset;
	}
}

static void build_get(struct s3_target *target)
{
	struct s3_call *call = target->call;
	const struct store_req *req = call->req;

	add_conditions(call);
	if (!s3_gets_whole(call))
		fields_addf(&call->headers, "range", "bytes=%" PRIu64 "-%" PRIu64, req->offset,
			    req->offset + req->data.len - 1);
	else if (s3_checksum(call->s3) != CHECKSUM_NONE)
		fields_add(&call->headers, "x-amz-checksum-mode", "ENABLED");
	/* Even with a token, which the server is free to decline. */
	call->http.sink = req->data.addr;
	call->http.sink_len = req->data.len;
}

static void build_list(struct s3_target *target)
{
	const struct store_req *req = target->call->req;

	fields_add(&target->query, "list-type", "2");
	fields_add(&target->query, "encoding-type", "url");
	fields_addf(&target->query, "prefix", "%s%s", target->call->s3->config.prefix, req->key);
	if (!req->recursive)
		fields_add(&target->query, "delimiter", "/");
	if (req->max_keys)
		fields_addf(&target->query, "max-keys", "%u", req->max_keys);
	if (req->cursor)
		fields_add(&target->query, "continuation-token", s3_cursor_token(req->cursor));
	else if (req->start_after)
		fields_addf(&target->query, "start-after", "%s%s", target->call->s3->config.prefix,
			    req->start_after);
}

static void build_put(struct s3_target *target)
{
	add_conditions(target->call);
	s3_write_meta(target->call);
	add_data(target->call);
}

static void add_bucket(struct strbuf *path, const struct s3_call *call)
{
	strbuf_puts(path, "/");
	uri_encode(path, call->s3->config.bucket);
}

static void add_key(struct strbuf *path, const struct s3_call *call, const char *key)
{
	strbuf_puts(path, "/");
	uri_encode_path(path, call->s3->config.prefix);
	uri_encode_path(path, key);
}

static void encode_twice(struct strbuf *out, const char *text)
{
	for (; *text; text++)
		strbuf_printf(out, "%%25%02X", (unsigned char)*text);
}

static void add_source(struct s3_call *call)
{
	struct strbuf source = { 0 };

	add_bucket(&source, call);
	if (s3_encodes_source_twice(call)) {
		strbuf_puts(&source, "/");
		encode_twice(&source, call->s3->config.prefix);
		encode_twice(&source, call->req->source);
	} else {
		add_key(&source, call, call->req->source);
	}
	fields_add(&call->headers, "x-amz-copy-source", strbuf_str(&source));
	fields_addf(&call->headers, "x-amz-copy-source-if-match", "\"%s\"", call->req->source_etag);
	call->headers.failed |= source.failed;
	strbuf_free(&source);
}

static void build_copy(struct s3_target *target)
{
	struct s3_call *call = target->call;

	add_conditions(call);
	add_source(call);
	s3_write_meta(call);
	fields_add(&call->headers, "x-amz-metadata-directive", "REPLACE");
}

static void build_delete(struct s3_target *target)
{
	add_conditions(target->call);
}

/*
 * MinIO refuses to copy a part into an upload that has declared a checksum. The parts that we
 * send carry theirs all the same, and are checked against it.
 */
static enum checksum_kind declared_checksum(const struct s3_call *call)
{
	return call->req->will_copy ? CHECKSUM_NONE : s3_checksum(call->s3);
}

static void build_upload_start(struct s3_target *target)
{
	struct s3_call *call = target->call;
	enum checksum_kind kind = declared_checksum(call);

	fields_add(&target->query, "uploads", "");
	s3_write_meta(call);
	if (kind != CHECKSUM_NONE)
		fields_add(&call->headers, "x-amz-checksum-algorithm", checksum_info(kind)->name);
	/* It is the only type that this one has, but some stores want it said. */
	if (kind == CHECKSUM_CRC64NVME)
		fields_add(&call->headers, "x-amz-checksum-type", "FULL_OBJECT");
}

static void build_upload_part(struct s3_target *target)
{
	fields_addf(&target->query, "partNumber", "%u", target->call->req->part_index + 1);
	add_data(target->call);
}

static void build_upload_copy(struct s3_target *target)
{
	const struct store_req *req = target->call->req;

	fields_addf(&target->query, "partNumber", "%u", req->part_index + 1);
	add_source(target->call);
	fields_addf(&target->call->headers, "x-amz-copy-source-range", "bytes=%" PRIu64 "-%" PRIu64,
		    req->offset, req->offset + req->data.len - 1);
}

static void build_upload_finish(struct s3_target *target)
{
	struct s3_call *call = target->call;
	enum checksum_kind kind = declared_checksum(call);
	struct strbuf *xml = &call->xml;

	add_conditions(call);
	fields_add(&call->headers, "content-type", "application/xml");
	if (kind == CHECKSUM_CRC64NVME)
		fields_add(&call->headers, "x-amz-checksum-type", "FULL_OBJECT");
	/* The receipt for a copy does not say how much was copied. */
	if (call->req->will_copy)
		fields_addf(&call->headers, "x-amz-mp-object-size", "%" PRIu64, call->req->size);
	strbuf_puts(xml,
		    "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (unsigned i = 0; i < call->req->part_count; i++) {
		const struct store_part *part = &call->req->parts[i];

		strbuf_printf(xml, "<Part><PartNumber>%u</PartNumber><ETag>\"", i + 1);
		xml_escape(xml, part->etag);
		strbuf_puts(xml, "\"</ETag>");
		if (kind != CHECKSUM_NONE)
			strbuf_printf(xml, "<Checksum%s>%s</Checksum%s>", checksum_info(kind)->name,
				      part->checksum, checksum_info(kind)->name);
		strbuf_puts(xml, "</Part>");
	}
	strbuf_puts(xml, "</CompleteMultipartUpload>");
	call->http.body = xml->data;
	call->http.body_len = xml->len;
}

/* S3 demands a digest of this body. */
static void build_put_tags(struct s3_target *target)
{
	struct s3_call *call = target->call;
	const char *tags = call->req->meta ? fields_get(call->req->meta, S3_TAGS_HEADER) : NULL;
	char md5[CHECKSUM_TEXT_SIZE];

	s3_tags_to_xml(tags ?: "", &call->xml);
	fields_add(&call->headers, "content-type", "application/xml");
	if (checksum_text(CHECKSUM_MD5, strbuf_str(&call->xml), call->xml.len, md5) == 0)
		fields_add(&call->headers, checksum_info(CHECKSUM_MD5)->header, md5);
	call->http.body = call->xml.data;
	call->http.body_len = call->xml.len;
}

static void build_put_acl(struct s3_target *target)
{
	s3_write_acl(target->call);
}

static const struct {
	const char *method;
	void (*build)(struct s3_target *target);
	const char *subresource;
} operations[STORE_OPS] = {
	[STORE_GET] = { .method = "GET", .build = build_get },
	[STORE_HEAD] = { .method = "HEAD" },
	[STORE_LIST] = { .method = "GET", .build = build_list },
	[STORE_PUT] = { .method = "PUT", .build = build_put },
	[STORE_DELETE] = { .method = "DELETE", .build = build_delete },
	[STORE_UPLOAD_START] = { .method = "POST", .build = build_upload_start },
	[STORE_UPLOAD_PART] = { .method = "PUT", .build = build_upload_part },
	[STORE_UPLOAD_COPY] = { .method = "PUT", .build = build_upload_copy },
	[STORE_UPLOAD_FINISH] = { .method = "POST", .build = build_upload_finish },
	[STORE_UPLOAD_ABORT] = { .method = "DELETE" },
	[STORE_COPY] = { .method = "PUT", .build = build_copy },
	[STORE_GET_TAGS] = { .method = "GET", .subresource = "tagging" },
	[STORE_PUT_TAGS] = { .method = "PUT", .build = build_put_tags, .subresource = "tagging" },
	[STORE_GET_ACL] = { .method = "GET", .subresource = "acl" },
	[STORE_PUT_ACL] = { .method = "PUT", .build = build_put_acl, .subresource = "acl" },
	[STORE_GET_OWNERSHIP] = { .method = "GET", .subresource = "ownershipControls" },
};

/* If the fabric will not make one, the request goes without. */
static void add_token(struct s3_call *call)
{
	const struct fabric_window *window = &call->req->data;
	struct strbuf token = { 0 };

	call->with_token = window->block->fabric->ops->token(window, &token) == 0;
	if (call->with_token)
		fields_add(&call->headers, call->s3->dialect.header, token.data);
	strbuf_free(&token);
}

void s3_address(struct s3_call *call, const char *path, const struct fields *query)
{
	const struct s3_endpoint *endpoint = call->server->endpoint;
	const char *moved = call->corrections.origin;

	s3_add_origin(&call->url, endpoint, *moved ? moved : endpoint->url.origin);
	if (!call->url.failed)
		fields_add(&call->headers, "host", strrchr(call->url.data, '/') + 1);
	strbuf_printf(&call->url, "%s%s", path, query->count ? "?" : "");
	sigv4_query(&call->url, query);
	call->http.url = call->url.data;
	s3_server_route(call->server, &call->http);
	if (*moved)
		call->http.address = (union net_addr){ 0 };
}

static void set_target(struct s3_target *target)
{
	struct s3_call *call = target->call;
	bool virtual_host = call->server->endpoint->virtual_host;

	if (!virtual_host)
		add_bucket(&target->path, call);
	if (call->req->op != STORE_LIST && call->req->op != STORE_GET_OWNERSHIP)
		add_key(&target->path, call, call->req->key);
	else if (virtual_host)
		strbuf_puts(&target->path, "/");
	if (operations[call->req->op].subresource)
		fields_add(&target->query, operations[call->req->op].subresource, "");
	if (call->req->upload_id)
		fields_add(&target->query, "uploadId", call->req->upload_id);
	if (call->req->version)
		fields_add(&target->query, "versionId", call->req->version);
	s3_address(call, strbuf_str(&target->path), &target->query);
}

int s3_sign(struct s3_call *call, const char *path, const struct fields *query,
	    const char *payload_hash)
{
	char date[DATE_SIZE];
	struct sigv4_request request = {
		.scope = { .time = date, .region = s3_region(call), .service = "s3" },
		.method = call->http.method,
		.path = path,
		.query = query,
		.headers = &call->headers,
		.payload_hash = payload_hash,
	};

	date_format(DATE_AMZ, time(NULL) + call->corrections.skew, date);
	fields_add(&call->headers, "x-amz-date", date);
	fields_add(&call->headers, "x-amz-content-sha256", payload_hash);
	return aws_keys_sign(call->keys, &request, &call->headers);
}

/* File data is guarded by its checksum, as SHA-256 would cost more than sending it. */
static int sign(struct s3_target *target)
{
	struct s3_call *call = target->call;
	char hash[SIGV4_HEX_SIZE] = SIGV4_UNSIGNED_PAYLOAD;
	int ret = 0;

	if (!call->with_token && !s3_sends_data(call->req))
		ret = sigv4_hash(strbuf_str(&call->xml), call->xml.len, hash);
	return ret ?: s3_sign(call, strbuf_str(&target->path), &target->query, hash);
}

/* Unsigned, so that a proxy may drop it. Only our gateway looks at it, and does not trust it. */
static void add_offset_hint(struct s3_call *call)
{
	if (call->req->op == STORE_UPLOAD_PART)
		fields_addf(&call->headers, PART_OFFSET_HEADER, "%" PRIu64, call->req->offset);
}

int s3_build_request(struct s3_call *call)
{
	struct s3_target target = { .call = call };
	int ret;

	call->corrections = s3_current_corrections(call->s3);
	call->keys = aws_provider_keys(call->s3->provider);
	call->http.method = operations[call->req->op].method;
	call->http.headers = &call->headers;
	call->http.body_len = 0;
	if (call->with_token)
		add_token(call);
	if (operations[call->req->op].build)
		operations[call->req->op].build(&target);
	set_target(&target);
	if (call->s3->config.requester_pays)
		fields_add(&call->headers, "x-amz-request-payer", "requester");
	ret = call->keys ? sign(&target) : 0;
	add_offset_hint(call);
	if (target.path.failed || call->url.failed || call->xml.failed || call->headers.failed)
		ret = -ENOMEM;
	fields_free(&target.query);
	strbuf_free(&target.path);
	return ret;
}
