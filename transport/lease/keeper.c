#include "keeper.h"

#include "base/thread.h"

#define SWEEP_PERIOD (600 * SEC)

/*
 * A lease that nobody wants is removed only at this age, in seconds. Its holder may merely be cut
 * off from the store, and can still renew it if it is there when the holder is back.
 */
#define LITTER_AGE (2 * LEASE_TERM_MAX / SEC)

enum {
	ROUNDS_PER_TERM = 20,
	WORKERS = 64
};

static bool is_wanted_locked(const struct lease *lease) REQUIRES(lease_lock)
{
	return lease->holders || lease->callers;
}

/* Litter is taken like any lease, and then given back. Return: whether a step is due. */
static bool choose_step_locked(const struct lease *lease, enum lease_step *out) REQUIRES(lease_lock)
{
	int64_t now = clock_boot();

	if (lease->standing != LEASE_HELD) {
		*out = LEASE_TAKE_LITTER;
		return lease->is_litter && !is_wanted_locked(lease) && !lease->table->stopping &&
		       now >= lease->stepped_at + lease->table->owner.term / 4;
	}
	*out = is_wanted_locked(lease) || now < lease->usable_at ? LEASE_RENEW : LEASE_GIVE_BACK;
	return *out == LEASE_GIVE_BACK || now >= lease_state_renew_at(&lease->state);
}

static void run_job(struct work *work)
{
	struct lease *lease = container_of(work, struct lease, job);
	struct lease_table *table = lease->table;
	enum lease_step step;
	struct err err;
	LOCK_GUARD(&table->lock);

	while (choose_step_locked(lease, &step) && lease_step_locked(lease, step, &err) == 0)
		;
	lease->busy = false;
	pthread_cond_broadcast(&table->changed);
}

void keeper_visit_locked(struct lease *lease)
{
	enum lease_step step;

	if (lease->busy || !lease->table->workers || !choose_step_locked(lease, &step))
		return;
	lease->busy = true;
	lease->job.run = run_job;
	workq_add(lease->table->workers, &lease->job);
}

/*
 * What we have seen of another node's lease is remembered for a while, so that a program which
 * tries again and again without waiting can take it over too.
 */
static bool is_forgettable_locked(const struct lease *lease) REQUIRES(lease_lock)
{
	return !lease->busy && lease->standing == LEASE_FREE && !is_wanted_locked(lease) &&
	       !lease->is_litter &&
	       clock_boot() >= lease->stepped_at + 2 * lease->state.object.term;
}

static void visit_all_locked(struct lease_table *table) REQUIRES(lease_lock)
{
	struct lease *lease, *following;

	HASH_ITER(hh, table->leases, lease, following) {
		if (is_forgettable_locked(lease))
			lease_free_locked(lease);
		else
			keeper_visit_locked(lease);
	}
}

static void *run_keeper(void *arg)
{
	struct lease_table *table = arg;
	int64_t round_at = 0;
	LOCK_GUARD(&table->lock);

	while (!table->stopping) {
		if (clock_now() >= round_at) {
			visit_all_locked(table);
			round_at = clock_now() + table->owner.term / ROUNDS_PER_TERM;
		}
		cond_wait_until(&table->wake_keeper, &table->lock.mutex,
				table->leases ? round_at : FOREVER);
	}
	visit_all_locked(table);
	return NULL;
}

static void note_litter(struct lease_table *table, const struct store_entry *entry)
{
	char key[LEASE_KEY_SIZE];
	struct lease *lease;

	if (strlen(LEASE_PREFIX) + strlen(entry->name) + 1 != sizeof(key) ||
	    clock_wall() / SEC - entry->object.mtime < LITTER_AGE)
		return;
	stpcpy(stpcpy(key, LEASE_PREFIX), entry->name);

	LOCK_GUARD(&table->lock);
	lease = lease_find_locked(table, key, key);
	if (lease)
		lease->is_litter = true;
}

/* One page is enough: what is removed now makes room for the rest at the next sweep. */
static void run_sweep(struct work *work)
{
	struct lease_table *table = container_of(work, struct lease_table, sweep);
	struct store_req list = { .op = STORE_LIST,
				  .key = LEASE_PREFIX,
				  .timeout = table->owner.term / 4 };

	store_call(table->owner.store, &list);
	for (size_t i = 0; i < list.reply.page.count; i++)
		note_litter(table, &list.reply.page.entries[i]);
	store_req_fini(&list);
}

void keeper_sweep_locked(struct lease_table *table)
{
	if (table->workers && clock_rate_limit(&table->next_sweep, SWEEP_PERIOD))
		workq_add(table->workers, &table->sweep);
}

int keeper_start(struct lease_table *table)
{
	int ret = workq_create("lease", WORKERS, &table->workers);

	if (ret)
		return ret;
	table->sweep.run = run_sweep;
	ret = thread_start(&table->keeper, "lease-keeper", run_keeper, table);
	if (ret)
		workq_destroy(table->workers);
	return ret;
}

void keeper_stop(struct lease_table *table)
{
	struct workq *workers = table->workers;

	LOCK(&table->lock);
	table->stopping = true;
	pthread_cond_signal(&table->wake_keeper);
	UNLOCK(&table->lock);
	pthread_join(table->keeper, NULL);
	LOCK(&table->lock);
	table->workers = NULL;
	UNLOCK(&table->lock);
	workq_destroy(workers);
}
