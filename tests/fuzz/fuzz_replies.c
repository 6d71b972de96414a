/*
 * Fuzzes a store's replies to the S3 client, across retries: headers, results, errors, and replies
 * to RDMA tokens.
 *
 * The input's first line is the name of a store operation, or "greet" for a ping, followed by any
 * of the option words that this file looks for, such as "token" or "range". The rest is a script of
 * replies as in http_fixture.h. The client may report success, or that an object is absent, only if
 * the last reply supports that.
 *
 * If the first line is "move ORIGIN", the rest is instead a region that the client is redirected
 * to.
 */
#include "http_fixture.h"

#include "base/clock.h"
#include "s3/request/call.h"
#include "s3/request/ops/list_cursor.h"

#define SESSION_TOKEN "SESSIONSECRET"
#define OBJECT_SIZE 5 /* with the word "range", the size of the range instead */
#define RANGE "bytes 2-6/10"
#define EMPTY_LISTING "200\n\n<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"

static const struct aws_source keys = { AWS_ENVIRONMENT, .access_key = "id", .secret_key = "secret",
					.token = SESSION_TOKEN };
static const struct s3_config config = { .endpoint = FIXTURE_ENDPOINT,
					 .region = "us-east-1",
					 .bucket = "b",
					 .prefix = "p/",
					 .credentials = &keys,
					 .checksum = CHECKSUM_CRC32C,
					 .timeout = 60 * SEC };

static int make_token(const struct fabric_window *window, struct strbuf *out)
{
	strbuf_puts(out, "token");
	return 0;
}

static void close_fabric(struct fabric *fabric)
{
}

static const struct fabric_ops fabric_ops = {
	.name = "dc", .close = close_fabric, .token = make_token, .reply = dc_reply_parse
};
static struct fabric fabric = { .ops = &fabric_ops };
static const struct fabric_block block = { .fabric = &fabric };

static struct s3 *open_store(const char *words)
{
	const struct s3_rdma_dialect dialect = { &fabric, DC_TOKEN_HEADER, strstr(words, "foreign"),
						 .checksum = config.checksum };
	struct s3_token_proof proof = { 0 };
	struct err err;
	struct s3 *s3;

	fixture_set_replies(input_of(EMPTY_LISTING));
	require(s3_open(&config, &s3, &err) == 0);
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++)
		proof.proved[*op] = true;
	if (strstr(words, "token"))
		s3->dialect = dialect;
	ASSUME_LOCKED(&s3->pool.lock);
	s3_tokens_reset(&s3->pool.servers->tokens, &proof);
	return s3;
}

static void build_request(enum store_op op, const char *words, char *memory, struct store_req *req)
{
	static const struct store_part part = { "e", "AAAAAA==" };
	static struct store_victim victims[] = { { .key = "k", .etag = "e" },
						 { .key = "l", .etag = "e" } };
	bool in_range = op == STORE_GET && strstr(words, "range");

	*req = (struct store_req){ .op = op,
				   .key = op == STORE_LIST ? "d/" : "k",
				   .offset = in_range ? 2 : 0,
				   .size = in_range ? 10 : OBJECT_SIZE,
				   .source = "s",
				   .source_etag = "e",
				   .parts = &part,
				   .part_count = 1,
				   .victims = victims,
				   .victim_count = ARRAY_SIZE(victims),
				   .cursor = strstr(words, "cursor") ? "0:0:+a:c" : NULL,
				   .if_match = strstr(words, "match") ? "e" : NULL,
				   .if_absent = strstr(words, "absent") };
	if (op == STORE_GET || s3_sends_data(req))
		req->data = (struct fabric_window){ &block, memory, OBJECT_SIZE };
	if (op == STORE_UPLOAD_COPY)
		req->data.len = 8 * MIB;
	if (op >= STORE_UPLOAD_PART && op <= STORE_UPLOAD_ABORT)
		req->upload_id = "u";
}

static const char *last_header(const char *name)
{
	return fields_get(&fixture_last_reply()->headers, name) ?: "";
}

/*
 * An ETag is sent back in headers and XML, between quotes, so it must be printable and have none.
 */
static void require_etag(const char *etag)
{
	require(*etag);
	for (const char *p = etag; *p; p++)
		require(*p >= ' ' && *p <= '~' && *p != '"');
}

static void check_get(const struct store_req *req, bool by_token)
{
	const char *promised = last_header("x-amz-checksum-crc32c");
	struct input got = { req->data.addr, req->data.len };
	char actual[CHECKSUM_TEXT_SIZE];

	require(strstr(last_header("etag"), req->reply.object.etag));
	require(!req->if_match || same_text(req->reply.object.etag, req->if_match));
	if (by_token) {
		require(!fixture_last_reply()->body.len && !req->reply.exposed);
		return;
	}
	require(same_bytes(got, fixture_last_reply()->body));
	require(!req->offset || same_text(last_header("content-range"), RANGE));
	require(checksum_text(CHECKSUM_CRC32C, got.data, got.len, actual) == 0);
	if (!req->offset && !req->reply.exposed && *promised && !strchr(promised, '-') &&
	    !*last_header("x-amz-checksum-type"))
		require(same_text(promised, actual));
}

static void check_success(const struct store_req *req, const struct s3_status *status)
{
	const struct store_reply *reply = &req->reply;

	require(fixture_last_reply()->status / 100 == 2);
	switch (req->op) {
	case STORE_GET:
		require_etag(reply->object.etag);
		check_get(req, status->rdma_get_bytes);
		break;
	case STORE_HEAD:
		require_etag(reply->object.etag);
		require(reply->object.size <= INT64_MAX);
		require(reply->object.size == strtoull(last_header("content-length"), NULL, 10));
		break;
	case STORE_LIST:
		require(!reply->page.next || !req->cursor ||
			!same_text(s3_cursor_token(reply->page.next), "c"));
		break;
	case STORE_PUT:
	case STORE_COPY:
	case STORE_UPLOAD_FINISH:
		require_etag(reply->object.etag);
		break;
	case STORE_UPLOAD_PART:
	case STORE_UPLOAD_COPY:
		require_etag(reply->part.etag);
		require(!strpbrk(reply->part.checksum, "<>&"));
		break;
	case STORE_UPLOAD_START:
		require(reply->upload_id && *reply->upload_id);
		break;
	case STORE_GET_TAGS:
	case STORE_GET_ACL: /* the values are sent back as headers */
		for (size_t i = 0; i < reply->meta.count; i++)
			require(!strpbrk(reply->meta.items[i].value, "\r\n"));
		break;
	default:
		break;
	}
}

static void check_failure(const struct store_req *req)
{
	const struct fixture_reply *last = fixture_last_reply();
	const struct store_reply *reply = &req->reply;

	require(reply->result < 0 && reply->result != -EBADMSG && *reply->err.msg);
	require(!strstr(reply->err.msg, SESSION_TOKEN));
	require(reply->result != -EAGAIN || (req->op == STORE_GET && reply->exposed));
	if (reply->result != -ENOENT)
		return;
	require(req->op != STORE_LIST && last->status);
	require(last->status == 404 || memmem(last->body.data, last->body.len, "Code", 4) ||
		*last_header("x-amz-error-code") || *last_header("x-minio-error-code"));
}

/* Fetch the remaining pages. No page may start before the last name of the page before it. */
static void follow_pages(struct store *store, struct store_req *req)
{
	const struct store_page *page = &req->reply.page;
	char *last = NULL;

	while (!req->reply.result && page->next) {
		if (page->count) {
			free(last);
			last = text_of(input_of(page->entries[page->count - 1].name));
		}
		if (!store_next_page(store, req) && last && page->count)
			require(strcmp(last, page->entries[0].name) <= 0);
	}
	free(last);
}

static void try_request(enum store_op op, const char *words, struct input script)
{
	char *memory = calloc(1, OBJECT_SIZE);
	struct s3 *s3 = open_store(words);
	struct s3_status status;
	struct store_req req;

	require(memory);
	build_request(op, words, memory, &req);
	fixture_set_replies(script);
	store_call(s3_store(s3), &req);
	if (strstr(words, "pages"))
		follow_pages(s3_store(s3), &req);
	s3_status(s3, &status);
	if (req.reply.result)
		check_failure(&req);
	else
		check_success(&req, &status);
	store_req_fini(&req);
	s3_close(s3);
	free(memory);
}

static void try_ping(struct input script)
{
	struct s3_ping_reply greeting;
	struct err err;

	fixture_set_replies(script);
	if (!s3_ping(&config, &greeting, &err))
		require(greeting.dated ? *last_header("date") : !greeting.skew);
}

/* A region that a reply names may redirect us only from one of AWS's own hosts to another. */
static void try_region_redirect(const char *origin, struct input rest)
{
	char *region = text_of(rest), moved[S3_AWS_ORIGIN_SIZE];

	if (s3_aws_origin(origin, region, moved)) {
		const char *label = skip_prefix(moved, "https://s3.");

		require(skip_prefix(origin, "https://s3.") && label && !strpbrk(region, "./:@#?"));
		require(same_text(skip_prefix(label, region) ?: "", ".amazonaws.com"));
	}
	free(region);
}

void fuzz_one(struct input input)
{
	struct input line = take_until(&input, "\n"), name = take_until(&line, " ");
	char *words = text_of(line);

	for (enum store_op op = 0; op < STORE_OPS; op++)
		if (same_bytes(name, input_of(store_op_name(op))))
			try_request(op, words, input);
	if (same_bytes(name, input_of("greet")))
		try_ping(input);
	if (same_bytes(name, input_of("move")))
		try_region_redirect(words, input);
	fixture_reset();
	free(words);
}
