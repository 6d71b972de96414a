#include "flock_rename.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "flock_table.h"

struct flock_move {
	struct flock_entry *entry; /* holds a reference */
	char *key;		   /* the new one */
	bool needs_lease;
	struct lease *lease; /* the new key's; at the end, whichever is not needed */
	struct flock_move *next;
};

/* An unnamed file has had no key to take a lease on, even if it is locked. */
static bool needs_lease_locked(const struct flock_entry *entry) REQUIRES(ns_lock)
{
	const struct ns_file *holder = entry->exclusive;

	if (entry->key)
		return entry->lease;
	return holder && !holder->flock.in_call && !holder->flock.unlocking;
}

static int add_locked(struct flock_entry *entry, const char *from, const char *to,
		      struct flock_moves *moves) REQUIRES(ns_lock)
{
	const char *rest = entry ? skip_prefix(entry->key ?: "", from) : NULL;
	struct flock_move *move;

	if (!rest)
		return 0;
	if (strlen(to) + strlen(rest) > STORE_KEY_MAX)
		return -ENAMETOOLONG;
	move = calloc(1, sizeof(*move));
	if (!move || asprintf(&move->key, "%s%s", to, rest) < 0) {
		free(move);
		return -ENOMEM;
	}
	entry->refs++;
	move->entry = entry;
	move->needs_lease = needs_lease_locked(entry);
	LL_PREPEND(moves->list, move);
	return 0;
}

static int gather(struct ns *ns, const char *from, const char *to, struct flock_moves *moves)
{
	LOCK_GUARD(&ns->lock);
	int ret = 0;

	if (from[strlen(from) - 1] != '/')
		return add_locked(flock_table_find_locked(ns, from), from, to, moves);
	for (struct flock_entry *entry = ns->flocks; entry && !ret; entry = entry->hh.next)
		ret = add_locked(entry, from, to, moves);
	return ret;
}

static int take_lease(struct ns *ns, struct flock_move *move)
{
	struct lock_wait wait = { .deadline = clock_now() + LOCK_PATIENCE };
	int ret = lease_acquire(ns->config.leases, LEASE_FLOCK, move->key, &wait, &move->lease);

	if (ret != -EWOULDBLOCK)
		return ret;
	log_error("cannot rename a locked file to \"%s\": another node has locked that", move->key);
	return -EBUSY;
}

static int take_leases(struct ns *ns, struct flock_moves *moves)
{
	int ret = 0;

	for (struct flock_move *move = moves->list; move && !ret; move = move->next)
		ret = move->needs_lease ? take_lease(ns, move) : 0;
	return ret;
}

int flock_rename_begin(struct ns *ns, const char *from, const char *to, struct flock_moves *out)
{
	out->list = NULL;
	return gather(ns, from, to, out) ?: take_leases(ns, out);
}

int flock_link_begin(struct ns *ns, struct inode *inode, const char *to, struct flock_moves *out)
{
	int ret;

	out->list = NULL;
	LOCK(&ns->lock);
	ret = add_locked(inode->flock, "", to, out);
	UNLOCK(&ns->lock);
	return ret ?: take_leases(ns, out);
}

/* The holder may have unlocked the file meanwhile. */
static void apply_locked(struct ns *ns, struct flock_move *move) REQUIRES(ns_lock)
{
	struct lease *old = move->entry->lease;
	bool needed = needs_lease_locked(move->entry);

	flock_table_rename_locked(ns, move->entry, move->key);
	move->key = NULL;
	if (needed && move->lease) {
		move->entry->lease = move->lease;
		move->lease = old;
	}
}

void flock_rename_end(struct ns *ns, struct flock_moves *moves, const char *to, bool renamed)
{
	struct flock_move *move, *following;

	LOCK(&ns->lock);
	if (renamed)
		flock_table_unlink_locked(ns, to);
	LL_FOREACH(moves->list, move) {
		if (renamed)
			apply_locked(ns, move);
		flock_entry_put_locked(ns, move->entry);
	}
	UNLOCK(&ns->lock);
	LL_FOREACH_SAFE(moves->list, move, following) {
		lease_release(move->lease);
		free(move->key);
		free(move);
	}
}
