/*
 * reply.h: reads the HTTP reply to an attempt into the store reply.
 *
 * A 2xx status is not trusted by itself. The operation's reader in ops/ must also find that the
 * reply matches the request.
 */
#pragma once

#include "call.h"

enum s3_verdict s3_read_reply(struct s3_call *call);

/* Check the data of a successful GET against the checksum that s3_reply_checksum() names. */
enum s3_verdict s3_verify_reply(struct s3_call *call);
