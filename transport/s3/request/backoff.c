#include "backoff.h"

#include "base/clock.h"
#include "base/parse.h"
#include "timeouts.h"

#define BACKOFF_FIRST (25 * MSEC)
#define BACKOFF_MAX (2 * SEC)

/* The pause that Retry-After asks for, in seconds or as a date, but at most s3_stall_time(). */
static int64_t pause_asked_for(const struct s3_call *call)
{
	const char *text = fields_get(&call->http.reply.headers, "retry-after");
	int64_t most = s3_stall_time(call), seconds = 0;
	uint64_t number;
	time_t date;

	if (text && parse_u64(text, &number) == 0)
		seconds = (int64_t)MIN(number, INT32_MAX);
	else if (text && date_parse(DATE_HTTP, text, &date) == 0)
		seconds = MAX(date - time(NULL) - call->attempt.corrections.skew, 0);
	return seconds > most / SEC ? most : seconds * SEC;
}

/* The pause is chosen at random between half and all of its nominal length. */
int64_t s3_backoff(const struct s3_call *call)
{
	int64_t half = MIN(BACKOFF_FIRST << MIN(call->attempts - 1, 16), BACKOFF_MAX) / 2;

	return MAX(half, pause_asked_for(call)) + clock_jitter(half);
}
