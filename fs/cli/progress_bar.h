/*
 * progress_bar.h: a progress bar on standard error. Nothing is drawn unless standard error is a
 * terminal.
 *
 * Threading: one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
	const char *label;
	uint64_t total; /* in bytes; if 0, only a running count is shown */

	/* Private. Initialise these to zero. */
	int64_t drawn_at;
	int width; /* of the text that is on the screen */
};

/* This is cheap to call often: it draws at most ten times a second. */
void progress_bar_update(struct progress_bar *bar, uint64_t done);

/* Erase the bar. Call this before printing anything else. */
void progress_bar_hide(struct progress_bar *bar);

/* Draw the bar one last time, and end the line, so that it stays on the screen. */
void progress_bar_finish(struct progress_bar *bar, uint64_t done);
