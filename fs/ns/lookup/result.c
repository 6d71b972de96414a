#include "result.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
	CHANGE_SLOTS = 1 << 16
};

struct change {
	int64_t at;
	uint64_t removed; /* the hash of a name that we removed then, or 0 */
};

struct change *news_changes_create(void)
{
	return calloc(CHANGE_SLOTS, sizeof(struct change));
}

static uint64_t hash_of(const struct inode *dir, const char *name)
{
	return hash_text(name) ^ dir->number;
}

static struct change *slot_of(struct ns *ns, const struct inode *dir, const char *name)
{
	return &ns->changes[hash_of(dir, name) % CHANGE_SLOTS];
}

void news_outdate_locked(struct ns *ns, struct inode *dir, const char *name, int64_t until)
{
	struct change *slot = slot_of(ns, dir, name);

	if (until > slot->at)
		*slot = (struct change){ .at = until };
}

bool news_is_outdated_locked(struct ns *ns, struct inode *dir, const char *name, int64_t asked_at)
{
	return asked_at < slot_of(ns, dir, name)->at;
}

void news_changed_locked(struct ns *ns, struct inode *dir, const char *name, bool removed)
{
	*slot_of(ns, dir, name) = (struct change){ clock_now(), removed ? hash_of(dir, name) : 0 };
	clock_gettime(CLOCK_REALTIME, &dir->touched);
}

bool news_was_removed_locked(struct ns *ns, struct inode *dir, const char *name, int64_t time)
{
	const struct change *slot = slot_of(ns, dir, name);

	return slot->removed == hash_of(dir, name) && slot->at >= time;
}

int news_distrust(struct ns *ns, struct inode *dir, const char *name)
{
	LOCK_GUARD(&ns->lock);
	struct inode *inode = inode_child_locked(dir, name);

	if (inode)
		inode->seen_at = 0;
	news_outdate_locked(ns, dir, name, clock_now());
	return -ESTALE;
}

int64_t ns_trust_left(const struct ns *ns, int64_t asked_at)
{
	return asked_at ? MAX(clock_add(asked_at, ns->config.ttl) - clock_now(), 0) : 0;
}

bool news_type_is_open(const struct ns *ns, uint64_t size)
{
	return ns->config.attrs && size < PATH_MAX;
}

/* Of the object that @news is about, which may be a directory's marker in the old style. */
static mode_t type_of(const struct ns *ns, const struct news *news)
{
	struct attrs attrs;

	if (news->kind == NEWS_DIR)
		return S_IFDIR;
	if (!news_type_is_open(ns, news->object.size))
		return S_IFREG;
	meta_read(&news->meta, false, &attrs);
	return attrs.type == S_IFDIR && news->object.size ? S_IFREG : attrs.type;
}

void news_from_head(const struct ns *ns, struct head *head, bool of_marker, struct news *out)
{
	*out = (struct news){ .asked_at = head->asked_at, .has_meta = true };
	if (head->result)
		return;
	out->kind = of_marker ? NEWS_DIR : NEWS_FILE;
	out->has_marker = of_marker;
	out->object = head->object;
	fields_move(&out->meta, &head->meta);
	if (!of_marker && type_of(ns, out) == S_IFDIR) {
		out->kind = NEWS_DIR;
		out->has_bare_key = true;
	}
}

static struct timespec stored_time(const struct fields *meta)
{
	struct attrs attrs;

	meta_read(meta, true, &attrs);
	return attrs.mtime;
}

void news_of_marker_locked(struct inode *dir, struct news *news)
{
	struct timespec old, new;

	if (!news->has_meta || news->asked_at < dir->meta_at)
		return;
	old = stored_time(&dir->meta);
	new = stored_time(&news->meta);
	if (dir->meta_at && (old.tv_sec != new.tv_sec || old.tv_nsec != new.tv_nsec))
		dir->touched = (struct timespec){ 0 }; /* somebody has set the time since */
	fields_move(&dir->meta, &news->meta);
	dir->marker_time = news->object.mtime;
	dir->has_marker = news->has_marker;
	dir->meta_at = news->asked_at;
}

/* A key shows that all the directories above it exist, which spares them their lookups. */
static void confirm_parents_locked(struct ns *ns, struct inode *dir, int64_t asked_at)
{
	for (; dir->parent && dir->attached && dir->seen_at < asked_at; dir = dir->parent)
		if (!news_is_outdated_locked(ns, dir->parent, dir->name, asked_at))
			dir->seen_at = asked_at;
}

static void confirm_locked(struct ns *ns, struct inode *inode, struct news *news, bool had_meta)
{
	confirm_parents_locked(ns, inode->parent, news->asked_at);
	/* Attributes can change and leave the ETag, so a listing does not vouch for them. */
	if (!inode->file || news->has_meta || !had_meta || !ns->config.attrs)
		inode->seen_at = news->asked_at;
	if (!inode->file) {
		inode->has_marker |= news->has_marker;
		inode->has_bare_key |= news->has_bare_key;
		news_of_marker_locked(inode, news);
	} else if (news->has_meta) {
		file_learn_meta(inode->file, &news->object, &news->meta, news->asked_at);
	}
}

static bool is_same(const struct ns *ns, const struct inode *inode, const struct file_state *state,
		    const struct news *news)
{
	if (!inode->file)
		return news->kind == NEWS_DIR;
	return news->kind == NEWS_FILE && strcmp(news->object.etag, state->etag) == 0 &&
	       (!news->has_meta || type_of(ns, news) == inode->type);
}

void news_revalidate_locked(struct ns *ns, struct inode *inode, struct news *news)
{
	struct file_state state = inode_state(inode);
	bool same = is_same(ns, inode, &state, news);
	bool older = news->asked_at < MAX(inode->seen_at, state.stored_at);

	if (!inode->attached)
		return;
	if (!inode->frozen && (state.broken || (!same && !older && !inode_unsaved_locked(inode)))) {
		news_outdate_locked(ns, inode->parent, inode->name, news->asked_at);
		inode_detach_locked(ns, inode);
	} else if (same && (!older || (inode->file && news->has_meta && !state.has_meta))) {
		confirm_locked(ns, inode, news, state.has_meta);
	}
}

int news_learn_locked(struct ns *ns, struct inode *dir, const char *name, struct news *news,
		      struct inode **out)
{
	struct inode *inode = inode_child_locked(dir, name);
	int ret;

	if (inode)
		news_revalidate_locked(ns, inode, news);
	inode = inode_child_locked(dir, name);
	if (inode) {
		inode_use_locked(ns, inode);
		*out = inode;
		return 0;
	}
	if (news_is_outdated_locked(ns, dir, name, news->asked_at))
		return -EAGAIN;
	if (news->kind == NEWS_ABSENT)
		return -ENOENT;
	ret = inode_add_locked(ns, dir, name, type_of(ns, news), &news->object, out);
	if (!ret)
		confirm_locked(ns, *out, news, false);
	return ret;
}
