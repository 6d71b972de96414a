#include "token_backoff.h"

static bool rests(const struct health *health, size_t len)
{
	return health->resting && len > health->limit;
}

bool health_admit(struct health *health, size_t len, int64_t now)
{
	if (!rests(health, len))
		return true;
	if (now < health->next_trial)
		return false;
	health->pause = MIN(2 * health->pause, HEALTH_REST_MAX);
	health->next_trial = now + health->pause;
	return true;
}

size_t health_limit(const struct health *health, int64_t now)
{
	return health->resting && now < health->next_trial ? health->limit : SIZE_MAX;
}

void health_excuse(struct health *health, int64_t now)
{
	health->pause = HEALTH_REST_FIRST;
	health->next_trial = MIN(health->next_trial, now + HEALTH_REST_FIRST);
}

bool health_succeed(struct health *health, size_t len)
{
	bool recovered = rests(health, len);

	health->largest_ok = MAX(health->largest_ok, len);
	if (recovered)
		health->resting = false;
	/* A small success says nothing of the large transfers that are being refused. */
	if (health->unexplained || len >= health->smallest_failed)
		health->failures = 0;
	return recovered;
}

bool health_fail(struct health *health, size_t len, bool refused, int64_t now)
{
	if (rests(health, len))
		return false;
	if (health->failures++ == 0) {
		health->smallest_failed = len;
		health->unexplained = false;
	}
	health->smallest_failed = MIN(health->smallest_failed, len);
	health->unexplained |= !refused || len <= MAX(health->largest_ok, HEALTH_LIMIT_MIN);
	if (health->failures < HEALTH_FAILURES)
		return false;

	if (health->unexplained)
		health->limit = health->largest_ok = 0; /* it may come back as another server */
	else
		health->limit = MAX(health->largest_ok,
				    (size_t)1 << log2_floor(health->smallest_failed - 1));
	health->failures = 0;
	health->resting = true;
	health->pause = HEALTH_REST_FIRST;
	health->next_trial = now + health->pause;
	return true;
}
