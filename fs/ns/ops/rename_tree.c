#include "rename_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "ns/inode/invalidate.h"
#include "tree_jobs.h"

enum {
	DELETED_TOGETHER = 64, /* any store with batches deletes this many by one request */
};

/* The originals that one thread deletes together. */
struct delete_group {
	struct tree_rename *tree;
	struct move *moves[MOVE_DELETE_MAX];
	size_t count;
};

/*
 * Another client has replaced or removed this file's object. Detach the stale inode, so that
 * whatever is now under the name can be moved like any other object. Return: false if the file has
 * unsaved changes.
 */
static bool detach_if_saved(struct object_move *job)
{
	struct ns *ns = job->tree->ns;
	LOCK_GUARD(&ns->lock);

	if (inode_unsaved_locked(job->inode))
		return false;
	inode_detach_locked(ns, job->inode);
	return true;
}

static int copy(struct object_move *job)
{
	struct move *move = &job->move;
	int ret = move_copy(move);

	if (ret && move->source_gone && move->file) {
		if (!detach_if_saved(job))
			return ret;
		*move = (struct move){ .cache = move->cache,
				       .from = move->from,
				       .to = move->to,
				       .method = move->method };
		if (!job->file.listed)
			return 0;
		ret = move_copy(move);
	}
	job->copied = !ret;
	return move->source_gone ? 0 : ret;
}

/* Jobs start in order, so those that this one waits for are all running or done. */
static void wait_for_earlier(struct object_move *job)
{
	struct tree_rename *tree = job->tree;
	LOCK_GUARD(&tree->lock);

	for (size_t i = tree->first_to_wait; tree->order[i] != &job->file; i++)
		while (!job_of(tree->order[i])->ended &&
		       strncmp(tree->order[i]->name, job->file.name, job->file.scope) == 0)
			pthread_cond_wait(&tree->copy_ended, &tree->lock.mutex);
}

static void copy_one(void *item)
{
	struct object_move *job = *(struct object_move **)item;
	struct tree_rename *tree = job->tree;

	if (job->file.waits)
		wait_for_earlier(job);
	if (!tree->error)
		tree_fail(tree, copy(job));

	LOCK_GUARD(&tree->lock);
	job->ended = true;
	pthread_cond_broadcast(&tree->copy_ended);
}

static void delete_group(void *item)
{
	struct delete_group *group = item;

	if (group->count && !group->tree->error)
		tree_fail(group->tree, move_delete_all(group->moves, group->count));
}

/* Delete the originals that have been copied and are still there. */
static void delete_all(struct tree_rename *tree, struct object_move **jobs, size_t count)
{
	for (size_t at = 0; at < count && !tree->error;) {
		struct delete_group groups[TREE_BATCH / MOVE_DELETE_MAX];
		size_t used = 0;

		for (; used < ARRAY_SIZE(groups) && at < count; used++) {
			struct delete_group *group = &groups[used];

			*group = (struct delete_group){ .tree = tree };
			for (; at < count && group->count < MOVE_DELETE_MAX; at++)
				if (jobs[at]->copied && !jobs[at]->move.deleted)
					group->moves[group->count++] = &jobs[at]->move;
		}
		workq_run_each(tree->ns->rename_workers, delete_group, groups, used,
			       sizeof(*groups));
	}
}

static void copy_in_order(struct tree_rename *tree)
{
	size_t last_batch = MIN(tree->count, TREE_BATCH);

	tree_sort_by_age(tree);
	tree->first_to_wait = tree->count - last_batch;
	rename_order_choose_waits(tree->order + tree->first_to_wait, last_batch);
	tree_run_each(tree, copy_one, tree->jobs, tree->first_to_wait);
	tree_run_each(tree, copy_one, tree->jobs + tree->first_to_wait, last_batch);
}

/*
 * A checkpoint that is half deleted must not look complete. So the newest file goes first, and in a
 * large tree then the others that may be markers. If nothing but its size points to the newest file
 * of a small tree, that is not worth another request.
 */
static void delete_markers(struct tree_rename *tree)
{
	bool is_large = tree->count > DELETED_TOGETHER;
	struct object_move *markers[MOVE_DELETE_MAX];
	size_t count = 0;

	for (size_t at = tree->count; at-- && count < ARRAY_SIZE(markers);)
		if (tree->jobs[at]->file.waits)
			markers[count++] = tree->jobs[at];
	if (count && (is_large || markers[0]->file.written.tv_sec))
		delete_all(tree, markers, 1);
	if (is_large)
		delete_all(tree, markers, count);
}

/* @tree->jobs must be sorted by name. Return: NULL if the object is among them, or on failure. */
static struct object_move *job_to_copy(struct tree_rename *tree, char *name)
{
	return tree_find_job(tree->jobs, tree->count, name) ? NULL : tree_job_create(tree, name);
}

/* Make a job from a record that note_copies() wrote. */
static struct object_move *job_to_delete(struct tree_rename *tree, char *text)
{
	const char *hash = strsep(&text, "\""), *etag = strsep(&text, "\"");
	struct object_move *job = tree_job_create(tree, text);

	if (job) {
		job->move.original.meta_hash = strtoull(hash, NULL, 16);
		stpcpy(job->move.original.etag, etag);
		job->copied = true;
	}
	return job;
}

/*
 * Spool a record for each copy, so that only the version that was copied is deleted. A record has
 * three fields: the metadata's hash, the ETag and the name. Double quotes separate the fields,
 * because no ETag contains a double quote.
 */
static void note_copies(struct tree_rename *tree, struct object_move *const *jobs, size_t count)
{
	char text[NAME_SPOOL_STRING_MAX];

	for (size_t i = 0; i < count; i++) {
		const struct move_original *original = &jobs[i]->move.original;

		if (!jobs[i]->copied)
			continue;
		snprintf(text, sizeof(text), "%" PRIx64 "\"%s\"%s", original->meta_hash,
			 original->etag, jobs[i]->file.name);
		tree_fail(tree, name_spool_add(&tree->copied, text));
	}
	tree_fail(tree, name_spool_spill(&tree->copied, false));
}

static void run_spool(struct tree_rename *tree, struct name_spool *spool, bool copying)
{
	char text[NAME_SPOOL_STRING_MAX];

	for (uint64_t at = 0; at < name_spool_len(spool) && !tree->error;) {
		struct object_move *jobs[TREE_BATCH];
		size_t count = 0;

		while (count < TREE_BATCH && at < name_spool_len(spool) &&
		       !tree_fail(tree, name_spool_read(spool, &at, text))) {
			jobs[count] = (copying ? job_to_copy : job_to_delete)(tree, text);
			count += jobs[count] != NULL;
		}
		if (copying) {
			tree_run_each(tree, copy_one, jobs, count);
			note_copies(tree, jobs, count);
		} else {
			delete_all(tree, jobs, count);
		}
		while (count)
			free(jobs[--count]);
	}
}

static void release_inode(struct object_move *job)
{
	struct tree_rename *tree = job->tree;
	struct ns *ns = tree->ns;

	move_end(&job->move, job->move.deleted);

	LOCK_GUARD(&ns->lock);
	job->inode->frozen = false;
	if (job->move.deleted && tree->error) {
		invalidate_locked(ns, job->inode->parent, job->inode->name);
		inode_detach_locked(ns, job->inode);
	} else if (job->move.deleted) {
		inode_retain_locked(ns, job->inode);
	}
	inode_put_locked(ns, job->inode, 1);
}

/*
 * Have the store rename the whole directory, while the files that have inodes are locked.
 * Return: false if it will not, and the objects must be copied.
 */
static bool rename_at_once(struct tree_rename *tree)
{
	bool settled;
	int ret;

	if (!tree->ns->config.store->renames)
		return false;
	for (size_t i = 0; i < tree->count; i++)
		tree->jobs[i]->move.method = MOVE_WITH_TREE;
	tree_run_each(tree, copy_one, tree->jobs, tree->count);
	ret = tree->error ?: move_tree(tree->ns->config.cache, tree->from->text, tree->to->text);
	settled = tree->error || (ret != -EOPNOTSUPP && ret != -ENOENT);
	for (size_t i = 0; i < tree->count; i++) {
		struct object_move *job = tree->jobs[i];

		if (settled) {
			job->move.deleted = job->copied && !ret;
			continue;
		}
		move_end(&job->move, false);
		job->move.method = MOVE_BY_COPY;
		ASSUME_LOCKED(&tree->lock); /* no copy is running */
		job->copied = job->ended = false;
	}
	if (settled)
		tree_fail(tree, ret);
	return settled;
}

static void copy_and_delete(struct tree_rename *tree)
{
	const char *complete = tree->from->text; /* the directory that has everything */

	tree_list(tree);
	/* If there is nothing, another client has removed the directory. */
	if (tree_fail(tree, tree->count ? 0 : -ESTALE))
		return;
	tree_sort_by_name(tree->jobs, tree->count);
	run_spool(tree, &tree->listed, true);
	copy_in_order(tree);
	if (!tree->error)
		complete = tree->to->text;
	delete_markers(tree);
	tree_sort_by_name(tree->jobs, tree->count); /* so that each group has neighbouring keys */
	delete_all(tree, tree->jobs, tree->count);
	run_spool(tree, &tree->copied, false);
	if (tree->error)
		log_error("renaming \"%s\" to \"%s\" was cut short; \"%s\" has all of it that had "
			  "been stored, and the other may have some",
			  tree->from->text, tree->to->text, complete);
}

int rename_tree(struct ns *ns, struct inode *dir, const struct ns_key *from,
		const struct ns_key *to)
{
	struct tree_rename tree = { .ns = ns,
				    .dir = dir,
				    .from = from,
				    .to = to,
				    .listed.cache = ns->config.cache,
				    .copied.cache = ns->config.cache,
				    .lock.mutex = PTHREAD_MUTEX_INITIALIZER,
				    .copy_ended = PTHREAD_COND_INITIALIZER };

	/* Hold the files before listing, so that one committed meanwhile is not missed. */
	tree_hold_inodes(&tree);
	if (!tree.error && !rename_at_once(&tree))
		copy_and_delete(&tree);
	for (size_t i = 0; i < tree.count; i++) {
		if (tree.jobs[i]->inode)
			release_inode(tree.jobs[i]);
		free(tree.jobs[i]);
	}
	free(tree.jobs);
	free(tree.order);
	name_spool_clear(&tree.copied);
	name_spool_clear(&tree.listed);
	pthread_cond_destroy(&tree.copy_ended);
	pthread_mutex_destroy(&tree.lock.mutex);
	return tree.error;
}
