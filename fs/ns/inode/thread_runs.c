#include "thread_runs.h"

#include <limits.h>
#include <stdlib.h>

#define PAUSE_MAX SEC

enum {
	RUN_SLOTS = 251,
	NAME_SLOTS = 1 << 16, /* rsync looks for thousands of names before it makes the first */
	FILES_MIN = 3,
	EXCLUSIVE_MIN = 6,
	NAMES_MIN = 64,
	UNMADE_MIN = 16,
};

struct thread_run {
	pid_t thread;
	uint64_t id; /* 0 if the slot is free */
	int64_t last_at;

	/* The new names that the thread has made, or was the first to miss. */
	uint64_t names, exclusive_names;
	unsigned misses[2]; /* how often each of the last two had been missed */

	/* The files that it has made itself. All but the first field are about those with O_EXCL.
	 */
	bool makes_files;
	unsigned closed;		   /* how many were closed before the next one was made */
	unsigned since_rename;		   /* how many have been made since one was renamed */
	uint64_t last_number, last_serial; /* of the inode of the newest; or 0 */
};

/* The names that a thread has missed with no long pause, and that have not been made since. */
struct unmade_names {
	pid_t thread;
	unsigned count;
	int64_t last_at;
};

struct missed_name {
	uint32_t hash;	 /* 0 if the slot is free */
	pid_t first;	 /* the thread that missed it first */
	unsigned misses; /* by all threads */
};

struct thread_runs {
	uint64_t last_id;
	struct thread_run runs[RUN_SLOTS];
	struct unmade_names unmade[RUN_SLOTS];
	struct missed_name missed[NAME_SLOTS];
};

int thread_runs_init(struct ns *ns)
{
	ASSUME_LOCKED(&ns->lock);
	ns->thread_runs = calloc(1, sizeof(*ns->thread_runs));
	return ns->thread_runs ? 0 : -ENOMEM;
}

void thread_runs_fini(struct ns *ns)
{
	ASSUME_LOCKED(&ns->lock);
	free(ns->thread_runs);
}

static struct thread_run *slot_of_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock)
{
	return &ns->thread_runs->runs[(unsigned)thread % RUN_SLOTS];
}

/* Return: NULL if @thread is in no run. */
static struct thread_run *find_run_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock)
{
	struct thread_run *run = slot_of_locked(ns, thread);

	return run->id && run->thread == thread && clock_now() - run->last_at < PAUSE_MAX ? run
											  : NULL;
}

static struct thread_run *extend_run_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock)
{
	struct thread_run *run = slot_of_locked(ns, thread);

	if (!find_run_locked(ns, thread))
		*run = (struct thread_run){ .thread = thread, .id = ++ns->thread_runs->last_id };
	run->last_at = clock_now();
	return run;
}

/* Return: the run that made @inode with O_EXCL; or NULL. */
static struct thread_run *maker_of_locked(struct ns *ns, const struct inode *inode)
	REQUIRES(ns_lock)
{
	for (size_t i = 0; inode->made_in_run && i < RUN_SLOTS; i++)
		if (ns->thread_runs->runs[i].id == inode->made_in_run)
			return &ns->thread_runs->runs[i];
	return NULL;
}

static struct unmade_names *unmade_of_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock)
{
	struct unmade_names *unmade = &ns->thread_runs->unmade[(unsigned)thread % RUN_SLOTS];
	int64_t now = clock_now();

	if (unmade->thread != thread || now - unmade->last_at >= PAUSE_MAX)
		*unmade = (struct unmade_names){ .thread = thread, .last_at = now };
	return unmade;
}

/* The slot is about @name only if it has *@hash. */
static struct missed_name *missed_slot_locked(struct ns *ns, const struct inode *dir,
					      const char *name, uint32_t *hash) REQUIRES(ns_lock)
{
	uint64_t full = hash_text(name) ^ dir->number;

	*hash = full >> 32 | 1;
	return &ns->thread_runs->missed[full % NAME_SLOTS];
}

void thread_run_note_miss_locked(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
{
	uint32_t hash;
	struct missed_name *missed = missed_slot_locked(ns, dir, name, &hash);

	if (missed->hash != hash) {
		struct unmade_names *unmade = unmade_of_locked(ns, thread);

		*missed = (struct missed_name){ .hash = hash, .first = thread };
		*unmade = (struct unmade_names){ thread, unmade->count + 1, clock_now() };
	}
	missed->misses += missed->misses < INT_MAX;
}

/* A job that makes a directory among its files does not thereby show how it makes files. */
static void count_misses(struct thread_run *run, const struct inode *inode, unsigned misses)
{
	if (!inode->file && run->makes_files)
		return;
	run->misses[1] = run->misses[0];
	run->misses[0] = misses;
}

static void count_name(struct thread_run *run, bool exclusive)
{
	run->names++;
	run->exclusive_names += exclusive;
}

/*
 * The thread of @maker has given @inode its name. If another thread has missed that name first, as
 * in rsync, the name counts for that thread too.
 */
static void note_named_locked(struct ns *ns, struct thread_run *maker, const struct inode *inode)
	REQUIRES(ns_lock)
{
	uint32_t hash;
	struct missed_name *missed = missed_slot_locked(ns, inode->parent, inode->name, &hash);
	struct unmade_names *unmade;
	struct thread_run *first;

	if (missed->hash != hash)
		return;
	missed->hash = 0;
	unmade = unmade_of_locked(ns, missed->first);
	unmade->count -= unmade->count > 0;
	count_misses(maker, inode, missed->misses);
	if (slot_of_locked(ns, missed->first) == maker)
		return;
	first = extend_run_locked(ns, missed->first);
	count_name(first, inode->made_in_run);
	count_misses(first, inode, missed->misses);
}

/*
 * The kernel may release a file only after the next one has been made. So once there is little
 * doubt about the run, it is enough that the close has stored the file.
 */
static bool last_file_is_closed_locked(struct ns *ns, const struct thread_run *run)
	REQUIRES(ns_lock)
{
	const struct inode *last = inode_with_number_locked(ns, run->last_number);
	struct file_state state;

	if (!last || last->serial != run->last_serial)
		return run->last_number;
	state = inode_state(last);
	return !state.at_work || (!state.unsaved && run->closed == FILES_MIN);
}

void thread_run_note_made_locked(struct ns *ns, struct inode *inode, pid_t thread, bool exclusive)
{
	struct thread_run *run = extend_run_locked(ns, thread);

	run->makes_files |= inode->type == S_IFREG;
	if (exclusive) {
		run->closed = MIN(run->closed + last_file_is_closed_locked(ns, run), FILES_MIN);
		run->since_rename++;
		run->last_number = inode->number;
		run->last_serial = inode->serial;
		inode->made_in_run = run->id;
	}
	count_name(run, exclusive);
	note_named_locked(ns, run, inode);
}

void thread_run_note_renamed_locked(struct ns *ns, struct inode *inode)
{
	struct thread_run *run = maker_of_locked(ns, inode);

	if (run) {
		run->since_rename = 0;
		note_named_locked(ns, run, inode);
	}
}

void thread_run_note_unlinked_locked(struct ns *ns, struct inode *inode)
{
	struct thread_run *run = maker_of_locked(ns, inode);

	if (run)
		run->id = 0;
}

bool thread_run_makes_files_locked(struct ns *ns, pid_t thread)
{
	const struct thread_run *run = find_run_locked(ns, thread);

	return run && run->closed + 1 >= FILES_MIN && last_file_is_closed_locked(ns, run);
}

struct run_outlook thread_run_outlook_locked(struct ns *ns, struct inode *dir, const char *name,
					     pid_t thread)
{
	const struct thread_run *run = find_run_locked(ns, thread);
	uint32_t hash;
	const struct missed_name *missed = missed_slot_locked(ns, dir, name, &hash);
	struct run_outlook out = {
		.misses = missed->hash == hash ? missed->misses : 0,
		.looks_ahead = unmade_of_locked(ns, thread)->count >= UNMADE_MIN &&
			       !(run && run->makes_files),
		.makes_directories = run && !run->makes_files && run->names >= EXCLUSIVE_MIN &&
				     run->misses[0] == 2,
	};

	if (run && (run->exclusive_names >= EXCLUSIVE_MIN || run->names >= NAMES_MIN)) {
		out.usual_misses = MAX(run->misses[0], run->misses[1]);
		out.will_rename = run->since_rename == 1;
	}
	return out;
}
