/* spelling.h: which of some known words a mistyped one was meant to be. */
#pragma once

struct spelling {
	const char *typed;
	const char *nearest; /* of the candidates so far; NULL if none is at all like it */
	unsigned distance;
};

/* Start with only @typed set. @candidate is borrowed. */
void spelling_consider(struct spelling *spelling, const char *candidate);
