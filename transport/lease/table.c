#include "table.h"

#include <stdlib.h>

#include "base/log.h"

struct lease *lease_find_locked(struct lease_table *table, const char *key, const char *name)
{
	struct lease *lease;

	HASH_FIND_STR(table->leases, key, lease);
	if (lease)
		return lease;
	lease = calloc(1, sizeof(*lease));
	if (!lease)
		return NULL;
	lease->table = table;
	lease->name = strdup(name);
	lease->state.owner = &table->owner;
	stpcpy(lease->state.key, key);
	if (lease->name)
		HASH_ADD_STR(table->leases, state.key, lease);
	if (!HASH_ADDED(lease->hh)) {
		free(lease->name);
		free(lease);
		return NULL;
	}
	pthread_cond_signal(&table->wake_keeper);
	return lease;
}

void lease_free_locked(struct lease *lease)
{
	HASH_DEL(lease->table->leases, lease);
	lease_object_clear(&lease->state.object);
	free(lease->name);
	free(lease);
}

static int run_step(struct lease *lease, enum lease_step step, struct err *err)
{
	int ret;

	if (step == LEASE_TAKE) {
		ret = lease_state_take(&lease->state, err);
		if (!ret && lease->state.usable_at)
			log_info("took over the lock on \"%s\", whose holder has gone silent",
				 lease->name);
	} else if (step == LEASE_TAKE_LITTER) {
		ret = lease_state_take_litter(&lease->state, err);
	} else if (step == LEASE_RENEW) {
		ret = lease_state_renew(&lease->state, err);
		if (ret == -ESTALE) {
			lease_object_clear(&lease->state.object);
			log_error(
				"lost the lock on \"%s\": %s; this mount stores nothing until its "
				"holder unlocks it",
				lease->name, err->msg);
		}
	} else {
		ret = lease_state_give_back(&lease->state, err);
		if (ret)
			log_warn("cannot give back the lock on \"%s\": %s", lease->name, err->msg);
	}
	return ret;
}

static void record_locked(struct lease *lease, enum lease_step step, int result)
	REQUIRES(lease_lock)
{
	if (step != LEASE_GIVE_BACK && !result) {
		lease->standing = LEASE_HELD;
		lease->safe_until = lease_state_safe_until(&lease->state);
		lease->usable_at = lease->state.usable_at;
	} else if (step != LEASE_RENEW || result == -ESTALE) {
		lease->standing = lease->holders ? LEASE_LOST : LEASE_FREE;
	}
	if (lease->standing == LEASE_LOST)
		lease->table->open_until = 0;
	lease->is_litter = lease->state.unconfirmed || (lease->is_litter && result == -EINPROGRESS);
}

int lease_step_locked(struct lease *lease, enum lease_step step, struct err *err)
{
	struct lease_table *table = lease->table;
	int ret;

	lease->busy = true;
	UNLOCK(&table->lock);
	ret = run_step(lease, step, err);
	LOCK(&table->lock);
	record_locked(lease, step, ret);
	lease->stepped_at = clock_boot();
	lease->busy = false;
	pthread_cond_broadcast(&table->changed);
	return ret;
}
