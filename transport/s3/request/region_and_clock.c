#include "region_and_clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "call.h"

enum {
	CORRECTIONS_MAX = 3, /* for each call: the region, the clock, and one to spare */
	/*
	 * A clock that is off by this many seconds may cause refusals. The strictest stores allow
	 * 300.
	 */
	SKEW_SUSPECT = 240,
};

struct s3_corrections s3_current_corrections(struct s3 *s3)
{
	LOCK_GUARD(&s3->region_clock.lock);

	return s3->region_clock.corrections;
}

/*
 * Sign for @region from now on. If the only endpoint is a default host of AWS, also go to that
 * region's host.
 */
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
	    strcmp(region, s3_region(call)) == 0 || !s3_is_region_name(region))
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

/*
 * The reply to a HEAD has no error code, so after a 403 without a code, only the Date header can
 * show whether our clock is to blame.
 */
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
	differs = imaxabs(skew - call->attempt.corrections.skew) >= SKEW_SUSPECT;
	if (differs || (blamed && !call->attempt.corrections.skew))
		set_skew(call->s3, skew);
	else if (blamed || call->correction_count)
		/* Correcting has not helped, so undo it: the Date may come from a proxy. */
		set_skew(call->s3, 0);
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
