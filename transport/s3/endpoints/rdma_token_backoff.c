#include "rdma_token_backoff.h"

static bool holds_back(const struct token_backoff *backoff, size_t len)
{
	return backoff->active && len > backoff->limit;
}

bool token_backoff_admit(struct token_backoff *backoff, size_t len, int64_t now)
{
	if (!holds_back(backoff, len))
		return true;
	if (now < backoff->next_try)
		return false;
	backoff->pause = MIN(2 * backoff->pause, TOKEN_BACKOFF_MAX);
	backoff->next_try = now + backoff->pause;
	return true;
}

size_t token_backoff_limit(const struct token_backoff *backoff, int64_t now)
{
	return backoff->active && now < backoff->next_try ? backoff->limit : SIZE_MAX;
}

void token_backoff_shorten(struct token_backoff *backoff, int64_t now)
{
	backoff->pause = TOKEN_BACKOFF_FIRST;
	backoff->next_try = MIN(backoff->next_try, now + TOKEN_BACKOFF_FIRST);
}

bool token_backoff_succeed(struct token_backoff *backoff, size_t len)
{
	bool recovered = holds_back(backoff, len);

	backoff->largest_ok = MAX(backoff->largest_ok, len);
	if (recovered)
		backoff->active = false;
	/* The success of a small transfer says nothing about larger ones that are being refused. */
	if (backoff->unexplained || len >= backoff->smallest_failed)
		backoff->failures = 0;
	return recovered;
}

bool token_backoff_fail(struct token_backoff *backoff, size_t len, bool refused, int64_t now)
{
	if (holds_back(backoff, len))
		return false;
	if (backoff->failures++ == 0) {
		backoff->smallest_failed = len;
		backoff->unexplained = false;
	}
	backoff->smallest_failed = MIN(backoff->smallest_failed, len);
	backoff->unexplained |= !refused || len <= MAX(backoff->largest_ok, TOKEN_SIZE_LIMIT_MIN);
	if (backoff->failures < TOKEN_BACKOFF_FAILURES)
		return false;

	if (backoff->unexplained)
		/* Forget which sizes have worked: the server may come back with other limits. */
		backoff->limit = backoff->largest_ok = 0;
	else
		backoff->limit = MAX(backoff->largest_ok,
				     (size_t)1 << log2_floor(backoff->smallest_failed - 1));
	backoff->failures = 0;
	backoff->active = true;
	backoff->pause = TOKEN_BACKOFF_FIRST;
	backoff->next_try = now + backoff->pause;
	return true;
}
