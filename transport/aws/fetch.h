/*
 * fetch.h: getting keys once from a source of any kind. credential_refresh.h keeps them current.
 *
 * Threading: any thread but an HTTP I/O thread, because a fetch sleeps.
 */
#pragma once

#include "aws/sources/sources.h"

/* For AWS_ANONYMOUS, this succeeds and leaves *@out unchanged. */
int aws_fetch(const struct aws_fetch *fetch, const struct aws_source *source,
	      struct aws_keys **out);
