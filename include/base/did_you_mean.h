/* did_you_mean.h: "did you mean ...?": finds the known word that is nearest to a mistyped one. */
#pragma once

struct spelling {
	const char *typed;
	const char *nearest; /* the best candidate so far; NULL if none is close */
	unsigned distance;
};

/* Call this for each known word, starting with only @typed set. @candidate is borrowed. */
void spelling_consider(struct spelling *spelling, const char *candidate);
