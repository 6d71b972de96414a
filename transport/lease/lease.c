/* Acquiring and releasing leases, and the gate that they keep. */
#include "transport/lease.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"
#include "keeper.h"

/* A waiter looks again after an eighth of the time that it has waited, within these bounds. */
#define PAUSE_MIN (10 * MSEC)
#define PAUSE_MAX (500 * MSEC)

/* Return: 0, -EAGAIN if a lease is in doubt, or -EIO if one is lost. */
static int check_gate_locked(struct lease_table *table) REQUIRES(lease_lock)
{
	int64_t now = clock_boot();

	if (now < table->open_until)
		return 0;
	table->open_until = FOREVER;
	for (const struct lease *lease = table->leases; lease; lease = lease->hh.next) {
		if (lease->standing == LEASE_LOST) {
			table->open_until = 0;
			return -EIO;
		}
		if (lease->holders)
			table->open_until = MIN(table->open_until, lease->safe_until);
	}
	return now < table->open_until ? 0 : -EAGAIN;
}

static int check_gate(struct store_gate *gate, struct err *err)
{
	struct lease_table *table = container_of(gate, struct lease_table, gate);
	LOCK_GUARD(&table->lock);
	int ret = check_gate_locked(table);

	return !ret ? 0
		    : err_set(err, ret, "not sent, as a lock that is held on this mount %s",
			      ret == -EIO ? "has been lost" : "could not be renewed");
}

struct store_gate *lease_table_gate(struct lease_table *table)
{
	return table ? &table->gate : NULL;
}

int lease_table_check(struct lease_table *table, int64_t timeout)
{
	int64_t deadline = clock_add(clock_now(), timeout);
	int ret;

	if (!table)
		return 0;

	LOCK_GUARD(&table->lock);
	while ((ret = check_gate_locked(table)) == -EAGAIN &&
	       cond_wait_until(&table->changed, &table->lock.mutex, deadline) == 0)
		;
	return ret ? -EIO : 0;
}

/* Return: as lease_state_take(), but 0 only if the lease can be relied on now. */
static int try_locked(struct lease *lease, struct err *err) REQUIRES(lease_lock)
{
	struct lease_table *table = lease->table;
	int ret = 0;

	while (lease->busy)
		pthread_cond_wait(&table->changed, &table->lock.mutex);
	if (lease->standing == LEASE_FREE)
		ret = lease_step_locked(lease, LEASE_TAKE, err);
	if (lease->standing == LEASE_HELD && clock_boot() >= lease->safe_until)
		ret = lease_step_locked(lease, LEASE_RENEW, err);
	if (ret == -ESTALE || lease->standing == LEASE_LOST)
		return -EWOULDBLOCK;
	return ret ?: clock_boot() < lease->usable_at ? -EINPROGRESS : 0;
}

/* The pause is spread at random, so that the waiters of many nodes do not all ask at once. */
static int pause_locked(struct lease_table *table, struct lock_wait *wait, int64_t waited)
	REQUIRES(lease_lock)
{
	int64_t pause = CLAMP(waited / 8, PAUSE_MIN, PAUSE_MAX);
	int64_t until = clock_now() + pause / 2 + clock_jitter(pause);
	int ret = 0;

	while (!ret && clock_now() < until) {
		cond_wait_until(&table->changed, &table->lock.mutex,
				MIN(until, clock_now() + LOCK_WAIT_POLL));
		UNLOCK(&table->lock);
		ret = wait->poll ? wait->poll(wait) : 0;
		LOCK(&table->lock);
	}
	return ret;
}

/* Return: as lease_acquire(). If the store has failed, @err is set. */
static int wait_locked(struct lease *lease, struct lock_wait *wait, struct err *err)
	REQUIRES(lease_lock)
{
	int64_t began = clock_now();

	for (;;) {
		int ret = try_locked(lease, err);

		if (ret != -EINPROGRESS && ret != -EWOULDBLOCK)
			return ret;
		*err->msg = '\0';
		if (ret == -EWOULDBLOCK && clock_now() >= wait->deadline)
			return ret;
		ret = pause_locked(lease->table, wait, clock_now() - began);
		if (ret)
			return ret;
	}
}

static int hold(struct lease_table *table, const char *lease_key, const char *key,
		struct lock_wait *wait, struct lease **out, struct err *err)
{
	LOCK_GUARD(&table->lock);
	struct lease *lease = lease_find_locked(table, lease_key, key);
	int ret;

	if (!lease)
		return err_nomem(err);
	lease->callers++;
	ret = wait_locked(lease, wait, err);
	lease->callers--;
	if (ret)
		return ret;
	lease->holders++;
	table->open_until = MIN(table->open_until, lease->safe_until);
	*table->reason.msg = '\0';
	keeper_sweep_locked(table);
	*out = lease;
	return 0;
}

static void stay_local(struct lease_table *table, const struct err *reason)
{
	DEFER_LOGS();
	LOCK_GUARD(&table->lock);

	if (!*table->reason.msg)
		log_warn("flock and O_EXCL hold only on this node: %s", reason->msg);
	table->reason = *reason;
}

int lease_check_store(struct store *store, struct err *err)
{
	if (LEASE_KEY_SIZE - 1 > store->key_max)
		return err_set(err, -EOPNOTSUPP, "the prefix leaves no room for a lease's name");
	return store->prove_conditions(store, err);
}

int lease_acquire(struct lease_table *table, enum lease_kind kind, const char *key,
		  struct lock_wait *wait, struct lease **out)
{
	char lease_key[LEASE_KEY_SIZE];
	struct err err = { "" };
	int ret;

	*out = NULL;
	if (!table)
		return 0;
	ret = lease_check_store(table->owner.store, &err)
		      ?: lease_key_make(kind, key, lease_key)
			 ?: hold(table, lease_key, key, wait, out, &err);
	if (ret == -EACCES)
		err_prefix(&err, "the keys may not write " LEASE_PREFIX "*");
	if (ret == -EOPNOTSUPP || ret == -EACCES) {
		stay_local(table, &err);
		return 0;
	}
	if (ret && *err.msg)
		log_error("cannot lock \"%s\": %s", key, err.msg);
	return ret;
}

int lease_acquire_for_upload(struct lease_table *table, const struct store_req *finish,
			     int64_t timeout, struct lease **out)
{
	struct lock_wait wait = { .deadline = clock_add(clock_now(), timeout) };
	struct store *store = table ? table->owner.store : NULL;

	*out = NULL;
	if (!store || store->enforces_condition(store, finish))
		return 0;
	return lease_acquire(table, LEASE_UPLOAD, finish->key, &wait, out);
}

static void drop_holder_locked(struct lease *lease) REQUIRES(lease_lock)
{
	if (--lease->holders == 0 && lease->standing == LEASE_LOST)
		lease->standing = LEASE_FREE;
	pthread_cond_broadcast(&lease->table->changed);
}

void lease_release_later(struct lease *lease)
{
	if (lease) {
		LOCK_GUARD(&lease->table->lock);

		drop_holder_locked(lease);
		keeper_visit_locked(lease);
	}
}

void lease_release(struct lease *lease)
{
	struct lease_table *table;
	struct err err;

	if (!lease)
		return;
	table = lease->table;

	LOCK_GUARD(&table->lock);
	lease->callers++;
	while (lease->busy)
		pthread_cond_wait(&table->changed, &table->lock.mutex);
	drop_holder_locked(lease);
	lease->callers--;
	if (lease->standing == LEASE_HELD && !lease->holders && !lease->callers && table->workers)
		lease_step_locked(lease, LEASE_GIVE_BACK, &err);
}

void lease_table_status(struct lease_table *table, struct lease_status *out)
{
	*out = (struct lease_status){ 0 };
	if (!table)
		return;

	LOCK_GUARD(&table->lock);
	out->reason = table->reason;
	for (const struct lease *lease = table->leases; lease; lease = lease->hh.next) {
		out->held += lease->standing == LEASE_HELD;
		out->lost += lease->standing == LEASE_LOST;
	}
}

static void table_free(struct lease_table *table)
{
	ASSUME_LOCKED(&table->lock); /* no other thread is left */
	while (table->leases)
		lease_free_locked(table->leases);
	pthread_cond_destroy(&table->wake_keeper);
	pthread_cond_destroy(&table->changed);
	pthread_mutex_destroy(&table->lock.mutex);
	free(table);
}

int lease_table_create(struct store *store, int64_t term, struct lease_table **out)
{
	struct lease_table *table = calloc(1, sizeof(*table));
	int ret;

	if (!table)
		return -ENOMEM;
	lease_owner_init(&table->owner, store, term);
	table->gate.check = check_gate;
	nosleep_mutex_init(&table->lock.mutex);
	pthread_cond_init(&table->changed, NULL);
	pthread_cond_init(&table->wake_keeper, NULL);
	ret = keeper_start(table);
	if (ret)
		table_free(table);
	else
		*out = table;
	return ret;
}

void lease_table_stop(struct lease_table *table)
{
	if (table && table->workers)
		keeper_stop(table);
}

void lease_table_destroy(struct lease_table *table)
{
	lease_table_stop(table);
	if (table)
		table_free(table);
}
