#include "locked_file.h"

#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "flock_table.h"
#include "ns/inode/invalidate.h"
#include "ns/inode/kernel_size.h"
#include "ns/lookup/query.h"

/* How long to wait for a program that has just opened the file to ask for its lock too. */
#define LOCKER_WAIT SEC
#define LOCKER_POLL (5 * MSEC)

/* Let the inode follow @result if it can. Return: whether it is still of another version. */
static bool is_behind(struct ns *ns, struct inode *inode, struct lookup_result *result)
{
	LOCK_GUARD(&ns->lock);

	if (inode->unlinked || result->kind != NAME_FILE || result_type(ns, result) != inode->type)
		return false;
	result_revalidate_locked(ns, inode, result);
	return strcmp(inode_state(inode).etag, result->object.etag) != 0;
}

/* Return: whether every handle has used flock(). If so, no other can be opened until end_move(). */
static bool begin_move(struct ns *ns, struct inode *inode)
{
	int64_t deadline = clock_now() + LOCKER_WAIT;
	LOCK_GUARD(&ns->lock);

	while (inode->flock_users < inode->opens && clock_now() < deadline)
		cond_wait_until(&inode->flock->changed, &ns->lock.mutex, clock_now() + LOCKER_POLL);
	inode->catching_up = inode->flock_users == inode->opens;
	return inode->catching_up;
}

/* Programs that open the name must get this inode, or they would not see the holder's writes. */
static void retake_name_locked(struct ns *ns, struct inode *inode, int64_t asked_at)
	REQUIRES(ns_lock)
{
	struct inode *other = inode_child_locked(ns, inode->parent, inode->name);

	if (!inode->attached && !inode->unlinked &&
	    !(other && (other->frozen || inode_unsaved_locked(other))) &&
	    !(inode_state(other ?: inode).stored_at > asked_at)) {
		if (other) {
			invalidate_expire_locked(ns, other);
			inode_detach_locked(ns, other);
		}
		inode_attach_locked(ns, inode);
	}
	inode->validated_at = MAX(inode->validated_at, asked_at);
}

static void end_move(struct ns *ns, struct inode *inode, bool moved, int64_t asked_at)
{
	LOCK_GUARD(&ns->lock);

	if (moved) {
		inode->page_cache_stale = true;
		fields_free(&inode->meta);
		retake_name_locked(ns, inode, asked_at);
	}
	inode->catching_up = false;
	pthread_cond_broadcast(&ns->pins_changed);
}

/*
 * A file with unsaved changes stays as it is, and its commit will find the conflict. A truncation
 * is made again, as if the file had been opened just now. Return: 1 if the file has moved; 0 if it
 * stays; or an error.
 */
static int move_on(const struct path_pin *pin, struct ns_file *open, struct lookup_result *result)
{
	struct inode *inode = pin->inode;
	bool emptied = false;
	int ret;

	if (!begin_move(pin->ns, inode)) {
		log_warn("\"%s\" has changed since it was opened, and stays as it was for its "
			 "lock's holder, as a program without a lock has it open too",
			 pin->key.text);
		return open->access == (FILE_READ | FILE_WRITE) ? -ESTALE : 0;
	}
	ret = file_catch_up(inode->file, &result->object, &result->meta, result->asked_at,
			    &emptied);
	if (ret > 0 && emptied && (open->access & FILE_WRITE))
		ret = file_truncate(open->handle, 0) ?: 1;
	end_move(pin->ns, inode, ret > 0, result->asked_at);
	return ret == -ENOMEM ? ret : MAX(ret, 0);
}

static int catch_up(struct ns *ns, struct ns_file *open)
{
	PIN_PATH(pin, ns, open->inode);
	struct lookup_result result;
	int ret = query_head(ns, pin.key.text, false, false, &result) ? -ENOLCK : 0;
	bool behind = !ret && is_behind(ns, open->inode, &result);

	file_accept_growth(open->handle);
	if (behind)
		ret = move_on(&pin, open, &result);
	fields_free(&result.meta);
	return ret;
}

int locked_file_catch_up(struct ns *ns, struct ns_file *open)
{
	int ret = catch_up(ns, open);

	if (ret > 0)
		kernel_size_reset(ns, open->inode);
	else
		ns_show_growth(ns, open->inode);
	return MIN(ret, 0);
}
