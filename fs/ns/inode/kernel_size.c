#include "kernel_size.h"

#include <stdlib.h>

#include "base/thread.h"
#include "invalidate.h"

/*
 * A request waits only this long. The store may be down, and an invalidation that is queued before
 * ours may be blocked by a lock that the kernel holds for the request.
 */
#define REQUEST_WAIT SEC

struct tail_update {
	struct work work;
	struct ns *ns;
	struct inode *inode; /* holds a reference */
	struct ns_tail tail;
};

static void tell_kernel(struct work *work)
{
	struct tail_update *update = container_of(work, struct tail_update, work);
	struct inode *inode = update->inode;
	struct ns *ns = update->ns;
	LOCK_GUARD(&ns->lock);
	struct file_state state = inode_state(inode);

	if (state.unsaved || state.size < update->tail.size)
		update->tail.size = 0;
	invalidate_tail_locked(ns, inode, update->tail);
	inode->tail_updates--;
	pthread_cond_broadcast(&ns->pins_changed);
	inode_put_locked(ns, inode, 1);
	free(update);
}

static void fetch_last_byte(struct work *work)
{
	struct tail_update *update = container_of(work, struct tail_update, work);

	update->tail.size = file_last_byte(update->inode->file, &update->tail.last_byte);
	work->run = tell_kernel;
	workq_add(update->ns->invalidator, work);
}

static void start_update_locked(struct ns *ns, struct inode *inode, uint64_t start, bool with_size)
	REQUIRES(ns_lock)
{
	struct tail_update *update = malloc(sizeof(*update));

	if (!update) {
		inode->page_cache_stale = true;
		return;
	}
	*update = (struct tail_update){ .work.run = with_size ? fetch_last_byte : tell_kernel,
					.ns = ns,
					.inode = inode,
					.tail.start = start };
	inode->refs++;
	inode->tail_updates++;
	workq_add(with_size ? ns->pollers : ns->invalidator, &update->work);
}

static void await_updates_locked(struct ns *ns, struct inode *inode, int64_t deadline)
	REQUIRES(ns_lock)
{
	while (inode->tail_updates &&
	       !cond_wait_until(&ns->pins_changed, &ns->lock.mutex, deadline))
		;
}

/*
 * A closed file gets its size from the reply that the caller is making. But another thread may open
 * and read it while the kernel is still dropping its pages, so the next open drops the last one.
 * That page is dropped before the last byte is fetched, as a slow store may outlast the wait.
 */
void ns_show_growth(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);
	struct file_state state = inode_state(inode);

	if (inode->growths != state.growths && inode->opens) {
		inode->tail_awaited_until = clock_now() + REQUEST_WAIT;
		start_update_locked(ns, inode, state.grown_from, false);
		start_update_locked(ns, inode, state.size, true);
	}
	if (inode->opens || !inode->ever_opened)
		inode->growths = state.growths;
	await_updates_locked(ns, inode, inode->tail_awaited_until);
}

void ns_note_bypass(struct ns *ns, struct inode *inode, uint64_t off)
{
	LOCK_GUARD(&ns->lock);

	if (inode->opens > inode->bypassers) {
		start_update_locked(ns, inode, off, false);
		await_updates_locked(ns, inode, clock_now() + REQUEST_WAIT);
	}
}

void kernel_size_reset(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	inode->missed_changes++;
	start_update_locked(ns, inode, 0, true);
	await_updates_locked(ns, inode, FOREVER);
}
