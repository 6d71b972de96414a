#include "s3/request/aws_chunked.h"

#include <stdio.h>
#include <string.h>

#include "base/parse.h"

static int malformed(struct chunked_decoder *decoder, const char *why)
{
	return s3_error_set(decoder->error, S3_ERR_INVALID_REQUEST, "aws-chunked: %s", why);
}

static int end_chunk(struct chunked_decoder *decoder)
{
	uint8_t digest[CHECKSUM_MAX];
	char hash[SIGV4_HEX_SIZE];

	if (!decoder->chain)
		return 0;
	decoder->hashing = false;
	hex_encode(digest, checksum_finish(&decoder->hash, digest), hash);
	return sigv4_verify_chunk(decoder->chain, hash, decoder->claimed, decoder->error);
}

static int begin_chunk(struct chunked_decoder *decoder, const char *line)
{
	size_t digits = strcspn(line, ";");
	const char *claimed = skip_prefix(line + digits, ";chunk-signature=");

	if (parse_digits(line, digits, 16, &decoder->left))
		return malformed(decoder, "the size of a chunk is not a hex number");
	if (decoder->chain) {
		if (!claimed || strlen(claimed) != SIGV4_HEX_SIZE - 1)
			return malformed(decoder, "a chunk lacks its signature");
		stpcpy(decoder->claimed, claimed);
		if (checksum_start(&decoder->hash, CHECKSUM_SHA256))
			return s3_error_nomem(decoder->error);
		decoder->hashing = true;
	}
	decoder->state = decoder->left ? CHUNKED_DATA : CHUNKED_TRAILER;
	return decoder->left ? 0 : end_chunk(decoder);
}

/*
 * Handle a line after the last chunk. Blank lines are skipped, since clients differ in where they
 * put them.
 */
static int take_trailer(struct chunked_decoder *decoder, const char *line)
{
	const char *claimed = skip_prefix(line, "x-amz-trailer-signature:");
	char text[CHUNKED_LINE_MAX + 1], hash[SIGV4_HEX_SIZE];

	if (!*line)
		return 0;
	if (claimed && decoder->chain && decoder->trailer[0] && !decoder->trailer_signed) {
		decoder->trailer_signed = true;
		if (sigv4_hash(text, snprintf(text, sizeof(text), "%s\n", decoder->trailer), hash))
			return s3_error_nomem(decoder->error);
		return sigv4_verify_trailer(decoder->chain, hash, claimed, decoder->error);
	}
	if (decoder->trailer[0] || !strchr(line, ':'))
		return malformed(decoder, "the last chunk is followed by more than one trailer");
	stpcpy(decoder->trailer, line);
	return 0;
}

static int take_line(struct chunked_decoder *decoder)
{
	size_t len = decoder->line_len;

	decoder->line_len = 0;
	decoder->line[len - (len && decoder->line[len - 1] == '\r')] = '\0';
	if (decoder->state == CHUNKED_SIZE)
		return begin_chunk(decoder, decoder->line);
	if (decoder->state == CHUNKED_TRAILER)
		return take_trailer(decoder, decoder->line);
	if (decoder->line[0])
		return malformed(decoder, "a chunk is longer than its size says");
	decoder->state = CHUNKED_SIZE;
	return end_chunk(decoder);
}

static int take_framing(struct chunked_decoder *decoder, char byte)
{
	if (byte == '\n')
		return take_line(decoder);
	if (!byte || decoder->line_len == CHUNKED_LINE_MAX - 1)
		return malformed(decoder, "there is data where a line of framing should be");
	decoder->line[decoder->line_len++] = byte;
	return 0;
}

static int take_data(struct chunked_decoder *decoder, const char *data, size_t len)
{
	if (decoder->hashing)
		checksum_update(&decoder->hash, data, len);
	decoder->left -= len;
	if (!decoder->left)
		decoder->state = CHUNKED_DATA_END;
	return decoder->data(decoder->ctx, data, len);
}

int chunked_feed(struct chunked_decoder *decoder, const char *data, size_t len)
{
	int ret = 0;

	for (size_t used; len && !ret; data += used, len -= used) {
		if (decoder->state == CHUNKED_DATA) {
			used = MIN(len, decoder->left);
			ret = take_data(decoder, data, used);
		} else {
			used = 1;
			ret = take_framing(decoder, *data);
		}
	}
	return ret;
}

int chunked_finish(struct chunked_decoder *decoder)
{
	if (decoder->state != CHUNKED_TRAILER || decoder->line_len)
		return s3_error_set(decoder->error, S3_ERR_INCOMPLETE_BODY,
				    "aws-chunked: the body is cut short");
	if (decoder->chain && decoder->trailer[0] && !decoder->trailer_signed)
		return malformed(decoder, "the trailer lacks its signature");
	return 0;
}

void chunked_free(struct chunked_decoder *decoder)
{
	uint8_t digest[CHECKSUM_MAX];

	if (decoder->hashing)
		checksum_finish(&decoder->hash, digest);
	decoder->hashing = false;
}
