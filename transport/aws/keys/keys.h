/*
 * keys.h: one set of credentials ("keys"), and parsers for the formats in which they arrive.
 *
 * Ownership: reference counted. A function that creates keys sets *@out only on success, and the
 *            caller then owns one reference.
 * Threading: any thread. The strings never change.
 *
 * Error messages never quote the input, which may contain a secret.
 */
#pragma once

#include <stdatomic.h>
#include <time.h>

#include "aws/config/ini.h"
#include "transport/sigv4.h"

struct aws_keys {
	const char *access_key, *secret_key;
	const char *token;    /* the session token, or NULL */
	time_t expire_at;     /* 0 if they never expire */
	atomic_bool accepted; /* the store has accepted them at least once */
	atomic_uint references;
	size_t size;
	char text[];
};

/* Whether @text is non-empty and has no control characters, nor spaces unless @with_blanks. */
bool aws_is_text(const char *text, bool with_blanks);

/*
 * @token may be NULL or empty. Return: 0, -ENOMEM, or -EBADMSG if the access key or the secret is
 * missing, or if any of the three strings has a forbidden character.
 */
int aws_keys_create(const char *access_key, const char *secret_key, const char *token,
		    struct aws_keys **out, struct err *err);

/* Take and drop a reference. Both accept NULL. */
struct aws_keys *aws_keys_get(struct aws_keys *keys);
void aws_keys_put(struct aws_keys *keys);

bool aws_keys_equal(const struct aws_keys *a, const struct aws_keys *b);

/* If the section has no keys at all, this returns 0 and leaves *@out unchanged. */
int aws_keys_from_ini(const struct aws_ini *ini, struct aws_section section, struct aws_keys **out,
		      struct err *err);

/* JSON comes from a credential_process, a container endpoint or instance metadata; XML from STS. */
int aws_keys_from_json(const struct strbuf *json, struct aws_keys **out, struct err *err);
int aws_keys_from_xml(const struct strbuf *xml, struct aws_keys **out, struct err *err);

/*
 * Sign @request, and add the session token and the Authorization header to @headers. @headers must
 * be the list that @request->headers points to.
 */
int aws_keys_sign(const struct aws_keys *keys, const struct sigv4_request *request,
		  struct fields *headers);
