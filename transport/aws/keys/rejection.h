/*
 * rejection.h: works out from a server's error code which part of the credentials is at fault, and
 * advises the user.
 */
#pragma once

#include "base/strbuf.h"
#include "transport/aws.h"

enum aws_blame {
	AWS_BLAME_NOTHING, /* the error is not about the keys */
	AWS_BLAME_ID,	   /* the access key id is unknown */
	AWS_BLAME_SECRET,  /* the signature is wrong */
	AWS_BLAME_TOKEN,   /* the session token is invalid or has expired */
};

/* @code is the error code in a reply from S3 or STS, such as "ExpiredToken". */
enum aws_blame aws_blame_of(const char *code);

/* Append advice for the user, given that a server has rejected the keys from @source. */
void aws_advise(const struct aws_source *source, enum aws_blame blame, struct strbuf *out);
