#include "rename_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/name_spool.h"
#include "cache/rename.h"
#include "ns/inode/invalidate.h"
#include "rename_order.h"

enum {
	BATCH = 1000,
	TIES_MAX = 256,	       /* the most HEADs to spend on finding the newest file */
	DELETED_TOGETHER = 64, /* any store with batches deletes this many by one request */
};

LOCK_CLASS(tree_rename_lock);

struct tree_rename {
	struct ns *ns;
	struct inode *dir;
	const struct ns_key *from, *to;
	atomic_int error; /* the first failure, or 0 */

	/*
	 * The jobs that are kept in memory: the @held_count files that have inodes, and then the
	 * newest of the other objects. There is room for two batches of those. Once the listing has
	 * ended, both kinds are sorted together.
	 */
	struct object_move **jobs;
	size_t count, held_count;
	struct ordered_file **order; /* of the same jobs, and with as much room */
	size_t first_to_wait;	     /* in @order; the files before it are copied beforehand */

	struct name_spool listed; /* the objects that have no inode, relative to the directory */
	struct name_spool copied; /* those of them that are not in @jobs; see note_copies() */

	struct tree_rename_lock lock;
	pthread_cond_t copy_ended;
};

struct object_move {
	struct tree_rename *tree;
	struct inode *inode; /* holds a reference; NULL if the object has no inode */
	struct move move;
	struct ordered_file file;
	bool knows_meta; /* so a HEAD would tell nothing more about @file */
	bool copied;	 /* the copy exists, so the original may be deleted */
	bool ended GUARDED_BY(tree_rename_lock); /* the copy has been tried */
	char keys[];				 /* the storage of @move.from and @move.to */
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

/* Return: a job to be released with free(); or NULL, and the rename has failed. */
static struct object_move *job_create(struct tree_rename *tree, const char *name)
{
	size_t from_len = strlen(tree->from->text), to_len = strlen(tree->to->text);
	struct object_move *job =
		calloc(1, sizeof(*job) + from_len + to_len + 2 * (strlen(name) + 1));
	char *to;

	if (!job) {
		fail(tree, -ENOMEM);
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

static struct object_move *job_of(struct ordered_file *file)
{
	return container_of(file, struct object_move, file);
}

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
		fail(tree, copy(job));

	LOCK_GUARD(&tree->lock);
	job->ended = true;
	pthread_cond_broadcast(&tree->copy_ended);
}

static void run_each(struct tree_rename *tree, void (*run)(void *item), struct object_move **jobs,
		     size_t count)
{
	workq_run_each(tree->ns->rename_workers, run, jobs, count, sizeof(struct object_move *));
}

static void delete_group(void *item)
{
	struct delete_group *group = item;

	if (group->count && !group->tree->error)
		fail(group->tree, move_delete_all(group->moves, group->count));
}

/* Delete the originals that have been copied and are still there. */
static void delete_all(struct tree_rename *tree, struct object_move **jobs, size_t count)
{
	for (size_t at = 0; at < count && !tree->error;) {
		struct delete_group groups[BATCH / MOVE_DELETE_MAX];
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

static int has_name(const void *name, const void *item)
{
	return strcmp(name, (*(struct object_move *const *)item)->file.name);
}

static int by_name(const void *left, const void *right)
{
	return has_name((*(struct object_move *const *)left)->file.name, right);
}

static void sort_by_name(struct object_move **jobs, size_t count)
{
	qsort(jobs, count, sizeof(struct object_move *), by_name);
}

/* @jobs must be sorted by name. Return: NULL if none has that name. */
static struct object_move *find_job(struct object_move **jobs, size_t count, const char *name)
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

static void hold_inodes(struct tree_rename *tree)
{
	LOCK_GUARD(&tree->ns->lock);
	size_t count = 0;
	struct ns_key key;

	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode))
		count += inode->file != NULL;
	tree->jobs = calloc(count + 2 * BATCH, sizeof(struct object_move *));
	tree->order = calloc(count + 2 * BATCH, sizeof(struct ordered_file *));
	if (!tree->jobs || !tree->order) {
		fail(tree, -ENOMEM);
		return;
	}
	for (struct inode *inode = tree->dir; inode; inode = inode_walk_locked(tree->dir, inode)) {
		struct object_move *job;

		if (!inode->file)
			continue;
		inode_key_locked(inode, &key);
		job = job_create(tree, key.text + strlen(tree->from->text));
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
	for (size_t i = 0; i < BATCH; i++) {
		free(others[i]);
		others[i] = others[BATCH + i];
	}
	tree->count -= BATCH;
}

static void add_listed(struct tree_rename *tree, const struct store_entry *entry)
{
	struct object_move *job = find_job(tree->jobs, tree->held_count, entry->name);

	check_length(tree, entry->name);
	if (!job) {
		if (tree->count == tree->held_count + 2 * BATCH)
			keep_newest_batch(tree);
		if (fail(tree, name_spool_add(&tree->listed, entry->name)))
			return;
		job = job_create(tree, entry->name);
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

static void list_all(struct tree_rename *tree)
{
	struct store_req list = { .op = STORE_LIST,
				  .key = tree->from->text,
				  .recursive = true,
				  .with_meta = tree->ns->config.attrs };
	const struct store_page *page = &list.reply.page;
	struct store *store = tree->ns->config.store;

	sort_by_name(tree->jobs, tree->held_count);
	store_call(store, &list);
	while (!fail(tree, store_report(&list))) {
		for (size_t i = 0; i < page->count && !tree->error; i++)
			add_listed(tree, &page->entries[i]);
		if (fail(tree, name_spool_spill(&tree->listed, false)) || !page->next)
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

	if (job->knows_meta || job->tree->error)
		return;
	if (!store_call(job->tree->ns->config.store, &head))
		note_meta(&job->file, &head.reply.meta);
	else if (head.reply.expired)
		fail(job->tree, store_report(&head));
	store_req_fini(&head);
}

/* If several files share the last second and the store lists no metadata, ask about each. */
static void break_last_tie(struct tree_rename *tree)
{
	struct object_move **end = tree->jobs + tree->count, **first = end - 1;

	while (first > tree->jobs && end - first < TIES_MAX &&
	       first[-1]->file.stored == end[-1]->file.stored)
		first--;
	if (end - first > 1 && end[-1]->file.stored && tree->ns->config.attrs) {
		run_each(tree, fetch_write_time, first, end - first);
		sort_by_age(tree, 0);
	}
}

static void copy_in_order(struct tree_rename *tree)
{
	size_t last_batch = MIN(tree->count, BATCH);

	sort_by_age(tree, 0);
	break_last_tie(tree);
	tree->first_to_wait = tree->count - last_batch;
	rename_order_choose_waits(tree->order + tree->first_to_wait, last_batch);
	run_each(tree, copy_one, tree->jobs, tree->first_to_wait);
	run_each(tree, copy_one, tree->jobs + tree->first_to_wait, last_batch);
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

/* Return: NULL if the object is in @tree->jobs, which must be sorted by name; or after a failure.
 */
static struct object_move *job_to_copy(struct tree_rename *tree, char *name)
{
	return find_job(tree->jobs, tree->count, name) ? NULL : job_create(tree, name);
}

/* Make a job from a record that note_copies() wrote. */
static struct object_move *job_to_delete(struct tree_rename *tree, char *text)
{
	const char *hash = strsep(&text, "\""), *etag = strsep(&text, "\"");
	struct object_move *job = job_create(tree, text);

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
		fail(tree, name_spool_add(&tree->copied, text));
	}
	fail(tree, name_spool_spill(&tree->copied, false));
}

static void run_spool(struct tree_rename *tree, struct name_spool *spool, bool copying)
{
	char text[NAME_SPOOL_STRING_MAX];

	for (uint64_t at = 0; at < name_spool_len(spool) && !tree->error;) {
		struct object_move *jobs[BATCH];
		size_t count = 0;

		while (count < BATCH && at < name_spool_len(spool) &&
		       !fail(tree, name_spool_read(spool, &at, text))) {
			jobs[count] = (copying ? job_to_copy : job_to_delete)(tree, text);
			count += jobs[count] != NULL;
		}
		if (copying) {
			run_each(tree, copy_one, jobs, count);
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
	run_each(tree, copy_one, tree->jobs, tree->count);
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
		fail(tree, ret);
	return settled;
}

static void copy_and_delete(struct tree_rename *tree)
{
	const char *complete = tree->from->text; /* the directory that has everything */

	list_all(tree);
	/* If there is nothing, another client has removed the directory. */
	if (fail(tree, tree->count ? 0 : -ESTALE))
		return;
	sort_by_name(tree->jobs, tree->count);
	run_spool(tree, &tree->listed, true);
	copy_in_order(tree);
	if (!tree->error)
		complete = tree->to->text;
	delete_markers(tree);
	sort_by_name(tree->jobs, tree->count); /* so that each group has neighbouring keys */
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
	hold_inodes(&tree);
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
