#include "thread_runs.h"

#include <stdlib.h>

#define PAUSE_MAX SEC

enum {
	RUN_SLOTS = 251,
	LOOK_SLOTS = 1 << 16, /* rsync looks for thousands of names before it makes the first */
	FILES_MIN = 3,
	UNMADE_MIN = 16,

	/* A name adds to the score of a run if it was looked for, or made with O_EXCL, or both. */
	SCORE_FOR_ONE = 1,
	SCORE_FOR_BOTH = 11,
	SCORE_MIN = 64,
};

struct thread_run {
	pid_t thread;
	uint64_t id; /* 0 if the slot is free */
	int64_t last_at;
	unsigned score;
	unsigned files;			   /* made with O_EXCL, and closed before the next one */
	uint64_t last_number, last_serial; /* of the inode of the newest such file; or 0 */
};

/* The names that a thread has looked for with no long pause, and that have not been made since. */
struct unmade_names {
	pid_t thread;
	unsigned count;
	int64_t last_at;
};

/* The first and the last thread that have looked for a missing name. */
struct missed_look {
	uint32_t name_hash; /* 0 if the slot is free */
	pid_t first, last;
};

struct thread_runs {
	uint64_t last_id;
	struct thread_run runs[RUN_SLOTS];
	struct unmade_names unmade[RUN_SLOTS];
	struct missed_look looks[LOOK_SLOTS];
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

static struct thread_run *extend_run_locked(struct ns *ns, pid_t thread, unsigned score)
	REQUIRES(ns_lock)
{
	struct thread_run *run = slot_of_locked(ns, thread);

	if (!find_run_locked(ns, thread))
		*run = (struct thread_run){ .thread = thread, .id = ++ns->thread_runs->last_id };
	run->last_at = clock_now();
	run->score = MIN(run->score + score, SCORE_MIN);
	return run;
}

static struct unmade_names *unmade_of_locked(struct ns *ns, pid_t thread) REQUIRES(ns_lock)
{
	struct unmade_names *unmade = &ns->thread_runs->unmade[(unsigned)thread % RUN_SLOTS];
	int64_t now = clock_now();

	if (unmade->thread != thread || now - unmade->last_at >= PAUSE_MAX)
		*unmade = (struct unmade_names){ .thread = thread, .last_at = now };
	return unmade;
}

static struct missed_look *look_at_locked(struct ns *ns, const struct inode *dir, const char *name,
					  uint32_t *name_hash) REQUIRES(ns_lock)
{
	uint64_t hash = hash_text(name) ^ dir->number;

	*name_hash = hash >> 32 | 1;
	return &ns->thread_runs->looks[hash % LOOK_SLOTS];
}

void thread_run_note_look_locked(struct ns *ns, struct inode *dir, const char *name, pid_t thread)
{
	uint32_t name_hash;
	struct missed_look *look = look_at_locked(ns, dir, name, &name_hash);

	if (look->name_hash != name_hash) {
		struct unmade_names *unmade = unmade_of_locked(ns, thread);

		*look = (struct missed_look){ .name_hash = name_hash, .first = thread };
		*unmade = (struct unmade_names){ thread, unmade->count + 1, clock_now() };
	}
	look->last = thread;
}

/* Extend the runs of those who have looked for the name of @inode. Return: whether anybody has. */
static bool credit_looks_locked(struct ns *ns, const struct inode *inode, bool exclusive)
	REQUIRES(ns_lock)
{
	unsigned score = exclusive ? SCORE_FOR_BOTH : SCORE_FOR_ONE;
	uint32_t name_hash;
	struct missed_look *look = look_at_locked(ns, inode->parent, inode->name, &name_hash);
	struct unmade_names *unmade;

	if (look->name_hash != name_hash)
		return false;
	look->name_hash = 0;
	unmade = unmade_of_locked(ns, look->first);
	unmade->count -= unmade->count > 0;
	extend_run_locked(ns, look->first, score);
	if (look->last != look->first)
		extend_run_locked(ns, look->last, score);
	return true;
}

static bool last_file_is_closed_locked(struct ns *ns, const struct thread_run *run)
	REQUIRES(ns_lock)
{
	const struct inode *last = inode_with_number_locked(ns, run->last_number);

	return run->last_number &&
	       (!last || last->serial != run->last_serial || !inode_state(last).at_work);
}

void thread_run_note_made_locked(struct ns *ns, struct inode *inode, pid_t thread, bool exclusive)
{
	struct thread_run *run = extend_run_locked(ns, thread, 0);
	/* git looks for the directory of a new object, and makes the object's file with O_EXCL. */
	bool looked_for = credit_looks_locked(ns, inode, exclusive || (!inode->file && run->files));

	if (!exclusive)
		return;
	run = extend_run_locked(ns, thread, looked_for ? 0 : SCORE_FOR_ONE);
	run->files = MIN(run->files + last_file_is_closed_locked(ns, run), FILES_MIN);
	run->last_number = inode->number;
	run->last_serial = inode->serial;
	inode->made_in_run = run->id;
}

void thread_run_note_renamed_locked(struct ns *ns, struct inode *inode)
{
	credit_looks_locked(ns, inode, inode->made_in_run != 0);
}

void thread_run_note_unlinked_locked(struct ns *ns, struct inode *inode)
{
	for (size_t i = 0; inode->made_in_run && i < RUN_SLOTS; i++)
		if (ns->thread_runs->runs[i].id == inode->made_in_run)
			ns->thread_runs->runs[i].id = 0;
}

bool thread_run_makes_files_locked(struct ns *ns, pid_t thread)
{
	const struct thread_run *run = find_run_locked(ns, thread);

	return run && run->files + 1 >= FILES_MIN && last_file_is_closed_locked(ns, run);
}

bool thread_run_expects_misses_locked(struct ns *ns, pid_t thread)
{
	const struct thread_run *run = find_run_locked(ns, thread);

	return run && run->score == SCORE_MIN;
}

bool thread_run_looks_ahead_locked(struct ns *ns, pid_t thread)
{
	return unmade_of_locked(ns, thread)->count >= UNMADE_MIN;
}
