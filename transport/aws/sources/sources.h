/*
 * sources.h: the interface that every source of credentials implements, one source to a file.
 *
 * Each function gets keys once. On success *@out holds one reference. On failure the message in
 * @fetch->err names the source, says what to do, and contains no secret.
 *
 * Threading: any thread but an HTTP I/O thread, because these functions sleep.
 */
#pragma once

#include "aws/keys/keys.h"
#include "http/http.h"
#include "transport/aws.h"

/* The context of one fetch. */
struct aws_fetch {
	struct http_engine *http;
	int64_t deadline;
	/* Setting this kills a credential_process. To end an HTTP request, cancel @http instead. */
	const atomic_bool *cancelled;
	struct err *err;
};

int aws_fetch_from_file(const struct aws_fetch *fetch, const struct aws_source *source,
			struct aws_keys **out);
int aws_fetch_from_process(const struct aws_fetch *fetch, const struct aws_source *source,
			   struct aws_keys **out);
int aws_fetch_from_container(const struct aws_fetch *fetch, const struct aws_source *source,
			     struct aws_keys **out);
int aws_fetch_from_instance(const struct aws_fetch *fetch, const struct aws_source *source,
			    struct aws_keys **out);
int aws_fetch_by_web_identity(const struct aws_fetch *fetch, const struct aws_source *source,
			      struct aws_keys **out);

/* @base_keys are the keys of @source->base, with which the request is signed. */
int aws_fetch_by_assume_role(const struct aws_fetch *fetch, const struct aws_source *source,
			     const struct aws_keys *base_keys, struct aws_keys **out);
