/* Opening, making and closing files and symbolic links. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ns/inode/stat.h"
#include "ns/kept/retry.h"
#include "ns/lookup/create_check.h"
#include "ns/lookup/result.h"

enum {
	CLOSE_BATCH = 1024
};

static unsigned access_of(int flags)
{
	unsigned access = (flags & O_ACCMODE) == O_WRONLY ? 0 : FILE_READ;

	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		access |= FILE_WRITE;
	return access;
}

/*
 * Older kernels leave cached pages alone when a write goes around them. A reader that was already
 * there would notice by the file's time, but a mapping would not. So the next open empties the
 * cache. Nor does the kernel follow such a write with the fsync that O_DSYNC asks for.
 */
static void choose_caching_locked(struct inode *inode, struct ns_file *open, int flags, bool empty)
{
	open->bypass_page_cache =
		open->access == FILE_WRITE && empty && !inode->opens && !(flags & O_DSYNC);
	open->page_cache_valid = !inode->cache_bypassed;
	inode->bypassers += open->bypass_page_cache;
	inode->cache_bypassed = inode->bypassers > 0;
}

/* A file that has gone back to what was waiting keeps its inode, with pages that are now wrong. */
static void note_failure_locked(struct ns *ns, struct inode *inode)
{
	unsigned reversions = inode_state(inode).reversions;

	if (inode->reversions != reversions) {
		inode->reversions = reversions;
		inode->cache_bypassed = true;
		inode->unheard++;
		drop_name_locked(ns, inode, "");
	}
	retry_later_locked(ns, inode);
}

void ns_note_failure(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	note_failure_locked(ns, inode);
}

/* A direct append goes by the kernel's size alone. ESTALE makes the kernel look that up again. */
static bool needs_fresh_size_locked(struct inode *inode, int flags)
{
	if ((flags & (O_APPEND | O_DIRECT)) != (O_APPEND | O_DIRECT) ||
	    inode->relooked == inode->unheard)
		return false;
	inode->relooked = inode->unheard;
	return true;
}

/* The handle takes its own reference to @inode. */
static int open_locked(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct file_state state;
	struct ns_file *open;

	note_failure_locked(ns, inode);
	file_state(inode->file, &state);
	if (state.broken)
		inode_detach_locked(ns, inode);
	/* An unlinked file can still be opened, through /proc. */
	if (state.broken || (!inode->attached && (!inode->unlinked || state.lost)) ||
	    needs_fresh_size_locked(inode, flags))
		return -ESTALE;
	open = calloc(1, sizeof(*open));
	if (!open || file_open(inode->file, access_of(flags), &open->handle)) {
		free(open);
		return -ENOMEM;
	}
	open->inode = inode;
	open->users.last_changer = &inode->last_changer;
	open->unheard = inode->unheard;
	open->access = access_of(flags);
	choose_caching_locked(inode, open, flags, !state.size || (flags & O_TRUNC));
	if (open->access & FILE_WRITE)
		inode_count_writers_locked(inode, 1);
	ns->writers += !!(open->access & FILE_WRITE);
	inode->ever_opened = true;
	inode->opens++;
	inode->refs++;
	DL_APPEND(ns->files, open);
	*out = open;
	return 0;
}

/* The visit waits for a removal that is under way, which has counted the readers already. */
static int open_existing(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	VISIT(visit, ns, inode);
	int ret = 0;

	/* A writer that starts from an old version would only learn so at its commit. */
	if (access_of(flags) & FILE_WRITE)
		ret = lookup_before_change(&visit);
	else
		lookup_prefetched(&visit);

	LOCK_GUARD(&ns->lock);
	return ret ?: open_locked(ns, inode, flags, out);
}

int ns_open(struct ns *ns, struct inode *inode, int flags, struct ns_file **out)
{
	struct ns_file *open;
	int ret = inode->file ? open_existing(ns, inode, flags, &open) : -EISDIR;

	if (ret)
		return ret;
	ret = flags & O_TRUNC ? file_truncate(open->handle, 0) : 0;
	if (ret)
		ns_close(ns, open);
	else
		*out = open;
	return ret;
}

/* A new file is opened for writing whatever @flags say, so that closing it stores it. */
static int add_and_open(const struct visit *dir, const char *name, mode_t type, int flags,
			struct fields *meta, struct ns_entry *entry, struct ns_file **out)
{
	struct ns *ns = dir->ns;
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir->inode, name);
	int ret;

	if (inode && !inode_state(inode).broken) /* since the kernel learnt that it was free */
		return -ESTALE;
	if (inode)
		inode_detach_locked(ns, inode);
	ret = inode_add_locked(ns, dir->inode, name, type, NULL, &inode);
	if (ret)
		return ret;
	file_learn_meta(inode->file, NULL, meta, 0);
	if (flags & O_EXCL)
		file_mark_exclusive(inode->file);
	news_changed_locked(ns, dir->inode, name, false);
	inode->seen_at = clock_now();
	ret = open_locked(ns, inode, flags | O_TRUNC, out);
	if (ret)
		inode_put_locked(ns, inode, 1);
	else
		attrs_describe_locked(ns, inode, entry);
	return ret;
}

static int create(struct ns *ns, struct inode *dir, const char *name, const char *target, int flags,
		  const struct ns_maker *maker, struct ns_entry *entry, struct ns_file **out)
{
	mode_t type = target ? S_IFLNK : S_IFREG;
	struct fields meta = { 0 };
	VISIT(visit, ns, dir);
	int ret = vacancy_for_file(&visit, name, flags)
			  ?: attrs_for_new(&visit, name, type, maker, &meta);

	if (!ret && target)
		meta_set_target(&meta, target);
	if (!ret)
		ret = fields_error(&meta)
			      ?: add_and_open(&visit, name, type, flags, &meta, entry, out);
	fields_free(&meta);
	return ret;
}

int ns_open_new(struct ns *ns, struct inode *dir, const char *name, int flags,
		const struct ns_maker *maker, struct ns_entry *entry, struct ns_file **out)
{
	return create(ns, dir, name, NULL, flags, maker, entry, out);
}

int ns_make(struct ns *ns, struct inode *dir, const char *name, const char *target,
	    const struct ns_maker *maker, struct ns_entry *out)
{
	struct ns_file *open;
	struct inode *inode;
	int ret;

	if (target && !ns->config.attrs)
		return -EPERM; /* it could not be told from a file */
	ret = create(ns, dir, name, target, O_WRONLY, maker, out, &open);
	if (ret)
		return ret;
	inode = out->inode;
	file_mark_exclusive(inode->file);
	if (target)
		ret = file_write_back(open->handle, 0, target, strlen(target));
	ret = ret ?: file_sync(open->handle);
	ns_close(ns, open);
	ret = ret ?: ns_peek(ns, inode, out);
	if (ret)
		ns_forget(ns, inode, 1);
	return ret;
}

static int read_target(struct ns *ns, struct inode *inode, char out[PATH_MAX])
{
	struct file_view view;
	struct ns_file *open;
	int ret = ns_open(ns, inode, O_RDONLY, &open);

	if (ret)
		return ret;
	ret = file_read(open->handle, 0, PATH_MAX - 1, &view);
	for (unsigned i = 0; i < view.count; i++)
		out = mempcpy(out, view.pieces[i].iov_base, view.pieces[i].iov_len);
	*out = '\0';
	file_view_release(&view);
	ns_close(ns, open);
	return ret;
}

int ns_readlink(struct ns *ns, struct inode *inode, char out[PATH_MAX])
{
	struct fields meta = { 0 };
	int ret = inode->type == S_IFLNK ? file_get_meta(inode->file, &meta) : -EINVAL;

	if (!ret && !meta_get_target(&meta, out, PATH_MAX))
		ret = read_target(ns, inode, out);
	fields_free(&meta);
	return ret;
}

int ns_close(struct ns *ns, struct ns_file *open)
{
	struct inode *inode = open->inode;
	bool cold = file_was_cold(open->handle);
	uint64_t size = inode_state(inode).size;
	int ret = file_close(open->handle);
	LOCK_GUARD(&ns->lock);

	if (cold && size <= FILE_WHOLE_MAX)
		listing_note_read(&ns->listings, &inode->parent->listing, size);
	DL_DELETE(ns->files, open);
	note_failure_locked(ns, inode);
	if (open->access & FILE_WRITE)
		inode_count_writers_locked(inode, -1);
	ns->writers -= !!(open->access & FILE_WRITE);
	inode->bypassers -= open->bypass_page_cache;
	inode_closed_locked(ns, inode);
	free(open);
	return ret;
}

static void release(struct work *work)
{
	struct ns_file *open = container_of(work, struct ns_file, release);
	struct ns *ns = open->ns;

	ns_close(ns, open);
	ns->releases--;
}

void ns_release(struct ns *ns, struct ns_file *open)
{
	open->ns = ns;
	open->release.run = release;
	file_end_work(open->handle);
	if ((open->access & FILE_WRITE) && inode_state(open->inode).unsaved) {
		ns->releases++;
		workq_add(ns->closers, &open->release);
	} else {
		ns_close(ns, open);
	}
}

void ns_describe_close(const struct ns_file *open, struct close_facts *facts)
{
	struct file_state state = inode_state(open->inode);

	facts->inode = open->inode->number;
	facts->writers = state.writers;
	facts->rewriting = state.rewriting;
}

struct closing {
	struct ns *ns;
	struct ns_file *open;
	bool cut_off;
	int error;
};

static bool is_unsaved(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode_unsaved_locked(inode);
}

/* The last writer's close is the commit. */
static void close_one(void *item)
{
	struct closing *closing = item;
	bool unsaved = is_unsaved(closing->ns, closing->open->inode);
	int abandoned = closing->cut_off ? file_abandon_rewrite(closing->open->handle) : 0;
	int ret = ns_close(closing->ns, closing->open);

	closing->error = abandoned ?: unsaved ? ret : 0;
}

/* Many at a time, so that a dead store does not cost a time-out for each. */
int ns_close_all(struct ns *ns, bool cut_off)
{
	struct closing batch[CLOSE_BATCH];
	int first_error = 0;

	if (ns->closers) /* which waits for the releases */
		workq_destroy(ns->closers);
	ns->closers = NULL;
	retries_finish(ns);
	while (ns->files) { /* no other thread opens or closes any */
		size_t count = 0;

		for (struct ns_file *open = ns->files; open && count < CLOSE_BATCH;
		     open = open->next)
			batch[count++] = (struct closing){ ns, open, cut_off, 0 };
		workq_run_each(ns->movers, close_one, batch, count, sizeof(*batch));
		for (size_t i = 0; i < count; i++)
			first_error = first_error ?: batch[i].error;
	}
	return first_error;
}
