#include "rdma/common/conn_cache.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"

void keeper_init(struct keeper *keeper, const struct keeper_policy *policy, int bell)
{
	*keeper = (struct keeper){ .policy = *policy, .bell = bell, .next_sweep = FOREVER };
	pthread_mutex_init(&keeper->lock, NULL);
}

void keeper_fini(struct keeper *keeper)
{
	keeper_sweep(keeper, FOREVER);
	pthread_mutex_destroy(&keeper->lock);
}

static void sweep_by(struct keeper *keeper, int64_t time)
{
	if (time >= keeper->next_sweep)
		return;
	keeper->next_sweep = time;
	eventfd_write(keeper->bell, 1);
}

static int64_t expiry(const struct kept *entry)
{
	return clock_add(entry->idle_since, entry->keeper->policy.idle_time);
}

static void make_due(struct keeper *keeper, struct kept *entry)
{
	DL_APPEND(keeper->due, entry);
	sweep_by(keeper, 0);
}

/* The reference that this takes is put once the entry has been halted. */
static void retire(struct keeper *keeper, struct kept *entry)
{
	if (entry->retired || !keeper->table)
		return;
	entry->retired = true;
	HASH_DEL(keeper->table, entry);
	if (!entry->users++)
		DL_DELETE(keeper->idle, entry);
	make_due(keeper, entry);
}

static bool make_room(struct keeper *keeper)
{
	unsigned limit = keeper->policy.limit;

	if (keeper->count == 2 * limit)
		return false;
	if (HASH_COUNT(keeper->table) == limit && keeper->idle)
		retire(keeper, keeper->idle);
	return HASH_COUNT(keeper->table) < limit;
}

static int insert(struct keeper *keeper, const void *key, size_t len, struct kept **out)
{
	struct kept *entry = calloc(1, keeper->policy.entry_size + len);
	const void *own_key;

	if (!entry)
		return -ENOMEM;
	own_key = memcpy((char *)entry + keeper->policy.entry_size, key, len);
	HASH_ADD_KEYPTR(hh, keeper->table, own_key, len, entry);
	if (!HASH_ADDED(entry->hh)) {
		free(entry);
		return -ENOMEM;
	}
	pthread_mutex_init(&entry->lock, NULL);
	pthread_cond_init(&entry->changed, NULL);
	entry->keeper = keeper;
	entry->users = 1;
	DL_PREPEND2(keeper->all, entry, newer, older);
	keeper->count++;
	*out = entry;
	return 0;
}

int keeper_get(struct keeper *keeper, const void *key, size_t len, struct kept **out)
{
	LOCK_GUARD(&keeper->lock);
	struct kept *entry;

	HASH_FIND(hh, keeper->table, key, len, entry);
	if (!entry)
		return make_room(keeper) ? insert(keeper, key, len, out) : -EBUSY;
	if (!entry->users++)
		DL_DELETE(keeper->idle, entry);
	*out = entry;
	return 0;
}

void keeper_put(struct kept *entry)
{
	struct keeper *keeper = entry->keeper;
	LOCK_GUARD(&keeper->lock);

	if (--entry->users)
		return;
	if (entry->retired) {
		make_due(keeper, entry);
	} else {
		entry->idle_since = clock_now();
		DL_APPEND(keeper->idle, entry);
		sweep_by(keeper, expiry(entry));
	}
}

void keeper_retire(struct kept *entry)
{
	LOCK_GUARD(&entry->keeper->lock);

	retire(entry->keeper, entry);
}

unsigned keeper_count_live(struct keeper *keeper)
{
	LOCK_GUARD(&keeper->lock);

	return HASH_COUNT(keeper->table);
}

static bool end_is_put_off(const struct kept *entry)
{
	return entry->halted && entry->not_yet && *entry->not_yet;
}

static struct kept *first_due(struct keeper *keeper, bool closing)
{
	struct kept *entry;

	while ((entry = keeper->due) && !closing && end_is_put_off(entry)) {
		DL_DELETE(keeper->due, entry);
		DL_APPEND(keeper->parked, entry);
	}
	return entry;
}

static void unpark(struct keeper *keeper)
{
	LOCK_GUARD(&keeper->lock);

	DL_CONCAT(keeper->due, keeper->parked);
	keeper->parked = NULL;
}

/* Return: an entry to halt or to destroy; or NULL, with the time of the next sweep in *@next. */
static struct kept *take_due(struct keeper *keeper, int64_t now, int64_t *next)
{
	LOCK_GUARD(&keeper->lock);
	struct kept *entry;

	keeper->next_sweep = 0; /* this is the sweep, so nobody need ring */
	if (keeper->idle && expiry(keeper->idle) <= now)
		retire(keeper, keeper->idle);
	entry = first_due(keeper, now == FOREVER);
	if (!entry) {
		*next = keeper->next_sweep = keeper->idle ? expiry(keeper->idle) : FOREVER;
		return NULL;
	}
	DL_DELETE(keeper->due, entry);
	if (entry->halted) {
		DL_DELETE2(keeper->all, entry, newer, older);
		keeper->count--;
	}
	return entry;
}

static void halt(struct kept *entry)
{
	if (entry->keeper->policy.halt)
		entry->keeper->policy.halt(entry);
	entry->halted = true;
	keeper_put(entry);
}

static void destroy(struct kept *entry)
{
	entry->keeper->policy.destroy(entry);
	pthread_cond_destroy(&entry->changed);
	pthread_mutex_destroy(&entry->lock);
	free(entry);
}

int64_t keeper_sweep(struct keeper *keeper, int64_t now)
{
	int64_t next = FOREVER;
	struct kept *entry;

	unpark(keeper);
	while ((entry = take_due(keeper, now, &next))) {
		if (entry->halted)
			destroy(entry);
		else
			halt(entry);
	}
	return next;
}

struct kept *keeper_newest(struct keeper *keeper)
{
	LOCK_GUARD(&keeper->lock);

	return keeper->all;
}
