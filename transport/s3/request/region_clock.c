#include "region_clock.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "s3/client.h"

/* Any other label could make the name of somebody's bucket, such as s3.s3.amazonaws.com. */
#define AWS_REGION "[a-z]{2}(-[a-z]+)+-[0-9]+"
#define LABEL "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"

enum {
	CORRECTIONS_MAX = 3, /* of one request: the region, the clock, and one to spare */
	SKEW_SUSPECT = 240,  /* seconds; the strictest stores allow 300 */
};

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

bool s3_aws_origin(const char *origin, const char *region, char out[S3_AWS_ORIGIN_SIZE])
{
	if (strlen(region) >= S3_REGION_SIZE || !matches("^" AWS_REGION "$", region) ||
	    !matches("^https://s3(\\." AWS_REGION ")?\\.amazonaws\\.com$", origin))
		return false;
	snprintf(out, S3_AWS_ORIGIN_SIZE, "https://s3.%s.amazonaws.com", region);
	return true;
}

/* AWS's certificates cover one label more, so a name with a dot would not verify. */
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

struct s3_corrections s3_current_corrections(struct s3 *s3)
{
	LOCK_GUARD(&s3->region_clock.lock);

	return s3->region_clock.corrections;
}

static void move_to(struct s3 *s3, const char *region)
{
	struct s3_corrections *corrections = &s3->region_clock.corrections;
	DEFER_LOGS();
	LOCK_GUARD(&s3->region_clock.lock);

	if (strcmp(corrections->region, region) == 0)
		return;
	snprintf(corrections->region, sizeof(corrections->region), "%s", region);
	if (s3->pool.endpoint_count == 1)
		s3_aws_origin(s3->pool.endpoints->url.origin, region, corrections->origin);
	log_warn("the bucket is in region %s, so requests are now signed for that", region);
}

static bool correct_region(struct s3_call *call, const char *in_body)
{
	const struct http_reply *http = &call->http.reply;
	const char *region = fields_get(&http->headers, "x-amz-bucket-region") ?: in_body;

	if ((http->status / 100 != 3 && http->status != 400) || !*region ||
	    strlen(region) >= S3_REGION_SIZE || strcmp(region, s3_region(call)) == 0 ||
	    !matches("^[A-Za-z0-9._-]+$", region))
		return false;
	move_to(call->s3, region);
	return true;
}

static void set_skew(struct s3 *s3, int64_t skew)
{
	DEFER_LOGS();
	LOCK_GUARD(&s3->region_clock.lock);

	if (imaxabs(skew - s3->region_clock.corrections.skew) >= SKEW_SUSPECT)
		log_warn("the store's clock is %" PRId64
			 " s %s ours, so requests are now signed by that",
			 (int64_t)imaxabs(skew), skew < 0 ? "behind" : "ahead of");
	s3->region_clock.corrections.skew = skew;
}

/* The refusal of a HEAD has no code, so there the Date has to show that the clock is to blame. */
static bool correct_clock(struct s3_call *call, const char *code)
{
	const char *text = fields_get(&call->http.reply.headers, "date");
	bool blamed = strcmp(code, "RequestTimeTooSkewed") == 0, differs;
	time_t date;
	int64_t skew;

	if (!text || date_parse(DATE_HTTP, text, &date) ||
	    !(blamed || (!*code && call->http.reply.status == 403)))
		return false;
	skew = date - time(NULL);
	differs = imaxabs(skew - call->corrections.skew) >= SKEW_SUSPECT;
	if (differs || (blamed && !call->corrections.skew))
		set_skew(call->s3, skew);
	else if (blamed || call->correction_count)
		set_skew(call->s3, 0); /* it has not helped: the Date may be a proxy's */
	return differs || blamed;
}

bool s3_correct_region_or_clock(struct s3_call *call, const char *code, const char *region)
{
	if (call->correction_count == CORRECTIONS_MAX ||
	    !(correct_region(call, region) || correct_clock(call, code)))
		return false;
	call->correction_count++;
	return true;
}
