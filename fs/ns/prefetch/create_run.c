#include "create_run.h"

#include "listing_page.h"

/* Long enough for the kernel to get from the lookup to the creation, within one open(2). */
#define LOOKUP_TO_CREATE_MAX (100 * MSEC)

enum {
	LONG_RUN = 6
};

static unsigned length_at(const struct create_run *run, int64_t now)
{
	return now - run->last_at < LISTING_RECENT ? run->length : 0;
}

void create_run_extend(struct create_run *run, int64_t now)
{
	*run = (struct create_run){ MIN(length_at(run, now) + 1, LONG_RUN), now };
}

bool create_run_is_long(const struct create_run *run, int64_t now)
{
	return length_at(run, now) == LONG_RUN;
}

struct create_run create_run_inherited(int64_t time)
{
	return (struct create_run){ LONG_RUN, time };
}

struct lookup_miss lookup_miss_of(const char *name, int64_t asked_at, int64_t now)
{
	return (struct lookup_miss){ hash_text(name), asked_at, now };
}

int64_t lookup_miss_just_now(const struct lookup_miss *miss, const char *name, int64_t now)
{
	return miss->name_hash == hash_text(name) && now - miss->answered_at < LOOKUP_TO_CREATE_MAX
		       ? miss->asked_at
		       : 0;
}
