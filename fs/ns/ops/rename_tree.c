#include "rename_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/name_spool.h"
#include "cache/rename.h"
#include "ns/inode/invalidate.h"
#include "ns/inode/key_place.h"

enum {
	BATCH = 1000
};

struct tree_rename {
	struct ns *ns;
	struct inode *dir;
	const struct ns_key *from, *to;
	atomic_int error;	  /* the first failure, or 0 */
	struct object_move *held; /* the files that have inodes */
	size_t held_count;
	struct name_spool listed; /* the objects to copy, relative to the directory */
	struct name_spool copied; /* the objects to delete; see note_copies() */
};

struct object_move {
	struct tree_rename *tree;
	struct inode *inode; /* holds a reference; NULL if the object has no inode */
	struct move move;
	char *keys;  /* the storage of @move.from and @move.to */
	bool copied; /* the copy exists, so the original may be deleted */
};

/* The originals that one thread deletes together. */
struct delete_group {
	struct tree_rename *tree;
	struct move *moves[MOVE_DELETE_MAX];
	size_t count;
};

/* Record @error, unless it is 0 or an error is already recorded. Return: the first error so far. */
static int fail(struct tree_rename *tree, int error)
{
	int none = 0;

	atomic_compare_exchange_strong(&tree->error, &none, error);
	return tree->error;
}

static void check_length(struct tree_rename *tree, const char *name)
{
	if (strlen(tree->to->text) + strlen(name) > tree->ns->config.store->key_max)
		fail(tree, -ENAMETOOLONG);
}

static void job_init(struct object_move *job, struct tree_rename *tree, const char *name)
{
	*job = (struct object_move){ .tree = tree, .move.cache = tree->ns->config.cache };
	if (asprintf(&job->keys, "%s%s%c%s%s", tree->from->text, name, '\0', tree->to->text, name) <
	    0) {
		job->keys = NULL;
		fail(tree, -ENOMEM);
	} else {
		job->move.from = job->keys;
		job->move.to = job->keys + strlen(job->keys) + 1;
		job->move.replace = !*name;
	}
}

static const char *name_of(const struct object_move *job)
{
	return job->move.from + strlen(job->tree->from->text);
}

/*
 * Another client has replaced or removed this file's object. Detach the stale inode, so that
 * whatever is now under the name is moved like any other listed object. Return: false if the file
 * has unsaved changes.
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

static void copy_one(void *item)
{
	struct object_move *job = item;
	int ret;

	if (job->tree->error)
		return;
	ret = move_copy(&job->move);
	job->copied = !ret;
	if (ret && !(job->move.source_gone && (!job->inode || detach_if_saved(job))))
		fail(job->tree, ret);
}

static void copy_all(struct tree_rename *tree, struct object_move *jobs, size_t count)
{
	workq_run_each(tree->ns->rename_workers, copy_one, jobs, count, sizeof(*jobs));
}

static void delete_group(void *item)
{
	struct delete_group *group = item;

	if (group->count && !group->tree->error)
		fail(group->tree, move_delete_all(group->moves, group->count));
}

static void delete_all(struct tree_rename *tree, struct object_move *jobs, size_t count)
{
	for (struct object_move *job = jobs; job < jobs + count && !tree->error;) {
		struct delete_group groups[BATCH / MOVE_DELETE_MAX];
		size_t used = 0;

		for (; used < ARRAY_SIZE(groups) && job < jobs + count; used++) {
			struct delete_group *group = &groups[used];

			*group = (struct delete_group){ .tree = tree };
			for (; job < jobs + count && group->count < MOVE_DELETE_MAX; job++)
				if (job->copied)
					group->moves[group->count++] = &job->move;
		}
		workq_run_each(tree->ns->rename_workers, delete_group, groups, used,
			       sizeof(*groups));
	}
}

static int by_key(const void *left, const void *right)
{
	const struct object_move *a = left, *b = right;

	return strcmp(a->move.from, b->move.from);
}

static void free_jobs(struct object_move *jobs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(jobs[i].keys);
	free(jobs);
}

static void hold_inodes(struct tree_rename *tree)
{
	LOCK_GUARD(&tree->ns->lock);
	size_t count = 0;
	struct ns_key key;

	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode))
		count += inode->file != NULL;
	tree->held = calloc(count + 1, sizeof(*tree->held));
	if (!tree->held) {
		fail(tree, -ENOMEM);
		return;
	}
	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode)) {
		struct object_move *job = &tree->held[tree->held_count];

		if (!inode->file)
			continue;
		inode_key_locked(inode, &key);
		job_init(job, tree, key.text + strlen(tree->from->text));
		check_length(tree, key.text + strlen(tree->from->text));
		job->inode = inode;
		job->move.file = inode->file;
		inode->refs++;
		inode->frozen = true;
		tree->held_count++;
	}
}

static bool is_held(struct tree_rename *tree, const char *name)
{
	LOCK_GUARD(&tree->ns->lock);
	struct key_place place;

	key_find_locked(tree->ns, tree->dir, name, &place);
	return !place.rest && place.inode && place.inode->file;
}

static void list_all(struct tree_rename *tree)
{
	struct store_req list = { .op = STORE_LIST, .key = tree->from->text, .recursive = true };
	const struct store_page *page = &list.reply.page;
	struct store *store = tree->ns->config.store;

	store_call(store, &list);
	while (!fail(tree, store_report(&list))) {
		for (size_t i = 0; i < page->count && !tree->error; i++) {
			check_length(tree, page->entries[i].name);
			if (!tree->error)
				fail(tree, name_spool_add(&tree->listed, page->entries[i].name));
		}
		if (fail(tree, name_spool_spill(&tree->listed, false)) || !page->next)
			break;
		store_next_page(store, &list);
	}
	store_req_fini(&list);
}

/*
 * Return: false if no job is needed, because the file has an inode and so has a job in @tree->held.
 */
static bool job_to_copy(struct tree_rename *tree, char *name, struct object_move *job)
{
	if (is_held(tree, name))
		return false;
	job_init(job, tree, name);
	return true;
}

/* Make a job from a record that note_copies() wrote. Return: true. */
static bool job_to_delete(struct tree_rename *tree, char *text, struct object_move *job)
{
	const char *hash = strsep(&text, "\""), *etag = strsep(&text, "\"");

	job_init(job, tree, text);
	job->move.original.meta_hash = strtoull(hash, NULL, 16);
	stpcpy(job->move.original.etag, etag);
	job->copied = true;
	return true;
}

/*
 * Spool a record for each copy, so that only the version that was copied is deleted. A record has
 * three fields: the metadata's hash, the ETag and the name. Double quotes separate the fields,
 * because no ETag contains a double quote.
 */
static void note_copies(struct tree_rename *tree, const struct object_move *jobs, size_t count)
{
	char text[NAME_SPOOL_STRING_MAX];

	for (const struct object_move *job = jobs; job < jobs + count; job++) {
		if (!job->copied)
			continue;
		snprintf(text, sizeof(text), "%" PRIx64 "\"%s\"%s", job->move.original.meta_hash,
			 job->move.original.etag, name_of(job));
		fail(tree, name_spool_add(&tree->copied, text));
	}
	fail(tree, name_spool_spill(&tree->copied, false));
}

static void run_spool(struct tree_rename *tree, struct name_spool *spool, bool copying)
{
	char text[NAME_SPOOL_STRING_MAX];

	for (uint64_t at = 0; at < name_spool_len(spool) && !tree->error;) {
		struct object_move *jobs = calloc(BATCH, sizeof(*jobs));
		size_t count = 0;

		if (!jobs) {
			fail(tree, -ENOMEM);
			return;
		}
		while (count < BATCH && at < name_spool_len(spool) &&
		       !fail(tree, name_spool_read(spool, &at, text)))
			count += (copying ? job_to_copy : job_to_delete)(tree, text, &jobs[count]);
		if (copying) {
			copy_all(tree, jobs, count);
			note_copies(tree, jobs, count);
		} else {
			delete_all(tree, jobs, count);
		}
		free_jobs(jobs, count);
	}
}

static void release_inodes(struct tree_rename *tree)
{
	struct ns *ns = tree->ns;

	for (struct object_move *job = tree->held; job < tree->held + tree->held_count; job++) {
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
	free_jobs(tree->held, tree->held_count);
}

/*
 * Have the store rename the whole directory, while the files that have inodes are locked.
 * Return: false if it will not, and the objects must be copied.
 */
static bool rename_at_once(struct tree_rename *tree)
{
	struct object_move *end;
	int ret;

	if (tree->error || !tree->ns->config.store->renames)
		return false;
	end = tree->held + tree->held_count;
	for (struct object_move *job = tree->held; job < end; job++)
		job->move.method = MOVE_WITH_TREE;
	copy_all(tree, tree->held, tree->held_count);
	ret = tree->error ?: move_tree(tree->ns->config.cache, tree->from->text, tree->to->text);
	if (tree->error || (ret != -EOPNOTSUPP && ret != -ENOENT)) {
		for (struct object_move *job = tree->held; job < end; job++)
			job->move.deleted = job->copied && !ret;
		fail(tree, ret);
		return true;
	}
	for (struct object_move *job = tree->held; job < end; job++) {
		move_end(&job->move, false);
		job->move.method = MOVE_BY_COPY;
		job->copied = false;
	}
	return false;
}

int rename_tree(struct ns *ns, struct inode *dir, const struct ns_key *from,
		const struct ns_key *to)
{
	struct tree_rename tree = { ns,
				    dir,
				    from,
				    to,
				    .listed.cache = ns->config.cache,
				    .copied.cache = ns->config.cache };
	const char *complete = from->text; /* the directory that has everything, for the log */

	/* Hold the files before listing, so that one committed meanwhile is not missed. */
	hold_inodes(&tree);
	if (rename_at_once(&tree)) {
		release_inodes(&tree);
		return tree.error;
	}
	list_all(&tree);
	if (!tree.held_count && !name_spool_len(&tree.listed))
		fail(&tree, -ESTALE); /* another client has removed the directory */
	if (tree.error)
		complete = NULL;
	else /* so that each group of deletes has neighbouring keys */
		qsort(tree.held, tree.held_count, sizeof(*tree.held), by_key);
	copy_all(&tree, tree.held, tree.held_count);
	run_spool(&tree, &tree.listed, true);
	if (!tree.error)
		complete = to->text;
	run_spool(&tree, &tree.copied, false);
	delete_all(&tree, tree.held, tree.held_count);
	if (tree.error && complete)
		log_error("renaming \"%s\" to \"%s\" was cut short; \"%s\" has all of it that had "
			  "been stored, and the other may have some",
			  from->text, to->text, complete);
	if (tree.held)
		release_inodes(&tree);
	name_spool_clear(&tree.copied);
	name_spool_clear(&tree.listed);
	return tree.error;
}
