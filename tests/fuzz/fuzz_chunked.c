/*
 * Fuzzes the gateway's request bodies: aws-chunked framing, chunk signatures, trailers and digests.
 *
 * The input is headers, an empty line and a body. In the body, $SIGN is replaced by the correct
 * signature for its chunk or trailer. If the gateway accepts the body, its decoded bytes must be
 * the same as those of the simple reference decoder in this file.
 */
#include "fuzz.h"

#include <stdio.h>

#include "s3/request/payload.h"

#define TRAILER_SIGNATURE "x-amz-trailer-signature:"

static const struct signature_chain seed_signature = {
	"20130524T000000Z", "us-east-1", { 1 }, "seed"
};

/*
 * The reference decoder, which is more lenient than the gateway's. It also fills in $SIGN: @wire is
 * the body to give the gateway, and @forged is set if a signature in it is wrong.
 */
struct reference_decoder {
	struct signature_chain chain;
	struct strbuf wire, data, trailer;
	bool ended, forged;
};

static void sign_next(struct reference_decoder *decoder, const char *algorithm, bool of_chunk,
		      struct input data)
{
	const struct sigv4_scope scope = { decoder->chain.time, decoder->chain.region, "s3" };
	char nothing[SIGV4_HEX_SIZE], hash[SIGV4_HEX_SIZE], tail[4 * SIGV4_HEX_SIZE];

	require(!sigv4_hash("", 0, nothing) && !sigv4_hash(data.data, data.len, hash));
	snprintf(tail, sizeof(tail), "%s\n%s%s%s", decoder->chain.last, of_chunk ? nothing : "",
		 of_chunk ? "\n" : "", hash);
	require(!sigv4_sign(&scope, decoder->chain.key, algorithm, tail, decoder->chain.last));
}

static void emit_signed(struct reference_decoder *decoder, struct input line)
{
	struct fields variables = { 0 };
	size_t start = decoder->wire.len;

	fields_add(&variables, "SIGN", decoder->chain.last);
	expand(line, &variables, &decoder->wire);
	decoder->forged |= !strstr(strbuf_str(&decoder->wire) + start, decoder->chain.last);
	fields_free(&variables);
}

/* Consume one line, including its line feed if it has one. */
static struct input take_whole_line(struct input *body)
{
	const char *end = memchr(body->data, '\n', body->len);

	return take_bytes(body, end ? (size_t)(end + 1 - body->data) : body->len);
}

static void emit(struct reference_decoder *decoder, struct input bytes)
{
	strbuf_add(&decoder->wire, bytes.data, bytes.len);
}

static void decode_chunk(struct reference_decoder *decoder, struct input *body)
{
	struct input line = take_whole_line(body);
	char *text = text_of(line);
	uint64_t size = strtoull(text, NULL, 16);
	struct input data = take_bytes(body, size);

	sign_next(decoder, SIGV4_ALGORITHM "-PAYLOAD", true, data);
	emit_signed(decoder, line);
	emit(decoder, data);
	strbuf_add(&decoder->data, data.data, data.len);
	if (size)
		emit(decoder, take_whole_line(body));
	decoder->ended = !size;
	free(text);
}

static void decode_trailer(struct reference_decoder *decoder, struct input *body)
{
	struct input line = take_whole_line(body);
	char *text = text_of(line);
	size_t len = strlen(text);

	len -= len && text[len - 1] == '\n';
	len -= len && text[len - 1] == '\r';
	if (decoder->trailer.len && skip_prefix(text, TRAILER_SIGNATURE)) {
		sign_next(decoder, SIGV4_ALGORITHM "-TRAILER", false, input_in(&decoder->trailer));
		emit_signed(decoder, line);
	} else {
		emit(decoder, line);
		if (len)
			strbuf_printf(&decoder->trailer, "%.*s\n", (int)len, text);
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

/* Feed @wire to the gateway's decoder in pieces of @step bytes. Return: the HTTP status. */
static unsigned decode(const struct fields *headers, struct input wire, size_t step,
		       struct strbuf *data)
{
	struct signature_chain chain = seed_signature;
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
	struct reference_decoder decoder = { .chain = seed_signature };
	struct input wire = body;
	unsigned status;

	while (is_chunked && body.len)
		(decoder.ended ? decode_trailer : decode_chunk)(&decoder, &body);
	if (is_chunked)
		wire = input_in(&decoder.wire);
	status = decode(headers, wire, SIZE_MAX, &at_once);
	require(decode(headers, wire, 1 + wire.len % 7, &in_pieces) == status);
	if (status == 200) {
		require(same_bytes(input_in(&at_once), input_in(&in_pieces)));
		require(same_bytes(input_in(&at_once),
				   is_chunked ? input_in(&decoder.data) : wire));
		require(!is_chunked || decoder.ended);
		require(!decoder.forged || !skip_prefix(mode, "STREAMING-AWS4"));
	}
	strbuf_free(&in_pieces);
	strbuf_free(&at_once);
	strbuf_free(&decoder.trailer);
	strbuf_free(&decoder.data);
	strbuf_free(&decoder.wire);
}

void fuzz_one(struct input input)
{
	struct fields headers = { 0 };

	take_fields(&input, &headers);
	if (!fields_get(&headers, PAYLOAD_HASH_HEADER)) /* every signed request has this header */
		fields_add(&headers, PAYLOAD_HASH_HEADER, SIGV4_UNSIGNED_PAYLOAD);
	try_body(&headers, input);
	fields_free(&headers);
}
