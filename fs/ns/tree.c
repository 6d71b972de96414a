/*
 * Files that have inodes are held from their copy to the end, so that none commits in between. The
 * other objects go a page at a time, and leave their receipts on a tape.
 */
#include "tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "cache/move.h"
#include "cache/tape.h"

enum {
	BATCH = 1000
};

struct tree {
	struct ns *ns;
	struct inode *dir;
	const struct key *from, *to;
	bool to_marker;
	atomic_int error; /* the first */
	bool undoing;
	atomic_bool undo_failed;
	struct job *held;
	size_t held_count;
	struct tape receipts; /* for each object, its name and the two ETags */
};

struct job {
	struct tree *tree;
	struct inode *inode; /* a reference, or NULL */
	struct move move;
	char *keys;
	bool copied, moved;
};

static int fail(struct tree *tree, int error)
{
	int none = 0;

	atomic_compare_exchange_strong(&tree->error, &none, error);
	return tree->error;
}

/* @name is relative to the directory. On failure the job is left out of all that follows. */
static void job_init(struct job *job, struct tree *tree, const char *name)
{
	*job = (struct job){ .tree = tree, .move.cache = tree->ns->config.cache };
	if (strlen(tree->to->text) + strlen(name) > tree->ns->config.store->key_max) {
		fail(tree, -ENAMETOOLONG);
	} else if (asprintf(&job->keys, "%s%s%c%s%s", tree->from->text, name, '\0', tree->to->text,
			    name) < 0) {
		job->keys = NULL;
		fail(tree, -ENOMEM);
	} else {
		job->move.from = job->keys;
		job->move.to = job->keys + strlen(job->keys) + 1;
		job->move.replace = !*name;
	}
}

static const char *name_of(const struct job *job)
{
	return job->move.from + strlen(job->tree->from->text);
}

/* The store has another version, or none. The listing will take care of that. */
static bool give_up_inode(struct job *job)
{
	struct ns *ns = job->tree->ns;
	LOCK_GUARD(&ns->lock);

	if (inode_unsaved_locked(job->inode))
		return false;
	inode_detach_locked(ns, job->inode);
	return true;
}

static void copy_one(void *item)
{
	struct job *job = item;
	int ret;

	if (job->tree->error)
		return;
	ret = move_copy(&job->move);
	job->copied = !ret;
	if (ret && !(job->move.source_gone && (!job->inode || give_up_inode(job))))
		fail(job->tree, ret);
}

static void finish_one(void *item)
{
	struct job *job = item;
	struct tree *tree = job->tree;

	if (!job->copied)
		return;
	if (tree->undoing) {
		/* One failure ends it, or a dead store would cost a time-out for each object. */
		if (!tree->undo_failed && (*name_of(job) || !tree->to_marker) &&
		    move_delete_copy(&job->move))
			tree->undo_failed = true;
	} else if (!tree->error) {
		int ret = move_delete_original(&job->move);

		job->moved = !ret;
		fail(tree, ret);
	}
}

static void run(struct tree *tree, void (*step)(void *job), struct job *jobs, size_t count)
{
	workq_run_each(tree->ns->movers, step, jobs, count, sizeof(*jobs));
}

static void free_jobs(struct job *jobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(jobs[i].keys);
	free(jobs);
}

static void hold_inodes(struct tree *tree)
{
	LOCK_GUARD(&tree->ns->lock);
	size_t count = 0;
	struct key key;

	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode))
		count += inode->file != NULL;
	tree->held = calloc(count + 1, sizeof(*tree->held));
	if (!tree->held) {
		fail(tree, -ENOMEM);
		return;
	}
	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode)) {
		struct job *job = &tree->held[tree->held_count];

		if (!inode->file)
			continue;
		inode_key_locked(inode, &key);
		job_init(job, tree, key.text + strlen(tree->from->text));
		job->inode = inode;
		job->move.file = inode->file;
		inode->refs++;
		inode->frozen = true;
		tree->held_count++;
	}
}

static bool is_held(struct tree *tree, const char *name)
{
	LOCK_GUARD(&tree->ns->lock);
	struct inode *inode = tree->dir;
	char path[STORE_KEY_MAX + 1], *rest = path;

	snprintf(path, sizeof(path), "%s", name);
	while (inode && rest)
		inode = inode_child_locked(inode, strsep(&rest, "/"));
	return inode && inode->file;
}

static void keep_receipts(struct tree *tree, const struct job *jobs, size_t count)
{
	int ret = 0;

	for (size_t i = 0; i < count && !ret; i++)
		if (jobs[i].copied)
			ret = tape_add(&tree->receipts, name_of(&jobs[i]))
				      ?: tape_add(&tree->receipts, jobs[i].move.original)
				      ?: tape_add(&tree->receipts, jobs[i].move.copy);
	fail(tree, ret ?: tape_stow(&tree->receipts, false));
}

static void copy_page(struct tree *tree, const struct store_page *page)
{
	struct job *jobs = calloc(page->count + 1, sizeof(*jobs));
	size_t count = 0;

	if (!jobs) {
		fail(tree, -ENOMEM);
		return;
	}
	for (size_t i = 0; i < page->count; i++)
		if (!is_held(tree, page->entries[i].name))
			job_init(&jobs[count++], tree, page->entries[i].name);
	run(tree, copy_one, jobs, count);
	keep_receipts(tree, jobs, count);
	free_jobs(jobs, count);
}

static void copy_listed(struct tree *tree)
{
	struct store_req list = { .op = STORE_LIST, .key = tree->from->text, .recursive = true };
	struct store *store = tree->ns->config.store;

	for (store_call(store, &list); !fail(tree, store_report(&list));
	     store_next_page(store, &list)) {
		copy_page(tree, &list.reply.page);
		if (tree->error || !list.reply.page.next)
			break;
	}
	store_req_fini(&list);
}

static int read_receipt(struct tree *tree, uint64_t *at, struct job *job)
{
	char name[TAPE_STRING_MAX], original[TAPE_STRING_MAX], copy[TAPE_STRING_MAX];
	int ret = tape_read(&tree->receipts, at, name)
			  ?: tape_read(&tree->receipts, at, original) ?: tape_read(&tree->receipts, at, copy);

	if (ret)
		return ret;
	job_init(job, tree, name);
	stpcpy(job->move.original, original);
	stpcpy(job->move.copy, copy);
	job->copied = job->keys;
	return 0;
}

static void finish_listed(struct tree *tree)
{
	uint64_t at = 0;

	for (int ret = 0; !ret;) {
		struct job *jobs = calloc(BATCH, sizeof(*jobs));
		size_t count = 0;

		for (ret = jobs ? 0 : -ENOMEM; !ret && count < BATCH; count += !ret)
			ret = read_receipt(tree, &at, &jobs[count]);
		run(tree, finish_one, jobs, count);
		free_jobs(jobs, count);
		fail(tree, ret == -ENOENT ? 0 : ret);
	}
}

static void release_inodes(struct tree *tree)
{
	struct ns *ns = tree->ns;

	for (struct job *job = tree->held; job < tree->held + tree->held_count; job++) {
		move_end(&job->move, job->moved);

		LOCK_GUARD(&ns->lock);
		job->inode->frozen = false;
		if (job->moved && tree->error) {
			drop_name_locked(ns, job->inode->parent, job->inode->name);
			inode_detach_locked(ns, job->inode);
		} else if (job->moved) {
			inode_keep_locked(job->inode);
		}
		inode_put_locked(ns, job->inode, 1);
	}
	free_jobs(tree->held, tree->held_count);
}

int tree_move(struct ns *ns, struct inode *dir, const struct key *from, const struct key *to,
	      bool to_marker)
{
	struct tree tree = { ns, dir, from, to, to_marker, .receipts.cache = ns->config.cache };

	hold_inodes(&tree);
	run(&tree, copy_one, tree.held, tree.held_count);
	if (!tree.error)
		copy_listed(&tree);
	if (!tree.error && !tree.held_count && !tape_len(&tree.receipts))
		fail(&tree, -ESTALE); /* somebody has removed it all */
	tree.undoing = tree.error;
	finish_listed(&tree);
	run(&tree, finish_one, tree.held, tree.held_count);
	if (tree.undoing ? tree.undo_failed : tree.error)
		log_error("renaming \"%s\" was cut short; each object is there, under \"%s\", or "
			  "both",
			  from->text, to->text);
	if (tree.held)
		release_inodes(&tree);
	tape_clear(&tree.receipts);
	return tree.error;
}
