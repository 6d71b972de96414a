#include "rdma/keeper.h"

#include <errno.h>

#include "base/clock.h"
#include "base/thread.h"

void keeper_init(struct keeper *keeper, const struct keeper_policy *policy)
{
	*keeper = (struct keeper){ .policy = policy };
	pthread_mutex_init(&keeper->lock, NULL);
}

void keeper_fini(struct keeper *keeper)
{
	keeper_sweep(keeper, FOREVER);
	pthread_mutex_destroy(&keeper->lock);
}

static void destroy(struct kept *entry)
{
	entry->keeper->policy->destroy(entry);
	pthread_cond_destroy(&entry->changed);
	pthread_mutex_destroy(&entry->lock);
	free(entry);
}

/* Take out the entry that has been idle the longest, for the caller to destroy. */
static struct kept *evict(struct keeper *keeper)
{
	struct kept *entry = keeper->idle;

	if (!entry || !keeper->table)
		return NULL;
	DL_DELETE(keeper->idle, entry);
	HASH_DEL(keeper->table, entry);
	return entry;
}

static int insert(struct keeper *keeper, const void *key, size_t len, struct kept **out)
{
	struct kept *entry = calloc(1, keeper->policy->entry_size + len);
	const void *own_key;

	if (!entry)
		return -ENOMEM;
	own_key = memcpy((char *)entry + keeper->policy->entry_size, key, len);
	HASH_ADD_KEYPTR(hh, keeper->table, own_key, len, entry);
	if (!HASH_ADDED(entry->hh)) {
		free(entry);
		return -ENOMEM;
	}
	pthread_mutex_init(&entry->lock, NULL);
	pthread_cond_init(&entry->changed, NULL);
	entry->keeper = keeper;
	entry->users = 1;
	*out = entry;
	return 0;
}

int keeper_get(struct keeper *keeper, const void *key, size_t len, struct kept **out)
{
	struct kept *entry, *evicted = NULL;
	int ret = 0;

	pthread_mutex_lock(&keeper->lock);
	HASH_FIND(hh, keeper->table, key, len, entry);
	if (entry) {
		if (!entry->users++)
			DL_DELETE(keeper->idle, entry);
		*out = entry;
	} else if (HASH_COUNT(keeper->table) < keeper->policy->limit) {
		ret = insert(keeper, key, len, out);
	} else {
		evicted = evict(keeper);
		ret = evicted ? insert(keeper, key, len, out) : -EBUSY;
	}
	pthread_mutex_unlock(&keeper->lock);
	if (evicted)
		destroy(evicted);
	return ret;
}

void keeper_put(struct kept *entry)
{
	struct keeper *keeper = entry->keeper;
	bool gone;

	pthread_mutex_lock(&keeper->lock);
	entry->users--;
	gone = !entry->users && entry->forgotten;
	if (!entry->users && !gone) {
		entry->idle_since = clock_now();
		DL_APPEND(keeper->idle, entry);
	}
	pthread_mutex_unlock(&keeper->lock);
	if (gone)
		destroy(entry);
}

void keeper_forget(struct kept *entry)
{
	struct keeper *keeper = entry->keeper;
	LOCK_GUARD(&keeper->lock);

	if (!entry->forgotten)
		HASH_DEL(keeper->table, entry);
	entry->forgotten = true;
}

bool keeper_sweep(struct keeper *keeper, int64_t now)
{
	for (;;) {
		struct kept *entry = NULL;
		bool any_left;

		pthread_mutex_lock(&keeper->lock);
		if (keeper->idle && now - keeper->idle->idle_since >= keeper->policy->idle_time)
			entry = evict(keeper);
		any_left = keeper->table;
		pthread_mutex_unlock(&keeper->lock);
		if (!entry)
			return any_left;
		destroy(entry);
	}
}
