#include "checksums.h"

#include <stdlib.h>
#include <string.h>

#include "common.h"

#define PIECE_SIZE (32 * KIB) /* small, since many parts may be checksummed at once */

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

void s3_note_checksum_echo(struct s3_call *call, bool echoed)
{
	enum s3_crc_support unknown = S3_CRC_UNKNOWN;

	/*
	 * Only a PUT can show that CRCs are ignored: a store may check a part's CRC without echoing
	 * it.
	 */
	if (call->req->op == STORE_PUT)
		call->s3->crc_support = echoed ? S3_CRC_CHECKED : S3_CRC_IGNORED;
	else if (echoed)
		atomic_compare_exchange_strong(&call->s3->crc_support, &unknown, S3_CRC_CHECKED);
}

int s3_check_checksum_echo(struct s3_call *call)
{
	const char *echo =
		*call->checksum
			? s3_reply_header(call, checksum_info(s3_checksum(call->s3))->header)
			: "";

	if (*call->checksum)
		s3_note_checksum_echo(call, *echo);
	if (!*echo || strcmp(echo, call->checksum) == 0)
		return 0;
	call->req->reply.corrupted = true;
	return s3_bad_reply(call, "has the checksum of other bytes");
}

/*
 * Whether an upload by RDMA should carry Content-MD5. The header helps with our gateway, which
 * passes it on to an upstream store that ignores CRCs. But servers of the dc fabric (the only
 * fabric with @header_varies) would check it against the empty HTTP body, and fail.
 */
static bool suits_token(const struct s3_call *call)
{
	return call->s3->crc_support == S3_CRC_IGNORED &&
	       !call->s3->dialect.fabric->ops->header_varies;
}

bool s3_wants_md5(const struct s3_call *call)
{
	if (!*call->checksum || !call->req->data.len || call->s3->crc_support == S3_CRC_CHECKED)
		return false;
	return skip_prefix(call->attempt.server->endpoint->url.origin, "http://") &&
	       (!s3_has_token(call) || suits_token(call));
}

int s3_take_md5(struct s3_call *call)
{
	struct store_req *req = call->req;
	int ret = s3_checksum_data(CHECKSUM_MD5, req, call->md5);

	return ret == -EOPNOTSUPP ? 0 : ret; /* a host in FIPS mode has no MD5 */
}

enum checksum_kind s3_reply_checksum(const struct s3_call *call)
{
	static const enum checksum_kind fast[] = { CHECKSUM_CRC32C, CHECKSUM_CRC32,
						   CHECKSUM_CRC64NVME };

	if (!s3_gets_whole(call) || s3_checksum(call->s3) == CHECKSUM_NONE ||
	    strcmp(s3_reply_header(call, "x-amz-checksum-type"), "COMPOSITE") == 0)
		return CHECKSUM_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(fast); i++) {
		const char *value = s3_reply_header(call, checksum_info(fast[i])->header);

		/*
		 * A value that ends in "-N" is a checksum of N parts' checksums, not of the data.
		 */
		if (*value && !strchr(value, '-'))
			return fast[i];
	}
	return CHECKSUM_NONE;
}
