#include "base/did_you_mean.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum {
	WORD_MAX = 40
};

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b) ||
	       (strchr("-_", a) && strchr("-_", b));
}

/* The edit distance: the fewest letters to insert, delete, replace or swap with a neighbour. */
static unsigned edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	unsigned cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			unsigned least = i + j;

			if (i && j)
				least = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					    cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				least = MIN(least, cost[i - 2][j - 2] + 1);
			cost[i][j] = least;
			if (i == a_len && j == b_len)
				return least;
		}
	}
	return 0;
}

/*
 * A candidate is close if about a third of its letters or fewer differ. It is also close if one
 * word is a prefix of the other, as with "mem" and "memory", however long the rest is.
 */
void spelling_consider(struct spelling *spelling, const char *candidate)
{
	size_t typed_len = strlen(spelling->typed), len = strlen(candidate);
	size_t shorter = MIN(typed_len, len);
	unsigned distance;

	if (typed_len > WORD_MAX || len > WORD_MAX)
		return;
	distance = edit_distance(spelling->typed, typed_len, candidate, len);
	if (distance > (shorter + 1) / 3 &&
	    !(shorter >= 3 && strncasecmp(spelling->typed, candidate, shorter) == 0))
		return;
	if (!spelling->nearest || distance < spelling->distance) {
		spelling->nearest = candidate;
		spelling->distance = distance;
	}
}
