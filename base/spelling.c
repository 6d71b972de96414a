#include "base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum {
	WORD_MAX = 40
};

static bool alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b) ||
	       (strchr("-_", a) && strchr("-_", b));
}

/* The fewest letters to add, drop, change or swap with their neighbour. */
static unsigned edits(const char *a, size_t a_len, const char *b, size_t b_len)
{
	unsigned cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			unsigned least = i + j;

			if (i && j)
				least = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					    cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) &&
			    alike(a[i - 2], b[j - 1]))
				least = MIN(least, cost[i - 2][j - 2] + 1);
			cost[i][j] = least;
			if (i == a_len && j == b_len)
				return least;
		}
	}
	return 0;
}

/* A word that is cut short or drawn out, as "memory" for "mem", is near however long the rest. */
void spelling_consider(struct spelling *spelling, const char *candidate)
{
	size_t typed_len = strlen(spelling->typed), len = strlen(candidate);
	size_t shorter = MIN(typed_len, len);
	unsigned distance;

	if (typed_len > WORD_MAX || len > WORD_MAX)
		return;
	distance = edits(spelling->typed, typed_len, candidate, len);
	if (distance > (shorter + 1) / 3 &&
	    !(shorter >= 3 && strncasecmp(spelling->typed, candidate, shorter) == 0))
		return;
	if (!spelling->nearest || distance < spelling->distance) {
		spelling->nearest = candidate;
		spelling->distance = distance;
	}
}
