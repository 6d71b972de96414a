/*
 * Tests of parts that are copied or sent from a file, against a server that answers from a script.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "transport/s3.h"
#include "unit.h"

#define OK "200 OK\r\n\r\n"
#define STORED "200 OK\r\nETag: \"sent\"\r\n\r\n"
#define ERROR(status, code) status " No\r\n\r\n<Error><Code>" code "</Code></Error>"
#define RESULT(inside) OK " <CopyPartResult>" inside "</CopyPartResult>"
#define COPIED RESULT("<ETag>&quot;copied&quot;</ETag><ChecksumCRC32C>4waSgw==</ChecksumCRC32C>")
#define SCRIPT(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum {
	PART_SIZE = 1000003,
	PART_OFFSET = 5004099
};

static struct {
	int listener;
	pthread_t thread;
	const char *const *script;
	char endpoint[32], head[4096], body[PART_SIZE];
	struct s3 *s3;
} rig;

static void take_request(FILE *in)
{
	const char *length;
	char *line = rig.head;

	while (fgets(line, rig.head + sizeof(rig.head) - line, in) && strcmp(line, "\r\n") != 0)
		line += strlen(line);
	length = strcasestr(rig.head, "content-length:");
	if (length && !fread(rig.body, 1, strtoul(strchr(length, ' '), NULL, 10), in))
		*rig.body = '\0';
}

/*
 * Each reply ends by closing its connection, so the client cannot tell from the framing that one
 * was cut off.
 */
static void *serve(void *arg)
{
	for (const char *const *reply = rig.script; *reply; reply++) {
		int fd = accept(rig.listener, NULL, NULL);
		FILE *in = fdopen(fd, "r");
		char text[512];

		take_request(in);
		snprintf(text, sizeof(text), "HTTP/1.0 %s", *reply);
		send(fd, text, strlen(text), MSG_NOSIGNAL);
		fclose(in);
	}
	return NULL;
}

static void play(const char *const *script)
{
	rig.script = script;
	assert_int_equal(thread_start(&rig.thread, "server", serve, NULL), 0);
}

static void open_rig(enum checksum_kind checksum)
{
	struct sockaddr_in addr = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	static const struct aws_source keys = { AWS_ENVIRONMENT, .access_key = "id",
						.secret_key = "secret" };
	const struct s3_config config = { .endpoint = rig.endpoint,
					  .region = "region",
					  .bucket = "bucket",
					  .prefix = "a b/",
					  .credentials = &keys,
					  .checksum = checksum,
					  .timeout = 60 * SEC };
	const char *const *script =
		SCRIPT(OK "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>");
	socklen_t len = sizeof(addr);
	struct err err;

	rig.listener = socket(AF_INET, SOCK_STREAM, 0);
	assert_int_equal(bind(rig.listener, (struct sockaddr *)&addr, len), 0);
	assert_int_equal(listen(rig.listener, 1), 0);
	assert_int_equal(getsockname(rig.listener, (struct sockaddr *)&addr, &len), 0);
	snprintf(rig.endpoint, sizeof(rig.endpoint), "http://127.0.0.1:%u", ntohs(addr.sin_port));
	play(script);
	assert_int_equal(s3_open(&config, &rig.s3, &err), 0);
	pthread_join(rig.thread, NULL);
}

static void close_rig(void)
{
	s3_close(rig.s3);
	close(rig.listener);
}

static struct s3_status status(void)
{
	struct s3_status out;

	s3_status(rig.s3, &out);
	return out;
}

/* Send @req, and check that it makes exactly one attempt for each reply in @script. */
static int call(struct store_req *req, const char *const *script)
{
	uint64_t attempts = status().requests[req->op];

	for (size_t i = 0; script[i]; i++)
		attempts++;
	store_req_fini(req);
	play(script);
	store_call(s3_store(rig.s3), req);
	assert_int_equal(status().requests[req->op], attempts);
	pthread_join(rig.thread, NULL);
	return req->reply.result;
}

static struct store_req part(enum store_op op, int fd)
{
	return (struct store_req){ .op = op,
				   .key = "k+?",
				   .upload_id = "u",
				   .part_index = 2,
				   .fd = fd,
				   .source = "k+?",
				   .source_etag = "old",
				   .offset = PART_OFFSET,
				   .data.len = PART_SIZE };
}

static void test_a_copy_is_repeated_until_its_result_is_whole(void **state)
{
	struct store_req req = part(STORE_UPLOAD_COPY, -1);

	open_rig(CHECKSUM_CRC32C);
	assert_int_equal(call(&req, SCRIPT(ERROR("200", "InternalError"), OK, OK "  ",
					   OK "<CopyPartResult><ETag>cut</ETag>", COPIED)),
			 0);
	assert_string_equal(req.reply.part.etag, "copied");
	assert_string_equal(req.reply.part.checksum, "4waSgw==");
	assert_contains(rig.head, "PUT /bucket/a%20b/k%2B%3F?partNumber=3&uploadId=u ");
	assert_contains(rig.head, "x-amz-copy-source: /bucket/a%20b/k%2B%3F\r");
	assert_contains(rig.head, "x-amz-copy-source-if-match: \"old\"\r");
	assert_contains(rig.head, "x-amz-copy-source-range: bytes=5004099-6004101\r");
	assert_int_equal(status().http_put_bytes, 0);
	close_rig();
}

static void test_other_failures_do_not_end_copying(void **state)
{
	struct store_req req = part(STORE_UPLOAD_COPY, -1);

	open_rig(CHECKSUM_CRC32C);
	assert_int_equal(call(&req, SCRIPT(ERROR("412", "PreconditionFailed"))), -ESTALE);
	assert_int_equal(call(&req, SCRIPT(ERROR("404", "NoSuchKey"))), -ESTALE);
	assert_int_equal(call(&req, SCRIPT(ERROR("404", "NoSuchUpload"))), -ENOENT);
	assert_int_equal(call(&req, SCRIPT(ERROR("400", "ExpiredToken"))), -EACCES);
	assert_int_equal(call(&req, SCRIPT(ERROR("400", "RequestTimeout"), COPIED)), 0);
	req.offset = 0; /* the source may then be too small for AWS */
	assert_int_equal(call(&req, SCRIPT(NULL)), -EOPNOTSUPP);
	req.offset = PART_OFFSET;
	assert_int_equal(call(&req, SCRIPT(COPIED)), 0);
	close_rig();
}

static void test_a_source_with_an_escape_is_first_encoded_twice(void **state)
{
	struct store_req req = part(STORE_UPLOAD_COPY, -1);

	open_rig(CHECKSUM_CRC32C);
	req.source = "?+";
	assert_int_equal(call(&req, SCRIPT(COPIED)), 0);
	assert_contains(rig.head, "x-amz-copy-source: /bucket/%2561%2520%2562%252F%253F%252B\r");
	req.source = "%41";
	assert_int_equal(call(&req, SCRIPT(ERROR("403", "AccessDenied"))), -EOPNOTSUPP);
	assert_int_equal(call(&req, SCRIPT(ERROR("404", "NoSuchKey"), COPIED)), 0);
	assert_contains(rig.head, "x-amz-copy-source: /bucket/a%20b/%2541\r");
	assert_int_equal(call(&req, SCRIPT(ERROR("404", "NoSuchKey"), ERROR("404", "NoSuchKey"))),
			 -ESTALE);
	close_rig();
}

static void test_a_store_that_cannot_copy_is_asked_once(void **state)
{
	static const char *const replies[] = {
		ERROR("501", "NotImplemented"),
		ERROR("200", "NotImplemented"),
		ERROR("405", "MethodNotAllowed"),
		ERROR("400", "InvalidRequest"),
		ERROR("403", "AccessDenied"),
		STORED,
		OK "<CopyObjectResult><ETag>whole</ETag></CopyObjectResult>",
		RESULT("<ETag>d41d8cd98f00b204e9800998ecf8427e</ETag>"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		struct store_req req = part(STORE_UPLOAD_COPY, -1);

		open_rig(CHECKSUM_CRC32C);
		assert_int_equal(call(&req, SCRIPT(replies[i])), -EOPNOTSUPP);
		assert_string_equal(req.reply.part.etag, "");
		assert_int_equal(call(&req, SCRIPT(NULL)), -EOPNOTSUPP);
		close_rig();
	}
}

static void test_a_part_is_sent_from_a_file(void **state)
{
	struct store_req req = part(STORE_UPLOAD_PART, memfd_create("part", 0));
	static char data[PART_SIZE + 1];
	char checksum[CHECKSUM_TEXT_SIZE];

	random_bytes(data, sizeof(data));
	checksum_text(CHECKSUM_CRC32C, data, PART_SIZE, checksum);
	assert_int_equal(pwrite(req.fd, data, sizeof(data), PART_OFFSET), sizeof(data));
	open_rig(CHECKSUM_CRC32C);
	assert_int_equal(call(&req, SCRIPT(ERROR("503", "SlowDown"), STORED)), 0);
	assert_memory_equal(rig.body, data, PART_SIZE);
	assert_contains(rig.head, checksum);
	assert_string_equal(req.reply.part.checksum, checksum);
	assert_int_equal(status().http_put_bytes, PART_SIZE);
	close_rig();
	close(req.fd);
}

/*
 * With a checksum the read fails before the request is sent. Without one it fails in the middle of
 * the body.
 */
static void check_unreadable(int fd, const char *message)
{
	struct store_req req = part(STORE_UPLOAD_PART, fd);

	open_rig(CHECKSUM_CRC32C);
	assert_int_equal(call(&req, SCRIPT(NULL)), -EIO);
	assert_contains(req.reply.err.msg, message);
	close_rig();
	open_rig(CHECKSUM_NONE);
	assert_int_equal(call(&req, SCRIPT(STORED)), -EIO);
	assert_contains(req.reply.err.msg, message);
	close_rig();
	close(fd);
}

static void test_a_file_that_cannot_be_read_is_final(void **state)
{
	int fd = memfd_create("part", 0);

	assert_int_equal(ftruncate(fd, PART_OFFSET + PART_SIZE - 1), 0);
	check_unreadable(fd, "too short");
	check_unreadable(open(".", O_RDONLY), strerror(EISDIR));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_copy_is_repeated_until_its_result_is_whole),
		cmocka_unit_test(test_other_failures_do_not_end_copying),
		cmocka_unit_test(test_a_source_with_an_escape_is_first_encoded_twice),
		cmocka_unit_test(test_a_store_that_cannot_copy_is_asked_once),
		cmocka_unit_test(test_a_part_is_sent_from_a_file),
		cmocka_unit_test(test_a_file_that_cannot_be_read_is_final),
	};

	setenv("no_proxy", "*", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
