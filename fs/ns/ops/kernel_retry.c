#include "kernel_retry.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "ns/inode/stat.h"
#include "ns/lookup/newest.h"

/*
 * A retry may never reach its open: it finds no file, fails a check of permissions, or is killed.
 * A query of a descriptor is not retried at all. The kernel does not say so, and later lookups may
 * then be of other system calls.
 */
#define RETRY_TIMEOUT (5 * SEC)

enum {
	/* The kernel first tries to confirm the name that it has cached, and then looks it up. */
	LOOKUPS_IN_A_RETRY = 2,
	/* It asks again each time that another thread's lookup gets in between. */
	LOOKUPS_MAX = 16,
};

enum retried_call {
	RETRIED_QUERY,
	RETRIED_OPEN_TO_READ,
	RETRIED_OPEN_TO_WRITE,
};

struct kernel_retry {
	pid_t thread; /* 0 for all the threads that the daemon cannot see */
	enum retried_call call;
	int64_t deadline;
	uint64_t dir, outdated; /* the serials of the parent, and of the inode whose call failed */
	struct inode *reserved; /* holds a reference; NULL if no version has been found yet */
	unsigned lookups;
	unsigned reuses; /* how many more lookups get @reserved without a new search */
	struct kernel_retry *prev, *next;
	char name[NAME_MAX + 1];
};

static void drop_locked(struct ns *ns, struct kernel_retry *retry) REQUIRES(ns_lock)
{
	DL_DELETE(ns->kernel_retries, retry);
	if (retry->reserved)
		inode_put_locked(ns, retry->reserved, 1);
	free(retry);
}

static bool is_for(const struct kernel_retry *retry, const struct inode *dir, const char *name)
{
	return retry->dir == dir->serial && strcmp(retry->name, name) == 0;
}

/* This also drops the retries that have expired. */
static struct kernel_retry *find_locked(struct ns *ns, const struct inode *dir, const char *name,
					pid_t thread) REQUIRES(ns_lock)
{
	int64_t now = ns->kernel_retries ? clock_now() : 0;
	struct kernel_retry *retry, *following;

	DL_FOREACH_SAFE(ns->kernel_retries, retry, following) {
		if (now > retry->deadline || retry->lookups > LOOKUPS_MAX)
			drop_locked(ns, retry);
		else if (retry->thread == thread && is_for(retry, dir, name))
			return retry;
	}
	return NULL;
}

/* A thread is in one system call at a time, so its earlier retry is over. */
static struct kernel_retry *add_locked(struct ns *ns, const struct inode *inode, const char *name,
				       enum retried_call call, pid_t thread) REQUIRES(ns_lock)
{
	struct kernel_retry *retry;

	DL_SEARCH_SCALAR(ns->kernel_retries, retry, thread, thread);
	if (retry && thread)
		drop_locked(ns, retry);
	retry = malloc(sizeof(*retry));
	if (!retry)
		return NULL;
	*retry = (struct kernel_retry){ .thread = thread,
					.call = call,
					.deadline = clock_now() + RETRY_TIMEOUT,
					.dir = (name ? inode : inode->parent)->serial,
					.outdated = inode->serial };
	stpcpy(retry->name, name ?: inode->name);
	DL_APPEND(ns->kernel_retries, retry);
	return retry;
}

/* This takes over the reference to @inode. The kernel sends no open for another type of file. */
static void reserve_locked(struct ns *ns, struct kernel_retry *retry, struct inode *inode,
			   unsigned reuses) REQUIRES(ns_lock)
{
	if (!retry || inode->type != S_IFREG) {
		inode_put_locked(ns, inode, 1);
		return;
	}
	if (retry->reserved)
		inode_put_locked(ns, retry->reserved, 1);
	retry->reserved = inode;
	retry->reuses = reuses;
}

void ns_expect_retry(struct ns *ns, struct inode *inode, const char *name, int flags, pid_t thread)
{
	bool to_read = !(flags & (O_ACCMODE | O_TRUNC));
	struct inode *newest;
	int ret = newest_find(ns, inode, name, to_read, &newest);
	LOCK_GUARD(&ns->lock);
	struct kernel_retry *retry = add_locked(
		ns, inode, name, to_read ? RETRIED_OPEN_TO_READ : RETRIED_OPEN_TO_WRITE, thread);

	if (!ret)
		reserve_locked(ns, retry, newest, LOOKUPS_IN_A_RETRY);
}

/* This mount may have removed or renamed the file since, or failed to store it. */
static bool is_reusable_locked(const struct kernel_retry *retry) REQUIRES(ns_lock)
{
	const struct inode *inode = retry->reserved;

	return retry->reuses && !inode->unlinked && is_for(retry, inode->parent, inode->name) &&
	       !inode_state(inode).error;
}

/* The kernel does not keep the name, so that no later open is taken for the retry. */
static void describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out)
	REQUIRES(ns_lock)
{
	inode_use_locked(ns, inode);
	stat_describe_locked(ns, inode, out);
	out->name_ttl = 0;
}

enum retry_lookup {
	NOT_IN_A_RETRY,
	ANSWERED,
	MUST_SEARCH,
};

static enum retry_lookup begin_lookup(struct ns *ns, struct inode *dir, const char *name,
				      pid_t thread, bool *to_read, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);
	struct kernel_retry *retry = find_locked(ns, dir, name, thread);

	if (!retry)
		return NOT_IN_A_RETRY;
	retry->lookups++;
	*to_read = retry->call == RETRIED_OPEN_TO_READ;
	if (!is_reusable_locked(retry))
		return MUST_SEARCH;
	retry->reuses--;
	describe_locked(ns, retry->reserved, out);
	return ANSWERED;
}

/*
 * Only an ordinary lookup can tell that the name is free, or is a directory. If that finds a file,
 * which is then deleted before the search, it is repeated.
 */
static int search_and_reserve(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
			      bool to_read, struct ns_entry *out)
{
	struct inode *newest;
	int ret = -ENOENT;

	for (int i = 0; i < LOOKUPS_MAX && ret == -ENOENT; i++) {
		ret = ns_lookup(ns, dir, name, thread, out);
		if (ret ? ret != -ESTALE : !S_ISREG(out->attr.st_mode))
			return ret;
		if (!ret)
			ns_forget(ns, out->inode, 1);
		ret = newest_find(ns, dir, name, to_read, &newest);
	}
	if (ret)
		return ret == -EAGAIN ? -ESTALE : ret;

	LOCK_GUARD(&ns->lock);
	describe_locked(ns, newest, out);
	reserve_locked(ns, find_locked(ns, dir, name, thread), newest, 0);
	return 0;
}

int ns_lookup_for(struct ns *ns, struct inode *dir, const char *name, pid_t thread,
		  struct ns_entry *out)
{
	bool to_read;
	enum retry_lookup step = begin_lookup(ns, dir, name, thread, &to_read, out);
	int ret;

	if (step == NOT_IN_A_RETRY)
		return ns_lookup(ns, dir, name, thread, out);
	ret = step == ANSWERED ? 0 : search_and_reserve(ns, dir, name, thread, to_read, out);
	if (!ret && out->has_grown)
		ns_show_growth(ns, out->inode);
	return ret;
}

/* If the kernel checks permissions, a query may be the first step of an open. */
int ns_finish_query(struct ns *ns, struct inode *inode, pid_t thread, int result,
		    struct ns_entry *out)
{
	struct kernel_retry *retry;

	if (result != -ESTALE || inode->type != S_IFREG)
		return result;

	LOCK_GUARD(&ns->lock);
	retry = find_locked(ns, inode->parent, inode->name, thread);
	if (retry && retry->reserved == inode) {
		stat_describe_locked(ns, inode, out);
		out->attr_ttl = 0;
		return 0;
	}
	if (!retry || thread)
		add_locked(ns, inode, NULL,
			   ns->config.enforced ? RETRIED_OPEN_TO_READ : RETRIED_QUERY, thread);
	return result;
}

enum open_attempt kernel_retry_take_open(struct ns *ns, struct inode *inode, pid_t thread)
{
	LOCK_GUARD(&ns->lock);
	struct kernel_retry *retry =
		inode->file ? find_locked(ns, inode->parent, inode->name, thread) : NULL;
	enum open_attempt attempt;

	if (!retry)
		return OPEN_FIRST;
	if (retry->call == RETRIED_QUERY)
		attempt = OPEN_FIRST;
	else if (inode != retry->reserved && inode->serial == retry->outdated)
		attempt = OPEN_REPEAT;
	else
		attempt = retry->reserved ? OPEN_RETRY : OPEN_FIRST;
	drop_locked(ns, retry);
	return attempt;
}

void kernel_retry_fini(struct ns *ns)
{
	LOCK_GUARD(&ns->lock);

	while (ns->kernel_retries)
		drop_locked(ns, ns->kernel_retries);
}
