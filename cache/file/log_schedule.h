/*
 * log_schedule.h: when the timer commits a log. docs/reference/many-nodes.md states these rules for
 * users. All functions are pure, and times are by clock_now().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed schedule is that of a log with no unsaved writes. */
struct log_schedule {
	int64_t due_at;	    /* an interval after the first unsaved write; 0 if there is none */
	uint64_t written;   /* bytes since that interval began */
	int64_t not_before; /* the end of the pause after the last timed commit */
	unsigned failures;  /* timed commits that have failed in a row */
};

/* Return: when to commit, or 0 if nothing is unsaved. */
int64_t log_schedule_next(const struct log_schedule *schedule);

/*
 * @len bytes have been written. A fast stream starts its interval again and again, so it is left to
 * its multipart upload until it slows down.
 */
void log_schedule_write(struct log_schedule *schedule, int64_t interval, int64_t now, uint64_t len);

/* A commit of any kind has taken over all that was written so far. */
void log_schedule_clear(struct log_schedule *schedule);

/*
 * A timed commit has stored a version of @size bytes. The pause that follows is in proportion,
 * which bounds the rate at which versions take up space in the bucket.
 */
void log_schedule_stored(struct log_schedule *schedule, int64_t interval, int64_t now,
			 uint64_t size);

void log_schedule_failed(struct log_schedule *schedule, int64_t interval, int64_t now);
