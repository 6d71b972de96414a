#include "backend/upstream/request_body.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CHUNK_SIZE MIB
#define LINE_SIZE 160

/*
 * Format the line that starts the chunk at @offset, after the CRLF that ends any previous chunk.
 * Return: the length of the text.
 */
static size_t chunk_line(const struct upstream_body *body, uint64_t offset, char out[LINE_SIZE])
{
	return snprintf(out, LINE_SIZE, "%s%" PRIx64 "\r\n", offset ? "\r\n" : "",
			(uint64_t)MIN(body->size - offset, CHUNK_SIZE));
}

/* Format the final, empty chunk and the trailer. Return: the length of the text. */
static size_t last_lines(const struct upstream_body *body, const struct checksum_value *checksum,
			 char out[LINE_SIZE])
{
	char text[CHECKSUM_VALUE_TEXT_SIZE];

	checksum_value_format(checksum, text);
	return snprintf(out, LINE_SIZE, "%s0\r\n%s:%s\r\n\r\n", body->size ? "\r\n" : "",
			checksum_info(checksum->kind)->header, text);
}

uint64_t upstream_body_add_headers(const struct upstream_body *body, struct fields *headers)
{
	const char *encoding = fields_get(headers, "content-encoding");
	struct strbuf encodings = { 0 };
	uint64_t len = body->size;
	char line[LINE_SIZE];

	if (!body->trailer)
		return len;
	strbuf_printf(&encodings, "%s%saws-chunked", encoding ?: "", encoding ? "," : "");
	fields_set(headers, "content-encoding", strbuf_str(&encodings));
	headers->failed |= encodings.failed;
	strbuf_free(&encodings);
	fields_add(headers, "x-amz-trailer", checksum_info(body->trailer)->header);
	fields_addf(headers, "x-amz-decoded-content-length", "%" PRIu64, body->size);
	for (uint64_t offset = 0; offset < body->size; offset += CHUNK_SIZE)
		len += chunk_line(body, offset, line);
	return len + last_lines(body, &(struct checksum_value){ .kind = body->trailer }, line);
}

static int send_data(struct upstream_body *body, const char *data, size_t len, struct err *err)
{
	char line[LINE_SIZE];
	int ret = 0;

	for (size_t piece; len && !ret; data += piece, len -= piece, body->sent += piece) {
		size_t inside = body->sent % CHUNK_SIZE;

		piece = body->trailer ? MIN(len, CHUNK_SIZE - inside) : len;
		if (body->trailer && !inside)
			ret = s3_relay_call_write(body->relay_call, line,
						  chunk_line(body, body->sent, line), err);
		if (!ret)
			ret = s3_relay_call_write(body->relay_call, data, piece, err);
	}
	return ret;
}

int upstream_body_write(struct upstream_body *body, const char *data, size_t len, struct err *err)
{
	if (len && body->sent + len == body->size)
		body->last = data[--len];
	return send_data(body, data, len, err);
}

int upstream_body_finish(struct upstream_body *body, const struct checksum_value *checksum,
			 struct err *err)
{
	int ret = send_data(body, &body->last, !!body->size, err);
	char lines[LINE_SIZE];

	if (!ret && body->trailer)
		ret = s3_relay_call_write(body->relay_call, lines,
					  last_lines(body, checksum, lines), err);
	return ret ?: s3_relay_call_finish(body->relay_call, err);
}
