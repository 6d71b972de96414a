/*
 * checksums.h: the checksums of uploads and downloads.
 *
 * An upload carries the configured checksum, usually a CRC. Some stores ignore that. Over plain
 * HTTP nothing else would protect the data, since the payload is not signed, so such uploads carry
 * Content-MD5 too. MD5 is slow, so it is dropped as soon as the store echoes a CRC.
 */
#pragma once

#include "s3/request/call.h"

/*
 * Compute the base64 checksum of the data that @req sends, from memory or from a file. The header
 * needs it before the body is sent, so a file is read an extra time for this. The reply's message
 * explains a failure.
 */
int s3_checksum_data(enum checksum_kind kind, struct store_req *req, char out[CHECKSUM_TEXT_SIZE]);

/*
 * Record whether the store checks CRCs. @echoed says whether the reply to @call repeated our
 * checksum header, as a store that checks it does.
 */
void s3_note_checksum_echo(struct s3_call *call, bool echoed);

/*
 * Return: -EBADMSG if the reply to an upload has a checksum that differs from the one sent, or else
 * 0.
 */
int s3_check_checksum_echo(struct s3_call *call);

/* Whether the current attempt should carry Content-MD5. */
bool s3_wants_md5(const struct s3_call *call);

/* Compute @call->md5. It stays empty on a host that has no MD5. */
int s3_take_md5(struct s3_call *call);

/*
 * Return: the kind of checksum that the reply to a GET can be verified by, or CHECKSUM_NONE. Only a
 * whole object has one.
 */
enum checksum_kind s3_reply_checksum(const struct s3_call *call);
