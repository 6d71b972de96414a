/*
 * Fuzzes the gateway's requests: targets, queries, signatures, ranges, conditions, copy sources and
 * XML.
 *
 * The input has one of two forms. It may be requests as in gateway_fixture.h, separated by lines of
 * "---". Or it may be a line with an object's size, followed by headers. Those go straight to the
 * header parsers, which is much faster.
 */
#include "gateway_fixture.h"

#include "base/parse.h"
#include "s3/request/request.h"

#define REQUESTS_MAX 6

static void try_range(const char *header, uint64_t size)
{
	struct byte_range range;
	struct s3_error error;
	uint64_t first, last;
	char *rest;

	if (range_resolve(header, size, &range, &error)) {
		require(header && error.status == 416);
		return;
	}
	if (!range.partial) {
		require(range.first == 0 && range.len == size);
		return;
	}
	header = header ? skip_prefix(header, "bytes=") : NULL;
	require(header && !header[strspn(header, "0123456789-")]);
	if (*header == '-') {
		first = size - MIN(size, strtoull(header + 1, NULL, 10));
		last = size - 1;
	} else {
		first = strtoull(header, &rest, 10);
		last = rest[1] ? MIN(size - 1, strtoull(rest + 1, NULL, 10)) : size - 1;
	}
	require(first < size && first <= last);
	require(range.first == first && range.len == last - first + 1);
}

static bool may_name(const char *list, const char *etag)
{
	return same_text(list, "*") || strstr(list, etag);
}

static void try_conditions(const struct conditional_headers *conditions)
{
	const struct object_info info = { .mtime = FUZZ_NOW, .etag = "e-1" };
	const char *match = conditions->match, *none_match = conditions->none_match;
	struct s3_error error;

	if (!preconditions_check_write(conditions, &info, &error)) {
		require(!match || may_name(match, info.etag));
		require(!none_match || !same_text(none_match, "*"));
	}
	require(!preconditions_check_write(conditions, NULL, &error) == !match);
	if (!preconditions_check_read(conditions, &info, &error))
		require(!match || may_name(match, info.etag));
	else if (error.status == 304 && none_match)
		require(may_name(none_match, info.etag));
}

static void try_headers(struct input input, uint64_t size)
{
	const struct key_pair keys = { "id", "secret" };
	struct client_request req = { 0 };
	const struct signed_request signable = { "GET", "/", &req.query, &req.headers };
	struct conditional_headers conditions;

	take_fields(&input, &req.headers);
	conditions = request_conditions(&req);
	try_range(request_header(&req, "range"), size);
	try_conditions(&conditions);
	require(sigv4_verify_request(&signable, &keys, FUZZ_NOW, &req.signature, &req.error) != 0);
	require(req.error.status == 400 || req.error.status == 403);
	fields_free(&req.headers);
}

static void try_requests(struct input input)
{
	for (unsigned i = 0; i < REQUESTS_MAX && input.len; i++) {
		unsigned status = fixture_request(take_until(&input, "\n---\n"));

		/* Nothing is wrong with the disk, so no request may be blamed on the gateway. */
		require(status < 500 || status == 501);
	}
	fixture_reset();
}

void fuzz_one(struct input input)
{
	struct input rest = input, line = take_until(&rest, "\n");
	uint64_t size;

	if (parse_digits(line.data, line.len, 10, &size))
		try_requests(input);
	else
		try_headers(rest, size);
}
