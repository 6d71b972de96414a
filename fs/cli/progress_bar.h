/*
 * progress_bar.h: a progress bar on standard error. Unless that is a terminal, nothing is ever
 * drawn.
 *
 * Threading: one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
	const char *label;
	uint64_t total; /* in bytes; 0 while that is what is being found out */

	/* Private, and zero at first. */
	int64_t drawn_at;
	int width; /* of what is on the screen */
};

void progress_bar_update(struct progress_bar *bar,
			 uint64_t done);	  /* cheap: it draws ten times a second at most */
void progress_bar_hide(struct progress_bar *bar); /* before anything else is printed */
void progress_bar_finish(struct progress_bar *bar,
			 uint64_t done); /* draw it for good, and end the line */
