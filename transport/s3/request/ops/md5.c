/*
 * Content-MD5, for stores that ignore our CRC. Over plain HTTP nothing else would guard an upload,
 * as its payload is not signed. MD5 is slow, so it ends as soon as the store repeats a CRC.
 */
#include "s3/client.h"

void s3_note_checksum_echo(struct s3_call *call, bool echoed)
{
	enum s3_crc_support unknown = S3_CRC_UNKNOWN;

	/* Only a PUT is conclusive: a store may check the CRC of a part, and not repeat it. */
	if (call->req->op == STORE_PUT)
		call->s3->crc_support = echoed ? S3_CRC_CHECKED : S3_CRC_IGNORED;
	else if (echoed)
		atomic_compare_exchange_strong(&call->s3->crc_support, &unknown, S3_CRC_CHECKED);
}

/* Our gateway passes it on to its upstream. The servers of dc would hold the empty body to it. */
static bool suits_token(const struct s3_call *call)
{
	return call->s3->crc_support == S3_CRC_IGNORED &&
	       !call->s3->dialect.fabric->ops->header_varies;
}

bool s3_wants_md5(const struct s3_call *call)
{
	if (!*call->checksum || !call->req->data.len || call->s3->crc_support == S3_CRC_CHECKED)
		return false;
	return skip_prefix(call->server->endpoint->url.origin, "http://") &&
	       (!call->with_token || suits_token(call));
}

int s3_take_md5(struct s3_call *call)
{
	struct store_req *req = call->req;
	int ret = s3_checksum_data(CHECKSUM_MD5, req, call->md5);

	return ret == -EOPNOTSUPP ? 0 : ret; /* a FIPS host has no MD5 */
}
