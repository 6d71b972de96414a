#include "tree_jobs.h"

#include <stdlib.h>
#include <string.h>

enum {
	TIES_MAX = 256 /* the most HEADs to spend on finding the newest files */
};

int tree_fail(struct tree_rename *tree, int error)
{
	int none = 0;

	atomic_compare_exchange_strong(&tree->error, &none, error);
	return tree->error;
}

static void check_length(struct tree_rename *tree, const char *name)
{
	if (strlen(tree->to->text) + strlen(name) > tree->ns->config.store->key_max)
		tree_fail(tree, -ENAMETOOLONG);
}

struct object_move *tree_job_create(struct tree_rename *tree, const char *name)
{
	size_t from_len = strlen(tree->from->text), to_len = strlen(tree->to->text);
	struct object_move *job =
		calloc(1, sizeof(*job) + from_len + to_len + 2 * (strlen(name) + 1));
	char *to;

	if (!job) {
		tree_fail(tree, -ENOMEM);
		return NULL;
	}
	to = stpcpy(stpcpy(job->keys, tree->from->text), name) + 1;
	stpcpy(stpcpy(to, tree->to->text), name);
	job->tree = tree;
	job->move = (struct move){
		.cache = tree->ns->config.cache, .from = job->keys, .to = to, .replace = !*name
	};
	job->file.name = job->keys + from_len;
	return job;
}

void tree_run_each(struct tree_rename *tree, void (*run)(void *item), struct object_move **jobs,
		   size_t count)
{
	workq_run_each(tree->ns->rename_workers, run, jobs, count, sizeof(struct object_move *));
}

static int has_name(const void *name, const void *item)
{
	return strcmp(name, (*(struct object_move *const *)item)->file.name);
}

static int by_name(const void *left, const void *right)
{
	return has_name((*(struct object_move *const *)left)->file.name, right);
}

void tree_sort_by_name(struct object_move **jobs, size_t count)
{
	qsort(jobs, count, sizeof(struct object_move *), by_name);
}

struct object_move *tree_find_job(struct object_move **jobs, size_t count, const char *name)
{
	struct object_move **found =
		bsearch(name, jobs, count, sizeof(struct object_move *), has_name);

	return found ? *found : NULL;
}

/* Sort the jobs from @first on, the oldest first. @tree->order gets them too. */
static void sort_by_age(struct tree_rename *tree, size_t first)
{
	for (size_t i = first; i < tree->count; i++)
		tree->order[i] = &tree->jobs[i]->file;
	rename_order_sort(tree->order + first, tree->count - first);
	for (size_t i = first; i < tree->count; i++)
		tree->jobs[i] = job_of(tree->order[i]);
}

/*
 * A file that is renamed into place counts as written then. A time that comes from the store is in
 * whole seconds, unlike that of a write on this mount.
 */
static void note_write_time_locked(const struct inode *inode, struct ordered_file *file)
	REQUIRES(ns_lock)
{
	struct file_state state = inode_state(inode);
	struct attrs attrs;

	file->own = state.mtime.tv_nsec || inode->renamed_at;
	if (file->own) {
		int64_t written =
			state.mtime.tv_nsec ? state.mtime.tv_sec * SEC + state.mtime.tv_nsec : 0;

		written = MAX(written, inode->renamed_at);
		file->written = (struct timespec){ written / SEC, written % SEC };
	} else if (state.has_meta) {
		file_attrs(inode->file, &attrs);
		file->written = rename_order_time_of(&attrs);
	}
}

void tree_hold_inodes(struct tree_rename *tree)
{
	LOCK_GUARD(&tree->ns->lock);
	size_t count = 0;
	struct ns_key key;

	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode))
		count += inode->file != NULL;
	tree->jobs = calloc(count + 2 * TREE_BATCH, sizeof(struct object_move *));
	tree->order = calloc(count + 2 * TREE_BATCH, sizeof(struct ordered_file *));
	if (!tree->jobs || !tree->order) {
		tree_fail(tree, -ENOMEM);
		return;
	}
	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode)) {
		struct object_move *job;

		if (!inode->file)
			continue;
		inode_key_locked(inode, &key);
		job = tree_job_create(tree, key.text + strlen(tree->from->text));
		if (!job)
			return;
		check_length(tree, job->file.name);
		note_write_time_locked(inode, &job->file);
		job->inode = inode;
		job->move.file = inode->file;
		inode->refs++;
		inode->frozen = true;
		tree->jobs[tree->count++] = job;
		tree->held_count++;
	}
}

static void note_meta(struct ordered_file *file, const struct fields *meta)
{
	struct attrs attrs;

	meta_read(meta, false, &attrs);
	file->written = rename_order_time_of(&attrs);
}

/* The older objects are left to be copied from the spool. */
static void keep_newest_batch(struct tree_rename *tree)
{
	struct object_move **others = tree->jobs + tree->held_count;

	sort_by_age(tree, tree->held_count);
	for (size_t i = 0; i < TREE_BATCH; i++) {
		free(others[i]);
		others[i] = others[TREE_BATCH + i];
	}
	tree->count -= TREE_BATCH;
}

static void add_listed(struct tree_rename *tree, const struct store_entry *entry)
{
	struct object_move *job = tree_find_job(tree->jobs, tree->held_count, entry->name);

	check_length(tree, entry->name);
	if (!job) {
		if (tree->count == tree->held_count + 2 * TREE_BATCH)
			keep_newest_batch(tree);
		if (tree_fail(tree, name_spool_add(&tree->listed, entry->name)))
			return;
		job = tree_job_create(tree, entry->name);
		if (!job)
			return;
		tree->jobs[tree->count++] = job;
	}
	job->file.listed = true;
	job->file.size = entry->object.size;
	job->file.stored = *entry->name && !is_subdir(entry) ? entry->object.mtime : 0;
	job->knows_meta = job->file.written.tv_sec || entry->has_meta;
	if (entry->has_meta && !job->file.own)
		note_meta(&job->file, &entry->meta);
}

void tree_list(struct tree_rename *tree)
{
	struct store_req list = { .op = STORE_LIST,
				  .key = tree->from->text,
				  .recursive = true,
				  .with_meta = tree->ns->config.attrs };
	const struct store_page *page = &list.reply.page;
	struct store *store = tree->ns->config.store;

	tree_sort_by_name(tree->jobs, tree->held_count);
	store_call(store, &list);
	while (!tree_fail(tree, store_report(&list))) {
		for (size_t i = 0; i < page->count && !tree->error; i++)
			add_listed(tree, &page->entries[i]);
		if (tree_fail(tree, name_spool_spill(&tree->listed, false)) || !page->next)
			break;
		store_next_page(store, &list);
	}
	store_req_fini(&list);
}

/* A failure leaves only the order in doubt. The copy will meet it again, and report it. */
static void fetch_write_time(void *item)
{
	struct object_move *job = *(struct object_move **)item;
	struct store_req head = { .op = STORE_HEAD, .key = job->move.from };

	if (job->tree->error)
		return;
	if (!store_call(job->tree->ns->config.store, &head))
		note_meta(&job->file, &head.reply.meta);
	else if (head.reply.expired)
		tree_fail(job->tree, store_report(&head));
	store_req_fini(&head);
}

/* If several files could be a marker and the store lists no metadata, ask about each. */
static void break_ties(struct tree_rename *tree)
{
	size_t batch = MIN(tree->count, TREE_BATCH), first = tree->count - batch, count = 0;
	struct object_move *tied[TIES_MAX];

	for (size_t at = batch; at-- && count < TIES_MAX;)
		if (!tree->jobs[first + at]->knows_meta &&
		    rename_order_is_tied_for_last(tree->order + first, at, batch))
			tied[count++] = tree->jobs[first + at];
	if (count) {
		tree_run_each(tree, fetch_write_time, tied, count);
		sort_by_age(tree, 0);
	}
}

void tree_sort_by_age(struct tree_rename *tree)
{
	sort_by_age(tree, 0);
	if (tree->ns->config.attrs)
		break_ties(tree);
}
