#include "s3/request/sigv4_verify.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "rdma/fabrics.h"

/* The SHA-256 of no data. */
#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum {
	SKEW_MAX = 15 * 60, /* seconds by which a client's clock may differ from ours */
	DAY_LEN = 8,
};

/* The pieces of an Authorization header. */
struct authorization {
	char *access_key, *day, *region, *service, *terminator;
	char *signed_headers, *signature;
};

/* Cut @text at its last slash. Return: what followed the slash, or NULL if there is none. */
static char *cut_last(char *text)
{
	char *slash = strrchr(text, '/');

	if (!slash)
		return NULL;
	*slash = '\0';
	return slash + 1;
}

static bool parse_authorization(char *text, struct authorization *auth)
{
	char *rest;

	for (char *name = strtok_r(text, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
		char *value = name;

		strsep(&value, "=");
		if (strcmp(name, "Credential") == 0)
			auth->access_key = value;
		else if (strcmp(name, "SignedHeaders") == 0)
			auth->signed_headers = value;
		else if (strcmp(name, "Signature") == 0)
			auth->signature = value;
	}
	if (!auth->access_key || !auth->signed_headers || !auth->signature)
		return false;
	auth->terminator = cut_last(auth->access_key);
	auth->service = cut_last(auth->access_key);
	auth->region = cut_last(auth->access_key);
	auth->day = cut_last(auth->access_key);
	return auth->day && auth->region && auth->service && auth->terminator &&
	       strcmp(auth->service, "s3") == 0 && strcmp(auth->terminator, "aws4_request") == 0;
}

static bool is_listed(const char *list, const char *name)
{
	while (*list) {
		size_t len = strcspn(list, ";");

		if (len == strlen(name) && strncasecmp(list, name, len) == 0)
			return true;
		list += len + (list[len] == ';');
	}
	return false;
}

/*
 * Copy the headers named in @list to @out, and fail if a header that must be signed is not in
 * @list.
 */
static int gather_signed(const struct fields *headers, const char *list, struct fields *out,
			 struct s3_error *error)
{
	if (!is_listed(list, "host"))
		return s3_error_set(error, S3_ERR_ACCESS_DENIED, "the header host is not signed");
	for (size_t i = 0; i < headers->count; i++) {
		const struct field *header = &headers->items[i];

		if (is_listed(list, header->name))
			fields_add(out, header->name, header->value);
		else if (strncasecmp(header->name, "x-amz-", 6) == 0 ||
			 is_token_header(header->name))
			return s3_error_set(error, S3_ERR_ACCESS_DENIED,
					    "the header %s is not signed", header->name);
	}
	return 0;
}

/*
 * Check the request's time, and the day and region of its credential. Save the time and region in
 * @out.
 */
static int check_scope(const struct authorization *auth, const char *time, time_t now,
		       struct signature_chain *out, struct s3_error *error)
{
	char ours[DATE_SIZE];
	time_t then;

	if (!time || strlen(time) != sizeof(out->time) - 1 || date_parse(DATE_AMZ, time, &then))
		return s3_error_set(error, S3_ERR_ACCESS_DENIED,
				    "x-amz-date is missing or malformed");
	if (strlen(auth->day) != DAY_LEN || strncmp(auth->day, time, DAY_LEN) != 0)
		return s3_error_set(error, S3_ERR_AUTHORIZATION_MALFORMED,
				    "the day of the credential is not that of x-amz-date");
	if (strlen(auth->region) >= sizeof(out->region))
		return s3_error_set(error, S3_ERR_AUTHORIZATION_MALFORMED,
				    "the region is too long");
	if (llabs(then - now) > SKEW_MAX) {
		date_format(DATE_AMZ, now, ours);
		return s3_error_set(error, S3_ERR_TIME_SKEWED,
				    "the request's time %s is over 15 minutes from ours, %s", time,
				    ours);
	}
	stpcpy(out->time, time);
	stpcpy(out->region, auth->region);
	return 0;
}

static struct sigv4_scope scope_of(const struct signature_chain *signature)
{
	return (struct sigv4_scope){ signature->time, signature->region, "s3" };
}

/* Compare in constant time, so that the timing does not reveal how much of a signature is right. */
static int compare(const char *expected, const char *claimed, const char *what,
		   struct s3_error *error)
{
	if (strlen(claimed) == SIGV4_HEX_SIZE - 1 &&
	    !CRYPTO_memcmp(expected, claimed, SIGV4_HEX_SIZE))
		return 0;
	return s3_error_set(error, S3_ERR_SIGNATURE_MISMATCH,
			    "the signature of the %s is wrong; check the secret key", what);
}

static int check_signature(const struct signed_request *req, const struct authorization *auth,
			   const char *secret, struct signature_chain *out, struct s3_error *error)
{
	struct fields headers = { 0 };
	const struct sigv4_request signable = {
		.scope = scope_of(out),
		.method = req->method,
		.path = req->path,
		.query = req->query,
		.headers = &headers,
		.payload_hash = fields_get(req->headers, PAYLOAD_HASH_HEADER),
	};
	int ret;

	if (!signable.payload_hash)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST,
				    PAYLOAD_HASH_HEADER " is missing");
	ret = gather_signed(req->headers, auth->signed_headers, &headers, error);
	if (!ret && (sigv4_signature(&signable, secret, out->last) ||
		     (skip_prefix(signable.payload_hash, "STREAMING-AWS4") &&
		      sigv4_key(&signable.scope, secret, out->key))))
		ret = s3_error_nomem(error);
	fields_free(&headers);
	return ret ?: compare(out->last, auth->signature, "request", error);
}

int sigv4_verify_request(const struct signed_request *req, const struct key_pair *keys, time_t now,
			 struct signature_chain *out, struct s3_error *error)
{
	const char *header = fields_get(req->headers, "authorization");
	struct authorization auth = { 0 };
	char *text;
	int ret;

	if (!header &&
	    (fields_get(req->query, "X-Amz-Signature") || fields_get(req->query, "Signature")))
		return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED,
				    "presigned URLs are not supported");
	if (!header)
		return s3_error_set(error, S3_ERR_ACCESS_DENIED, "the request is not signed");
	header = skip_prefix(header, SIGV4_ALGORITHM " ");
	if (!header)
		return s3_error_set(error, S3_ERR_INVALID_REQUEST, "sign with " SIGV4_ALGORITHM);
	text = strdup(header);
	if (!text)
		return s3_error_nomem(error);
	if (!parse_authorization(text, &auth))
		ret = s3_error_set(
			error, S3_ERR_AUTHORIZATION_MALFORMED,
			"Authorization needs a Credential for s3, SignedHeaders and a Signature");
	else if (strcmp(auth.access_key, keys->access_key) != 0)
		ret = s3_error_set(error, S3_ERR_INVALID_ACCESS_KEY, "the access key is unknown");
	else
		ret = check_scope(&auth, fields_get(req->headers, "x-amz-date"), now, out, error);
	if (!ret)
		ret = check_signature(req, &auth, keys->secret, out, error);
	free(text);
	return ret;
}

static int verify_next_in_chain(struct signature_chain *chain, const char *algorithm,
				const char *between, const char *hash, const char *claimed,
				struct s3_error *error)
{
	const struct sigv4_scope scope = scope_of(chain);
	char tail[3 * SIGV4_HEX_SIZE];

	snprintf(tail, sizeof(tail), "%s\n%s%s", chain->last, between, hash);
	if (sigv4_sign(&scope, chain->key, algorithm, tail, chain->last))
		return s3_error_nomem(error);
	return compare(chain->last, claimed, "body", error);
}

int sigv4_verify_chunk(struct signature_chain *chain, const char *hash, const char *claimed,
		       struct s3_error *error)
{
	return verify_next_in_chain(chain, SIGV4_ALGORITHM "-PAYLOAD", EMPTY_HASH "\n", hash,
				    claimed, error);
}

int sigv4_verify_trailer(struct signature_chain *chain, const char *hash, const char *claimed,
			 struct s3_error *error)
{
	return verify_next_in_chain(chain, SIGV4_ALGORITHM "-TRAILER", "", hash, claimed, error);
}
