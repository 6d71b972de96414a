/*
 * The bodies that the gateway takes: aws-chunked framing, chunk signatures, trailers and digests.
 *
 * The input is headers, an empty line and a body. In that, $SIGN is the signature which the chunk
 * or the trailer ought to have. What the gateway accepts must be what a plain decoder finds.
 */
#include "fuzz.h"

#include <stdio.h>

#include "s3/request/payload.h"

#define TRAILER_SIGNATURE "x-amz-trailer-signature:"

static const struct signature_chain first_link = { "20130524T000000Z", "us-east-1", { 1 }, "seed" };

/* The plain decoder, which also signs. It is the more lenient of the two. */
struct plain {
	struct signature_chain chain;
	struct strbuf wire, data, trailer;
	bool ended, forged;
};

static void next_link(struct plain *plain, const char *algorithm, bool of_chunk, struct input data)
{
	const struct sigv4_scope scope = { plain->chain.time, plain->chain.region, "s3" };
	char nothing[SIGV4_HEX_SIZE], hash[SIGV4_HEX_SIZE], tail[4 * SIGV4_HEX_SIZE];

	require(!sigv4_hash("", 0, nothing) && !sigv4_hash(data.data, data.len, hash));
	snprintf(tail, sizeof(tail), "%s\n%s%s%s", plain->chain.last, of_chunk ? nothing : "",
		 of_chunk ? "\n" : "", hash);
	require(!sigv4_sign(&scope, plain->chain.key, algorithm, tail, plain->chain.last));
}

static void pass_signed(struct plain *plain, struct input line)
{
	struct fields variables = { 0 };
	size_t start = plain->wire.len;

	fields_add(&variables, "SIGN", plain->chain.last);
	expand(line, &variables, &plain->wire);
	plain->forged |= !strstr(strbuf_str(&plain->wire) + start, plain->chain.last);
	fields_free(&variables);
}

/* With its line feed, if it has one. */
static struct input take_whole_line(struct input *body)
{
	const char *end = memchr(body->data, '\n', body->len);

	return take_bytes(body, end ? (size_t)(end + 1 - body->data) : body->len);
}

static void pass(struct plain *plain, struct input bytes)
{
	strbuf_add(&plain->wire, bytes.data, bytes.len);
}

static void pass_chunk(struct plain *plain, struct input *body)
{
	struct input line = take_whole_line(body);
	char *text = text_of(line);
	uint64_t size = strtoull(text, NULL, 16);
	struct input data = take_bytes(body, size);

	next_link(plain, SIGV4_ALGORITHM "-PAYLOAD", true, data);
	pass_signed(plain, line);
	pass(plain, data);
	strbuf_add(&plain->data, data.data, data.len);
	if (size)
		pass(plain, take_whole_line(body));
	plain->ended = !size;
	free(text);
}

static void pass_trailer(struct plain *plain, struct input *body)
{
	struct input line = take_whole_line(body);
	char *text = text_of(line);
	size_t len = strlen(text);

	len -= len && text[len - 1] == '\n';
	len -= len && text[len - 1] == '\r';
	if (plain->trailer.len && skip_prefix(text, TRAILER_SIGNATURE)) {
		next_link(plain, SIGV4_ALGORITHM "-TRAILER", false, input_in(&plain->trailer));
		pass_signed(plain, line);
	} else {
		pass(plain, line);
		if (len)
			strbuf_printf(&plain->trailer, "%.*s\n", (int)len, text);
	}
	free(text);
}

static int collect(void *data, const void *more, size_t len)
{
	strbuf_add(data, more, len);
	return 0;
}

static void require_sum(const struct checksum_value *checksum, const struct strbuf *data)
{
	char promised[CHECKSUM_VALUE_TEXT_SIZE], actual[CHECKSUM_TEXT_SIZE];

	if (!checksum->kind)
		return;
	checksum_value_format(checksum, promised);
	require(checksum_text(checksum->kind, strbuf_str(data), data->len, actual) == 0);
	require(same_text(promised, actual));
}

/* Return: the status, having fed @wire in pieces of @step bytes. */
static unsigned decode(const struct fields *headers, struct input wire, size_t step,
		       struct strbuf *data)
{
	struct signature_chain chain = first_link;
	struct s3_error error = { 0 };
	struct payload payload = { .sink = collect, .ctx = data, .error = &error };
	int ret = payload_start(&payload, headers, &chain, true);

	while (!ret && wire.len) {
		struct input piece = take_bytes(&wire, step);

		ret = payload_feed(&payload, piece.data, piece.len);
	}
	ret = ret ?: payload_finish(&payload);
	require(ret ? error.status / 100 == 4 || error.status == 501 : !error.status);
	require(data->len <= payload.size);
	if (!ret) {
		require(payload.size == SIZE_UNKNOWN || payload.size == data->len);
		for (size_t i = 0; i < DIGESTS; i++)
			require_sum(&payload.digests[i].expected, data);
	}
	payload_free(&payload);
	return ret ? error.status : 200;
}

static void try_body(const struct fields *headers, struct input body)
{
	const char *mode = fields_get(headers, PAYLOAD_HASH_HEADER);
	bool is_chunked = skip_prefix(mode, "STREAMING-");
	struct strbuf at_once = { 0 }, in_pieces = { 0 };
	struct plain plain = { .chain = first_link };
	struct input wire = body;
	unsigned status;

	while (is_chunked && body.len)
		(plain.ended ? pass_trailer : pass_chunk)(&plain, &body);
	if (is_chunked)
		wire = input_in(&plain.wire);
	status = decode(headers, wire, SIZE_MAX, &at_once);
	require(decode(headers, wire, 1 + wire.len % 7, &in_pieces) == status);
	if (status == 200) {
		require(same_bytes(input_in(&at_once), input_in(&in_pieces)));
		require(same_bytes(input_in(&at_once), is_chunked ? input_in(&plain.data) : wire));
		require(!is_chunked || plain.ended);
		require(!plain.forged || !skip_prefix(mode, "STREAMING-AWS4"));
	}
	strbuf_free(&in_pieces);
	strbuf_free(&at_once);
	strbuf_free(&plain.trailer);
	strbuf_free(&plain.data);
	strbuf_free(&plain.wire);
}

void fuzz_one(struct input input)
{
	struct fields headers = { 0 };

	take_fields(&input, &headers);
	if (!fields_get(&headers, PAYLOAD_HASH_HEADER)) /* without it, no request is signed */
		fields_add(&headers, PAYLOAD_HASH_HEADER, SIGV4_UNSIGNED_PAYLOAD);
	try_body(&headers, input);
	fields_free(&headers);
}
