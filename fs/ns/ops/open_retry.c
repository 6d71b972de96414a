#include "open_retry.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "ns/inode/stat.h"
#include "ns/lookup/newest.h"

/* A retry may never come, because the program is killed or fails a check of permissions. */
#define RETRY_TIMEOUT (5 * SEC)

/* The kernel first tries to confirm the name that it has cached, and then looks it up afresh. */
enum {
	LOOKUPS_IN_A_RETRY = 2
};

struct open_retry {
	pid_t thread; /* 0 for all the threads that the daemon cannot see */
	int flags;
	int64_t deadline;
	uint64_t dir, outdated; /* the serials of the parent, and of the inode whose open failed */
	struct inode *reserved; /* holds a reference; NULL if the object had been deleted */
	unsigned failed_lookups;
	struct open_retry *prev, *next;
	char name[NAME_MAX + 1];
};

static void drop_locked(struct ns *ns, struct open_retry *retry) REQUIRES(ns_lock)
{
	DL_DELETE(ns->open_retries, retry);
	if (retry->reserved)
		inode_put_locked(ns, retry->reserved, 1);
	free(retry);
}

static bool is_for(const struct open_retry *retry, const struct inode *dir, const char *name)
{
	return retry->dir == dir->serial && strcmp(retry->name, name) == 0;
}

/* This also drops the retries that have expired. */
static struct open_retry *find_locked(struct ns *ns, const struct inode *dir, const char *name,
				      pid_t thread) REQUIRES(ns_lock)
{
	struct open_retry *retry, *following;

	DL_FOREACH_SAFE(ns->open_retries, retry, following) {
		if (clock_now() > retry->deadline)
			drop_locked(ns, retry);
		else if (retry->thread == thread && is_for(retry, dir, name))
			return retry;
	}
	return NULL;
}

void ns_expect_retry(struct ns *ns, struct inode *inode, const char *name, int flags, pid_t thread)
{
	bool to_read = !(flags & (O_ACCMODE | O_TRUNC));
	struct inode *newest = NULL;
	int ret = newest_find(ns, inode, name, to_read, &newest);
	/* The kernel sends no open for another type of file. */
	bool will_open = ret ? ret == -ENOENT : newest->type == S_IFREG;
	struct open_retry *retry = will_open ? malloc(sizeof(*retry)) : NULL;
	LOCK_GUARD(&ns->lock);

	if (!retry) {
		if (newest)
			inode_put_locked(ns, newest, 1);
		return;
	}
	*retry = (struct open_retry){ .thread = thread,
				      .flags = flags,
				      .deadline = clock_now() + RETRY_TIMEOUT,
				      .dir = (name ? inode : inode->parent)->serial,
				      .outdated = inode->serial,
				      .reserved = newest };
	stpcpy(retry->name, name ?: inode->name);
	DL_APPEND(ns->open_retries, retry);
}

/* This mount may have removed or renamed the file since, or failed to store it. */
static bool is_usable_locked(const struct open_retry *retry) REQUIRES(ns_lock)
{
	const struct inode *inode = retry->reserved;

	return !inode->unlinked && is_for(retry, inode->parent, inode->name) &&
	       !inode_state(inode).error;
}

/* Return: whether @thread's retry has lost its inode, and was dropped. *@flags are then its own. */
static bool drop_if_unusable(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
			     int *flags)
{
	LOCK_GUARD(&ns->lock);
	struct open_retry *retry = find_locked(ns, dir, name, thread);

	if (!retry || !retry->reserved || is_usable_locked(retry))
		return false;
	*flags = retry->flags;
	drop_locked(ns, retry);
	return true;
}

static bool lookup_reserved(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
			    struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct open_retry *retry = find_locked(ns, dir, name, thread);

	if (!retry || !retry->reserved || !is_usable_locked(retry))
		return false;
	inode_use_locked(ns, retry->reserved);
	stat_describe_locked(ns, retry->reserved, out);
	if (!retry->reserved->attached)
		out->name_ttl = 0;
	return true;
}

/* A retry that finds no file ends without an open. */
static void count_failed_lookup(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
{
	LOCK_GUARD(&ns->lock);
	struct open_retry *retry = find_locked(ns, dir, name, thread);

	if (retry && ++retry->failed_lookups == LOOKUPS_IN_A_RETRY)
		drop_locked(ns, retry);
}

int ns_lookup_for(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
		  struct ns_entry *out)
{
	int ret, flags;

	if (drop_if_unusable(ns, dir, name, thread, &flags))
		ns_expect_retry(ns, dir, name, flags, thread);
	if (lookup_reserved(ns, dir, name, thread, out)) {
		if (out->has_grown)
			ns_show_growth(ns, out->inode);
		return 0;
	}
	ret = ns_lookup(ns, dir, name, thread, out);
	if (ret)
		count_failed_lookup(ns, dir, name, thread);
	return ret;
}

enum open_attempt open_retry_take(struct ns *ns, struct inode *inode, pid_t thread)
{
	LOCK_GUARD(&ns->lock);
	struct open_retry *retry =
		inode->file ? find_locked(ns, inode->parent, inode->name, thread) : NULL;
	bool repeats;

	if (!retry)
		return OPEN_FIRST;
	repeats = inode != retry->reserved && inode->serial == retry->outdated;
	drop_locked(ns, retry);
	return repeats ? OPEN_REPEAT : OPEN_RETRY;
}

void open_retry_fini(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	while (ns->open_retries)
		drop_locked(ns, ns->open_retries);
}
