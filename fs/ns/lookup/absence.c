#include "absence.h"

#include "ns/inode/missing_names.h"
#include "ns/inode/thread_runs.h"
#include "query.h"

static enum caller_intent intent_of(struct lookup_caller *caller)
{
	if (!caller->intent_is_known)
		caller->intent = caller_intent(caller->thread);
	caller->intent_is_known = true;
	return caller->intent;
}

static bool trusts_old_answers(struct ns *ns, const struct lookup_caller *caller)
{
	if (!ns->config.recheck_missing)
		return true;

	LOCK_GUARD(&ns->lock);
	return thread_run_expects_misses_locked(ns, caller->thread);
}

static bool looks_ahead(struct ns *ns, const struct lookup_caller *caller)
{
	LOCK_GUARD(&ns->lock);

	return thread_run_looks_ahead_locked(ns, caller->thread);
}

static bool is_reading(const struct path_pin *dir, const struct lookup_caller *caller)
{
	LOCK_GUARD(&dir->ns->lock);

	return caller->thread && dir->inode->reader == caller->thread;
}

bool absence_is_remembered(struct ns *ns, struct inode *dir, const char *name,
			   struct lookup_caller *caller)
{
	return missing_names_asked_at(ns, dir, name) && trusts_old_answers(ns, caller);
}

bool absence_is_listed(const struct path_pin *dir, const char *name,
		       const struct listed_name *listed, struct lookup_caller *caller)
{
	bool in_create_run = dir_is_in_create_run(dir);
	int64_t missed_at;

	/* Whatever the ttl, a listing that no program asked for serves only to create many files.
	 */
	if (listed->speculative && !in_create_run)
		return false;
	if (trusts_old_answers(dir->ns, caller))
		return true;
	missed_at = missing_names_asked_at(dir->ns, dir->inode, name);
	if (missed_at < listed->asked_at && is_reading(dir, caller))
		return true;
	return !missed_at && in_create_run &&
	       (looks_ahead(dir->ns, caller) || intent_of(caller) == INTENT_CREATE);
}

/* Once a thread's run is long, it is not worth reading /proc to know more about it. */
void absence_note_reported(struct ns *ns, struct inode *dir, const char *name,
			   struct lookup_caller *caller)
{
	if (!ns->config.recheck_missing ||
	    (!trusts_old_answers(ns, caller) && intent_of(caller) != INTENT_LOOK))
		return;

	LOCK_GUARD(&ns->lock);
	thread_run_note_look_locked(ns, dir, name, caller->thread);
}
