/*
 * keys.h: one set of credentials, and the forms in which they come.
 *
 * Ownership: reference counted. Each maker gives one reference, and sets *@out only on success.
 * Threading: any thread. The strings never change.
 *
 * No message quotes what was being read.
 */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "aws/config/ini.h"
#include "transport/sigv4.h"

struct aws_keys {
	const char *access_key, *secret_key;
	const char *token;    /* or NULL */
	time_t expire_at;     /* or 0 */
	atomic_bool accepted; /* by the store, at least once */
	atomic_uint references;
	size_t size;
	char text[];
};

/* Whether @text is not empty, and could go in a header. */
bool aws_is_text(const char *text, bool with_blanks);

/* An empty @token is none. Return: 0, -ENOMEM, or -EBADMSG if something is missing or unfit. */
int aws_keys_create(const char *access_key, const char *secret_key, const char *token,
		    struct aws_keys **out, struct err *err);

/* These take NULL too. */
struct aws_keys *aws_keys_get(struct aws_keys *keys);
void aws_keys_put(struct aws_keys *keys);

bool aws_keys_equal(const struct aws_keys *a, const struct aws_keys *b);

/* A section with no keys at all is no failure, and leaves *@out alone. */
int aws_keys_from_ini(const struct aws_ini *ini, struct aws_section section, struct aws_keys **out,
		      struct err *err);

/* What a process, a container's agent or instance metadata gives; and what STS does. */
int aws_keys_from_json(const struct strbuf *json, struct aws_keys **out, struct err *err);
int aws_keys_from_xml(const struct strbuf *xml, struct aws_keys **out, struct err *err);

/* Add the token and the signature to @headers, which are those of @request. */
int aws_keys_sign(const struct aws_keys *keys, const struct sigv4_request *request,
		  struct fields *headers);
