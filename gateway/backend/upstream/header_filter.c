#include "backend/upstream/header_filter.h"

#include <string.h>

#include "common/s3_headers.h"
#include "transport/store.h"
#include "transport/token.h"

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
	while (*prefixes && strncasecmp(name, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

/* Whether this is one of our own headers that concern the store, which may be another gateway. */
static bool is_for_gateway(const char *name)
{
	return strcasecmp(name, PART_OFFSET_HEADER) == 0 ||
	       strcasecmp(name, NEW_TYPE_HEADER) == 0 || strcasecmp(name, RENAMES_HEADER) == 0 ||
	       strcasecmp(name, COMPARE_HEADER) == 0 || strcasecmp(name, SAME_AS_HEADER) == 0;
}

/* Every protocol for S3 over RDMA has "rdma" in the names of its token and reply headers. */
static bool is_about_rdma(const char *name)
{
	return strcasestr(name, "rdma") && !is_for_gateway(name) &&
	       strncasecmp(name, STORE_USER_META, strlen(STORE_USER_META)) != 0;
}

/*
 * The gateway signs every header that it forwards, and so vouches for it. It therefore forwards
 * only the headers that S3 defines, and a few of our own. Those in @own describe the
 * client's signature and the framing of its body, so the gateway sends its own values instead.
 */
static bool goes_upstream(const char *name)
{
	static const char *const known[] = {
		"cache-control", "content-", "expires", "if-", "range", "x-amz-", NULL,
	};
	static const char *const own[] = {
		"content-length",
		PAYLOAD_HASH_HEADER,
		"x-amz-date",
		"x-amz-decoded-content-length",
		"x-amz-trailer",
		"x-amz-security-token",
		NULL,
	};

	if (is_for_gateway(name))
		return true;
	return has_any_prefix(name, known) && !has_any_prefix(name, own) && !is_about_rdma(name);
}

void headers_for_upstream(const struct fields *given, struct fields *out)
{
	for (const struct field *each = given->items; each < given->items + given->count; each++) {
		if (strcmp(each->name, "content-encoding") == 0)
			add_content_encoding(out, each->value);
		else if (goes_upstream(each->name))
			fields_add(out, each->name, each->value);
	}
}

/*
 * The store's Date header is dropped in favour of the gateway's own. Clients use that header to
 * correct the time in their signatures, and the gateway checks that time against its own clock.
 */
void headers_for_client(const struct fields *given, struct fields *out)
{
	static const char *const own[] = {
		"alt-svc",
		"connection",
		"content-length",
		"date",
		"keep-alive",
		"proxy-",
		"strict-transport-security",
		"trailer",
		"transfer-encoding",
		"upgrade",
		NULL,
	};

	for (size_t i = 0; i < given->count; i++) {
		const struct field *header = &given->items[i];

		if (!has_any_prefix(header->name, own) && !is_about_rdma(header->name) &&
		    header_is_safe_to_send(header))
			fields_add(out, header->name, header->value);
	}
}
