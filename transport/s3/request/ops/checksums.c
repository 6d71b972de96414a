/* The checksum of the data to send. It goes in a header, so a file takes a pass of its own. */
#include <stdlib.h>

#include "s3/client.h"

#define PIECE_SIZE (32 * KIB) /* small, as many parts are summed at once */

static int feed(struct checksum *sum, struct store_req *req, void *piece)
{
	for (uint64_t done = 0; done < req->data.len; done += PIECE_SIZE) {
		size_t len = MIN(PIECE_SIZE, req->data.len - done);
		int ret = http_read_file(req->fd, piece, len, req->offset + done, &req->reply.err);

		if (ret)
			return ret;
		checksum_update(sum, piece, len);
	}
	return 0;
}

static int checksum_file(enum checksum_kind kind, struct store_req *req,
			 char out[CHECKSUM_TEXT_SIZE])
{
	void *piece = malloc(PIECE_SIZE);
	uint8_t value[CHECKSUM_MAX];
	struct checksum sum;
	int ret = piece ? checksum_start(&sum, kind) : -ENOMEM;

	if (ret) {
		free(piece);
		return ret;
	}
	ret = feed(&sum, req, piece);
	base64_encode(value, checksum_finish(&sum, value), out);
	free(piece);
	return ret;
}

int s3_checksum_data(enum checksum_kind kind, struct store_req *req, char out[CHECKSUM_TEXT_SIZE])
{
	int ret = s3_sends_file(req) ? checksum_file(kind, req, out)
				     : checksum_text(kind, req->data.addr, req->data.len, out);

	return ret == -ENOMEM ? err_nomem(&req->reply.err) : ret;
}
