#include "addressing.h"

#include <regex.h>
#include <stdio.h>
#include <string.h>

/*
 * The form of an AWS region name. The pattern is strict because the region goes into a host name,
 * where other text could address somebody else's bucket. For example, s3.s3.amazonaws.com is the
 * bucket "s3".
 */
#define AWS_REGION "[a-z]{2}(-[a-z]+)+-[0-9]+"
#define LABEL "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"

static bool matches(const char *pattern, const char *text)
{
	regex_t compiled;
	bool found;

	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
		return false;
	found = regexec(&compiled, text, 0, NULL, 0) == 0;
	regfree(&compiled);
	return found;
}

bool s3_is_region_name(const char *text)
{
	return strlen(text) < S3_REGION_SIZE && matches("^[A-Za-z0-9._-]+$", text);
}

bool s3_aws_origin(const char *origin, const char *region, char out[S3_AWS_ORIGIN_SIZE])
{
	if (strlen(region) >= S3_REGION_SIZE || !matches("^" AWS_REGION "$", region) ||
	    !matches("^https://s3(\\." AWS_REGION ")?\\.amazonaws\\.com$", origin))
		return false;
	snprintf(out, S3_AWS_ORIGIN_SIZE, "https://s3.%s.amazonaws.com", region);
	return true;
}

/*
 * By default a bucket with a dot in its name uses path style, because AWS's wildcard certificates
 * cover only one label.
 */
bool s3_is_virtual(enum aws_addressing addressing, const struct http_url *url, const char *bucket)
{
	union net_addr addr;

	if (addressing == AWS_ADDRESSING_PATH || net_addr_parse(url->host, 0, &addr) == 0 ||
	    !matches("^" LABEL "(\\." LABEL ")*$", bucket))
		return false;
	return addressing == AWS_ADDRESSING_VIRTUAL ||
	       (!strchr(bucket, '.') &&
		matches("^s3([.-][a-z0-9.-]+)?\\.amazonaws\\.com(\\.cn)?$", url->host));
}

void s3_add_origin(struct strbuf *url, const struct s3_endpoint *endpoint, const char *origin)
{
	const char *host = strrchr(origin, '/') + 1;

	strbuf_add(url, origin, host - origin);
	if (endpoint->virtual_host)
		strbuf_printf(url, "%s.", endpoint->pool->bucket);
	strbuf_puts(url, host);
}
