/* clock.h: monotonic time in nanoseconds, and the dates of HTTP and S3. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define USEC INT64_C(1000)
#define MSEC INT64_C(1000000)
#define SEC INT64_C(1000000000)
#define FOREVER INT64_MAX

int64_t clock_now(void);
int64_t clock_boot(void); /* another such clock, which goes on while the host is suspended */

/* @time + @span, saturating at FOREVER. Neither may be negative. */
static inline int64_t clock_add(int64_t time, int64_t span)
{
	return span > FOREVER - time ? FOREVER : time + span;
}

/*
 * A rate limiter: return true at most once in every @span, however many threads call it. *@next
 * holds its state, and starts as 0.
 */
bool clock_rate_limit(_Atomic int64_t *next, int64_t span);

/*
 * Throttle recurring work whose cost grows with the data. Call this when the work ends, with the
 * time at which it @began. Return: the earliest time to run it again, chosen so that the work takes
 * up at most 5% of all elapsed time. Work that took less than 5 ms may run again at once.
 */
int64_t clock_throttle(int64_t began);

/* A random time from 0 to @span, which keeps those who have collided from colliding again. */
int64_t clock_jitter(int64_t span);

int64_t clock_wall(void); /* nanoseconds since 1970 */

/* Return: a negative number, 0 or a positive one, if @a is before, at or after @b. */
static inline int timespec_compare(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? (a.tv_sec > b.tv_sec ? 1 : -1) : (int)(a.tv_nsec - b.tv_nsec);
}

enum date_format {
	DATE_HTTP, /* Fri, 24 May 2013 00:00:00 GMT */
	DATE_ISO,  /* 2013-05-24T00:00:00.000Z; the fraction is optional, and dropped */
	DATE_AMZ,  /* 20130524T000000Z */
};

#define DATE_SIZE 40

/* Both functions rely on the "C" locale. Neither the mount nor the gateway calls setlocale(). */
void date_format(enum date_format format, time_t time, char out[DATE_SIZE]);
int date_parse(enum date_format format, const char *text, time_t *out); /* 0 or -EINVAL */
