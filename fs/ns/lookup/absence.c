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

static struct run_outlook outlook_of(struct ns *ns, struct inode *dir, const char *name,
				     const struct lookup_caller *caller)
{
	LOCK_GUARD(&ns->lock);

	return thread_run_outlook_locked(ns, dir, name, caller->thread);
}

/* Whether the thread is in a run, and treats this name as it did those that it went on to make. */
static bool fits_run(const struct run_outlook *run, struct lookup_caller *caller)
{
	bool is_last = run->misses + 1 == run->usual_misses;

	if (run->misses >= run->usual_misses)
		return run->makes_directories && run->misses == 1 &&
		       intent_of(caller) == INTENT_CREATE;
	switch (intent_of(caller)) {
	case INTENT_OPEN: /* rsync tries to open a file after it has looked for it */
		return !is_last && run->misses;
	case INTENT_LOOK:
		return !is_last;
	case INTENT_RENAME:
		return run->will_rename;
	case INTENT_CREATE: /* the name may be a directory on the way to what is being made */
		return run->misses;
	case INTENT_UNKNOWN:
		break;
	}
	return true;
}

static bool is_reading(const struct path_pin *dir, const struct lookup_caller *caller)
{
	LOCK_GUARD(&dir->ns->lock);

	return caller->thread && dir->inode->reader == caller->thread;
}

bool absence_is_remembered(struct ns *ns, struct inode *dir, const char *name,
			   struct lookup_caller *caller)
{
	struct run_outlook run;

	if (!missing_names_asked_at(ns, dir, name))
		return false;
	if (!ns->config.recheck_missing)
		return true;
	run = outlook_of(ns, dir, name, caller);
	return fits_run(&run, caller);
}

bool absence_is_listed(const struct path_pin *dir, const char *name,
		       const struct listed_name *listed, struct lookup_caller *caller)
{
	bool in_create_run = dir_is_in_create_run(dir);
	struct run_outlook run;

	/* A listing that no program asked for serves only to create many files. */
	if (listed->speculative && !in_create_run)
		return false;
	if (!dir->ns->config.recheck_missing)
		return true;
	if (is_reading(dir, caller) &&
	    missing_names_asked_at(dir->ns, dir->inode, name) < listed->asked_at)
		return true;
	run = outlook_of(dir->ns, dir->inode, name, caller);
	return fits_run(&run, caller) || (in_create_run && !run.misses &&
					  (run.looks_ahead || intent_of(caller) == INTENT_CREATE));
}

void absence_note_reported(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
{
	if (!ns->config.recheck_missing)
		return;

	LOCK_GUARD(&ns->lock);
	thread_run_note_miss_locked(ns, dir, name, thread);
}
