#include "base/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SEC + now.tv_nsec;
}

int64_t clock_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_boot(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

int64_t clock_throttle(int64_t began)
{
	int64_t now = clock_now(), took = now - began;

	return took < 5 * MSEC ? now : now + 19 * took;
}

int64_t clock_jitter(int64_t span)
{
	uint64_t bits;

	random_bytes(&bits, sizeof(bits));
	return (int64_t)(bits % ((uint64_t)span + 1));
}

int64_t clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

bool clock_rate_limit(_Atomic int64_t *next, int64_t span)
{
	int64_t due = *next, now = clock_now();

	return now >= due && atomic_compare_exchange_strong(next, &due, now + span);
}

static const struct {
	const char *write, *read, *zone;
} formats[] = {
	[DATE_HTTP] = { "%a, %d %b %Y %H:%M:%S GMT", "%a, %d %b %Y %H:%M:%S", " GMT" },
	[DATE_ISO] = { "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%dT%H:%M:%S", "Z" },
	[DATE_AMZ] = { "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S", "Z" },
};

void date_format(enum date_format format, time_t time, char out[DATE_SIZE])
{
	struct tm tm = { 0 };

	gmtime_r(&time, &tm);
	if (!strftime(out, DATE_SIZE, formats[format].write, &tm))
		out[0] = '\0';
}

int date_parse(enum date_format format, const char *text, time_t *out)
{
	struct tm tm = { 0 };
	const char *rest = strptime(text, formats[format].read, &tm);

	if (!rest)
		return -EINVAL;
	if (format == DATE_ISO && *rest == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (strcmp(rest, formats[format].zone) != 0)
		return -EINVAL;
	*out = timegm(&tm);
	return 0;
}
