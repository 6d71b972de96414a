#include "transport/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* The length of YYYYMMDD. */
	DAY_LEN = 8,
	REMEMBERED_MAX = 64
};

static int by_name_then_value(const void *left, const void *right)
{
	const struct field *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	return order ? order : strcmp(a->value, b->value);
}

void sigv4_query(struct strbuf *sb, const struct fields *query)
{
	struct strbuf name = { 0 }, value = { 0 };
	struct fields encoded = { 0 };

	for (size_t i = 0; i < query->count; i++) {
		strbuf_truncate(&name, 0);
		strbuf_truncate(&value, 0);
		uri_encode(&name, query->items[i].name);
		uri_encode(&value, query->items[i].value);
		fields_add(&encoded, strbuf_str(&name), strbuf_str(&value));
	}
	if (encoded.count)
		qsort(encoded.items, encoded.count, sizeof(*encoded.items), by_name_then_value);
	for (size_t i = 0; i < encoded.count; i++)
		strbuf_printf(sb, "%s%s=%s", i ? "&" : "", encoded.items[i].name,
			      encoded.items[i].value);
	sb->failed |= query->failed || name.failed || value.failed || encoded.failed;
	fields_free(&encoded);
	strbuf_free(&value);
	strbuf_free(&name);
}

/* Compare two indexes into @items. Headers of the same name keep their original order. */
static int by_header_name(const void *left, const void *right, void *items)
{
	size_t a = *(const size_t *)left, b = *(const size_t *)right;
	const struct field *headers = items;
	int order = strcasecmp(headers[a].name, headers[b].name);

	return order ? order : (a > b) - (a < b);
}

static void add_lower(struct strbuf *sb, const char *text)
{
	size_t start = sb->len;

	strbuf_puts(sb, text);
	for (size_t i = start; i < sb->len; i++)
		sb->data[i] = tolower((unsigned char)sb->data[i]);
}

/* Append @text without its outer blanks, and with each inner run of blanks as one space. */
static void add_folded(struct strbuf *sb, const char *text)
{
	static const char blanks[] = " \t";

	text += strspn(text, blanks);
	while (*text) {
		size_t word = strcspn(text, blanks);

		strbuf_add(sb, text, word);
		text += word + strspn(text + word, blanks);
		if (*text)
			strbuf_puts(sb, " ");
	}
}

static void add_headers(struct strbuf *lines, struct strbuf *names, const struct fields *headers)
{
	size_t *order = calloc(headers->count + 1, sizeof(*order));
	const char *previous = NULL;

	lines->failed |= !order || headers->failed;
	if (!order)
		return;
	for (size_t i = 0; i < headers->count; i++)
		order[i] = i;
	qsort_r(order, headers->count, sizeof(*order), by_header_name, headers->items);
	for (size_t i = 0; i < headers->count; i++) {
		const struct field *header = &headers->items[order[i]];

		if (previous && strcasecmp(previous, header->name) == 0) {
			strbuf_puts(lines, ",");
		} else {
			strbuf_puts(lines, previous ? "\n" : "");
			strbuf_puts(names, previous ? ";" : "");
			add_lower(lines, header->name);
			add_lower(names, header->name);
			strbuf_puts(lines, ":");
		}
		add_folded(lines, header->value);
		previous = header->name;
	}
	strbuf_puts(lines, "\n");
	free(order);
}

static void add_scope(struct strbuf *sb, const struct sigv4_scope *scope)
{
	strbuf_printf(sb, "%.*s/%s/%s/aws4_request", DAY_LEN, scope->time, scope->region,
		      scope->service);
}

static int hmac(const void *key, size_t key_len, const char *data, size_t len,
		uint8_t out[SIGV4_KEY_SIZE])
{
	uint8_t mac[SIGV4_KEY_SIZE]; /* a temporary, because @out may be the same buffer as @key */

	if (!HMAC(EVP_sha256(), key, key_len, (const uint8_t *)data, len, mac, NULL))
		return -ENOMEM;
	memcpy(out, mac, sizeof(mac));
	return 0;
}

int sigv4_hash(const void *data, size_t len, char out[SIGV4_HEX_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (!SHA256(data, len, digest))
		return -ENOMEM;
	hex_encode(digest, sizeof(digest), out);
	return 0;
}

static int derive_key(const struct sigv4_scope *scope, const char *secret,
		      uint8_t key[SIGV4_KEY_SIZE])
{
	const char *steps[] = { scope->region, scope->service, "aws4_request" };
	struct strbuf seed = { 0 };
	int ret;

	strbuf_puts(&seed, "AWS4");
	strbuf_puts(&seed, secret);
	ret = strbuf_error(&seed);
	if (!ret)
		ret = hmac(seed.data, seed.len, scope->time, strnlen(scope->time, DAY_LEN), key);
	for (size_t i = 0; i < ARRAY_SIZE(steps) && !ret; i++)
		ret = hmac(key, SIGV4_KEY_SIZE, steps[i], strlen(steps[i]), key);
	strbuf_free(&seed);
	return ret;
}

/* Return: whether all of @text fits in @out. */
static bool remember(char out[REMEMBERED_MAX], const char *text)
{
	return memccpy(out, text, '\0', REMEMBERED_MAX);
}

/*
 * A key takes four HMACs to derive and lasts for a day, so each thread remembers its last one.
 * Inputs that are too long to remember are derived every time.
 */
int sigv4_key(const struct sigv4_scope *scope, const char *secret, uint8_t key[SIGV4_KEY_SIZE])
{
	static _Thread_local struct {
		char day[DAY_LEN + 1], region[REMEMBERED_MAX], service[REMEMBERED_MAX];
		char secret[REMEMBERED_MAX];
		uint8_t key[SIGV4_KEY_SIZE];
		bool valid;
	} last;
	int ret;

	if (last.valid && strncmp(last.day, scope->time, DAY_LEN) == 0 &&
	    strcmp(last.region, scope->region) == 0 && strcmp(last.service, scope->service) == 0 &&
	    strcmp(last.secret, secret) == 0) {
		memcpy(key, last.key, SIGV4_KEY_SIZE);
		return 0;
	}
	ret = derive_key(scope, secret, key);
	if (ret)
		return ret;
	memcpy(last.key, key, SIGV4_KEY_SIZE);
	snprintf(last.day, sizeof(last.day), "%.*s", DAY_LEN, scope->time);
	last.valid = remember(last.region, scope->region) &&
		     remember(last.service, scope->service) && remember(last.secret, secret);
	return 0;
}

int sigv4_sign(const struct sigv4_scope *scope, const uint8_t key[SIGV4_KEY_SIZE],
	       const char *algorithm, const char *tail, char out[SIGV4_HEX_SIZE])
{
	struct strbuf text = { 0 };
	uint8_t mac[SIGV4_KEY_SIZE];
	int ret;

	strbuf_printf(&text, "%s\n%s\n", algorithm, scope->time);
	add_scope(&text, scope);
	strbuf_printf(&text, "\n%s", tail);
	ret = strbuf_error(&text);
	if (!ret)
		ret = hmac(key, SIGV4_KEY_SIZE, text.data, text.len, mac);
	if (!ret)
		hex_encode(mac, sizeof(mac), out);
	strbuf_free(&text);
	return ret;
}

static int sign_request(const struct sigv4_request *req, const char *secret, struct strbuf *names,
			char out[SIGV4_HEX_SIZE])
{
	struct strbuf canonical = { 0 };
	uint8_t key[SIGV4_KEY_SIZE];
	char hash[SIGV4_HEX_SIZE];
	int ret;

	strbuf_printf(&canonical, "%s\n%s\n", req->method, req->path);
	sigv4_query(&canonical, req->query);
	strbuf_puts(&canonical, "\n");
	add_headers(&canonical, names, req->headers);
	strbuf_printf(&canonical, "\n%s\n%s", strbuf_str(names), req->payload_hash);
	ret = canonical.failed || names->failed ? -ENOMEM : 0;
	if (!ret)
		ret = sigv4_hash(canonical.data, canonical.len, hash);
	if (!ret)
		ret = sigv4_key(&req->scope, secret, key);
	if (!ret)
		ret = sigv4_sign(&req->scope, key, SIGV4_ALGORITHM, hash, out);
	strbuf_free(&canonical);
	return ret;
}

int sigv4_signature(const struct sigv4_request *req, const char *secret, char out[SIGV4_HEX_SIZE])
{
	struct strbuf names = { 0 };
	int ret = sign_request(req, secret, &names, out);

	strbuf_free(&names);
	return ret;
}

int sigv4_authorization(struct strbuf *sb, const struct sigv4_request *req, const char *access_key,
			const char *secret)
{
	char signature[SIGV4_HEX_SIZE];
	struct strbuf names = { 0 };
	int ret = sign_request(req, secret, &names, signature);

	if (!ret) {
		strbuf_printf(sb, SIGV4_ALGORITHM " Credential=%s/", access_key);
		add_scope(sb, &req->scope);
		strbuf_printf(sb, ", SignedHeaders=%s, Signature=%s", strbuf_str(&names),
			      signature);
		ret = strbuf_error(sb);
	}
	strbuf_free(&names);
	return ret;
}
