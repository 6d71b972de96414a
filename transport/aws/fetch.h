/*
 * fetch.h: getting keys from a source, once.
 *
 * Threading: any thread but an I/O thread, as these sleep. A message names the source, says what
 *            to do, and holds no secret.
 */
#pragma once

#include "aws/keys/keys.h"
#include "http/http.h"
#include "transport/aws.h"

#define AWS_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct aws_fetch {
	struct http_engine *http;
	int64_t deadline;
	const atomic_bool *cancelled; /* ends a process, as cancelling @http ends a request */
	struct err *err;
};

/* *@out stays as it is for AWS_ANONYMOUS. */
int aws_fetch(const struct aws_fetch *fetch, const struct aws_source *source,
	      struct aws_keys **out);

/* What a server has found fault with. */
enum aws_blame {
	AWS_BLAME_NOTHING,
	AWS_BLAME_ID,
	AWS_BLAME_SECRET,
	AWS_BLAME_TOKEN,
};

enum aws_blame aws_blame_of(const char *code);

/* Append what to do about keys from @source that are to blame. */
void aws_advise(const struct aws_source *source, enum aws_blame blame, struct strbuf *out);

/* process.c */
int aws_fetch_from_process(const struct aws_fetch *fetch, const struct aws_source *source,
			   struct aws_keys **out);

/* remote.c */
int aws_fetch_from_sts(const struct aws_fetch *fetch, const struct aws_source *source,
		       struct aws_keys **out);
int aws_fetch_from_container(const struct aws_fetch *fetch, const struct aws_source *source,
			     struct aws_keys **out);
int aws_fetch_from_instance(const struct aws_fetch *fetch, const struct aws_source *source,
			    struct aws_keys **out);
