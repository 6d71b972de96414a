/* Seeing to it that what has been closed below a directory is in the bucket. */
#include <stdlib.h>

#include "base/text.h"
#include "base/thread.h"
#include "retry.h"

struct settling {
	struct inode *inode; /* a reference */
	bool open_too;
	int error;
};

static bool is_below_locked(const struct inode *inode, const struct inode *top)
{
	while (inode && inode != top)
		inode = inode->attached ? inode->parent : NULL;
	return inode;
}

static void add_locked(struct inode *inode, struct inode *top, struct settling *all, size_t *count)
{
	if (!is_below_locked(inode, top))
		return;
	if (all) {
		inode->refs++;
		all[*count].inode = inode;
	}
	++*count;
}

/* The files that are waiting or have a writer, some perhaps twice. Without @all, only count. */
static size_t gather_locked(struct ns *ns, struct inode *top, struct settling *all)
{
	size_t count = 0;

	for (struct inode *inode = ns->retries.queue; inode; inode = inode->queue_next)
		add_locked(inode, top, all, &count);
	for (struct ns_file *open = ns->files; open; open = open->next)
		if (open->access & FILE_WRITE)
			add_locked(open->inode, top, all, &count);
	return count;
}

static struct settling *gather(struct ns *ns, struct inode *top, size_t *count)
{
	LOCK_GUARD(&ns->lock);
	struct settling *all = calloc(gather_locked(ns, top, NULL) + 1, sizeof(*all));

	*count = all ? gather_locked(ns, top, all) : 0;
	return all;
}

static void settle_one(void *item)
{
	struct settling *settling = item;
	struct inode *inode = settling->inode;
	int64_t waiting_since = inode_state(inode).waiting_since;

	settling->error = file_settle(inode->file, settling->open_too);
	if (!settling->error && inode_state(inode).waiting_since > waiting_since)
		settling->error = -EIO;
}

/*
 * After one failure that may pass, the rest would only cost a time-out each. The threads of renames
 * are not used, as a rename holds files that these wait for.
 */
int ns_sync(struct ns *ns, struct inode *top, enum ns_sync manner)
{
	size_t count;
	struct settling *all = gather(ns, top, &count);
	int error = all ? 0 : -ENOMEM;
	bool given_up = false;

	for (size_t i = 0; i < count; i++)
		all[i].open_too = manner == NS_SYNC_OPEN_TOO;
	workq_run_each(ns->closers, settle_one, all, count, sizeof(*all));
	for (size_t i = 0; i < count; i++) {
		error = error ?: all[i].error;
		given_up |= all[i].error == -EIO && inode_state(all[i].inode).waiting_since;
	}
	for (size_t i = 0; i < count; i++) {
		bool was_waiting = inode_state(all[i].inode).waiting_since;
		struct file_state state;

		given_up = given_up ||
			   retry_now(ns, all[i].inode,
				     manner == NS_SYNC_CLOSED ? RETRY_PATIENTLY : RETRY_BRIEFLY);
		state = inode_state(all[i].inode);
		if (was_waiting && (state.waiting_since || state.error) && !state.lost)
			error = error ?: -EIO;
		ns_forget(ns, all[i].inode, 1);
	}
	free(all);
	if (!given_up)
		retries_hasten(ns);
	return error ?: given_up ? -EIO : 0;
}

struct counting {
	struct key key;
	bool is_dir;
	uint64_t count;
};

/* A rewrite that was cut short has never been closed. */
static int count_if_below(void *context, const char *path, const struct kept *kept, int error)
{
	struct counting *counting = context;
	const char *rest = skip_prefix(kept->key, counting->key.text);

	counting->count += rest && (counting->is_dir || !*rest) && kept->cause != KEPT_KILLED &&
			   kept->cause != KEPT_STOPPED;
	return 0;
}

int ns_count_kept(struct ns *ns, struct inode *top, uint64_t *out)
{
	struct counting counting = { .is_dir = !top->file };
	int ret;

	pthread_mutex_lock(&ns->lock);
	inode_key_locked(top, &counting.key);
	pthread_mutex_unlock(&ns->lock);
	ret = kept_scan_ours(ns->config.cache, count_if_below, &counting);
	*out = counting.count;
	return ret;
}
