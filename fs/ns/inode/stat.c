#include "stat.h"

#include "base/clock.h"
#include "base/thread.h"
#include "ns/lookup/result.h"
#include "ns/lookup/root_marker.h"
#include "ns/ops/dir_marker.h"

#define SECTOR_SIZE 512

/* Programs size their buffers by it, and each request costs far more than its bytes do. */
#define PREFERRED_IO_SIZE MIB
#define DIRECTORY_IO_SIZE (32 * KIB)

/* The root of a whole bucket can have no marker, so its attributes last as long as the mount. */
static bool can_have_marker(const struct ns *ns, const struct inode *dir)
{
	return dir->parent || ns->root_marker;
}

static bool is_prefix(const struct ns *ns, const struct inode *inode)
{
	return inode == ns->root && ns->root_marker;
}

static bool has_stored_attrs(const struct ns *ns, const struct inode *inode)
{
	return ns->config.attrs && can_have_marker(ns, inode);
}

/* The time to show for a directory whose metadata has none. */
static struct timespec marker_time_locked(const struct ns *ns, const struct inode *inode)
{
	return inode->marker_time && ns->config.attrs ? (struct timespec){ inode->marker_time, 0 }
						      : ns->started;
}

static void read_attrs_locked(const struct ns *ns, const struct inode *inode,
			      const struct file_state *state, struct attrs *out)
{
	const struct ns_owner *owner = &ns->config.owner;
	unsigned shown;

	*out = (struct attrs){ 0 };
	if (ns->config.attrs && inode->file)
		file_attrs(inode->file, out);
	else if (ns->config.attrs)
		meta_read(&inode->meta, true, out);
	shown = out->known & ~owner->forced;
	if (!(out->known & ATTR_MODE))
		out->mode = inode->file ? DEFFILEMODE : ACCESSPERMS;
	if (!(shown & ATTR_MODE))
		out->mode &= ~owner->umask;
	if (is_prefix(ns, inode) && !inode->meta_at) /* its marker may say that it is private */
		out->mode &= S_IRWXU;
	if (inode->file && ns->config.hide_set_id)
		out->mode &= ~(S_ISUID | S_ISGID);
	if (inode->type == S_IFLNK)
		out->mode = ACCESSPERMS;
	if (!(shown & ATTR_UID))
		out->uid = owner->uid;
	if (!(shown & ATTR_GID))
		out->gid = owner->gid;
	if (!(shown & ATTR_MTIME))
		out->mtime = inode->file ? state->mtime : marker_time_locked(ns, inode);
	if (!(shown & ATTR_CTIME))
		out->ctime = out->mtime;
	if (inode->touched.tv_sec)
		out->mtime = out->ctime = inode->touched;
}

/*
 * A saved file's change only through the kernel, which then drops its copy, or through a lookup,
 * which gives it another. But a directory can be the start of a path, and have no lookup.
 */
static int64_t attr_ttl_locked(const struct ns *ns, const struct inode *inode,
			       const struct file_state *state, bool guessed)
{
	if (state->unsaved || guessed)
		return 0;
	return inode->file || !has_stored_attrs(ns, inode) || !inode->attached
		       ? FOREVER
		       : ns_trust_left(ns, inode->meta_at);
}

void ns_uncache_root_names(struct ns *ns, int64_t time)
{
	ns->root_names_uncached_until = time;
}

static int64_t name_ttl_locked(const struct ns *ns, const struct inode *inode)
{
	if (inode->parent == ns->root && clock_now() <= ns->root_names_uncached_until)
		return 0;
	return ns_trust_left(ns, inode->seen_at);
}

void attrs_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	struct file_state state = inode_state(inode);
	bool guessed = has_stored_attrs(ns, inode) && !is_prefix(ns, inode) &&
		       !(inode->file ? state.has_meta : inode->meta_at);
	struct attrs attrs;

	read_attrs_locked(ns, inode, &state, &attrs);
	if (inode->type == S_IFLNK && attrs.target_len)
		state.size = attrs.target_len;
	*out = (struct ns_entry){
		.inode = inode,
		.name_ttl = name_ttl_locked(ns, inode),
		.attr_ttl = attr_ttl_locked(ns, inode, &state, guessed),
		.guessed = guessed,
		.attr = {
			.st_ino = inode->number,
			.st_mode = inode->type | attrs.mode,
			/* On a directory, 1 tells find(1) that subdirectories are not counted. */
			.st_nlink = !inode->unlinked,
			.st_uid = attrs.uid,
			.st_gid = attrs.gid,
			.st_size = state.size,
			.st_blksize = inode->file ? PREFERRED_IO_SIZE : DIRECTORY_IO_SIZE,
			.st_blocks = align_up(state.size, SECTOR_SIZE) / SECTOR_SIZE,
			.st_atim = attrs.mtime,
			.st_mtim = attrs.mtime,
			.st_ctim = attrs.ctime,
		},
	};
}

int ns_peek(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);

	attrs_describe_locked(ns, inode, out);
	return inode_state(inode).error ? -ESTALE : 0;
}

static bool needs_lookup(struct ns *ns, struct inode *inode, const struct ns_entry *entry)
{
	LOCK_GUARD(&ns->lock);

	return inode->attached && (entry->guessed || (!inode->file && !entry->attr_ttl));
}

/* The attributes of an object that has gone are lost, but a handle must still see its size. */
static bool can_do_with_guess(struct ns *ns, struct inode *inode)
{
	LOCK_GUARD(&ns->lock);

	return inode->opens || inode->unlinked || !inode->file;
}

static int refresh(struct ns *ns, struct inode *inode)
{
	VISIT(visit, ns, inode);

	return lookup_attrs(&visit);
}

int ns_getattr(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	int ret;

	if (inode == ns->root) {
		root_marker_refresh(ns);
		return ns_peek(ns, inode, out);
	}
	ret = ns_peek(ns, inode, out);
	if (!ret && needs_lookup(ns, inode, out))
		ret = refresh(ns, inode) ?: ns_peek(ns, inode, out);
	return !ret && out->guessed && !can_do_with_guess(ns, inode) ? -ESTALE : ret;
}

int attrs_get_meta(struct ns *ns, struct inode *inode, struct fields *out)
{
	struct ns_entry entry;
	int ret = ns_getattr(ns, inode, &entry);

	if (ret)
		return ret;

	LOCK_GUARD(&ns->lock);
	return inode->file ? file_get_meta(inode->file, out) : fields_copy(out, &inode->meta);
}

static int edit_directory(const struct visit *visit, struct meta_edit edit)
{
	struct inode *dir = visit->inode;
	struct fields meta = { 0 };
	struct ns *ns = visit->ns;
	bool stored;
	int ret;

	pthread_mutex_lock(&ns->lock);
	ret = meta_apply(&dir->meta, edit, marker_time_locked(ns, dir), &meta);
	stored = can_have_marker(ns, dir) && dir->attached;
	if (!ret && !stored)
		fields_move(&dir->meta, &meta);
	pthread_mutex_unlock(&ns->lock);
	if (!ret && stored)
		ret = marker_store(visit, &meta, false);
	fields_free(&meta);
	return ret == -EALREADY ? 0 : ret;
}

/* Another client's change to the metadata leaves the ETag, so no condition would show it. */
int attrs_edit(struct ns *ns, struct inode *inode, struct meta_edit edit)
{
	VISIT(visit, ns, inode);
	int ret = is_prefix(ns, inode) ? root_marker_read(ns) : lookup_before_change(&visit);

	if (ret)
		return ret;
	return inode->file ? file_edit_meta(inode->file, edit) : edit_directory(&visit, edit);
}

static int set_attrs(struct fields *meta, const void *arg)
{
	const struct attrs *wanted = arg;

	if (wanted->type != S_IFDIR && (wanted->known & (ATTR_UID | ATTR_GID)))
		meta_drop_set_id(meta);
	meta_write(meta, wanted);
	return 0;
}

int ns_setattr(struct ns *ns, struct inode *inode, const struct attrs *wanted)
{
	struct attrs typed = *wanted;
	int ret;

	if (!wanted->known || !ns->config.attrs)
		return 0;
	typed.type = inode->type;
	ret = attrs_edit(ns, inode, (struct meta_edit){ set_attrs, &typed });
	if (!ret && (wanted->known & ATTR_MTIME)) {
		LOCK_GUARD(&ns->lock);
		inode->touched = (struct timespec){ 0 };
	}
	return ret;
}

/* A directory with the set-group-id bit hands down its group, and to a directory the bit too. */
static int inherit(const struct visit *dir, struct attrs *attrs)
{
	struct ns_entry parent;
	int ret = ns_peek(dir->ns, dir->inode, &parent);

	if (!ret && parent.guessed)
		ret = lookup_attrs(dir) ?: ns_peek(dir->ns, dir->inode, &parent);
	if (!ret && (parent.attr.st_mode & S_ISGID)) {
		attrs->gid = parent.attr.st_gid;
		attrs->mode |= attrs->type == S_IFDIR ? S_ISGID : 0;
	}
	return ret;
}

int attrs_for_new(const struct visit *dir, const char *name, mode_t type,
		  const struct ns_maker *maker, struct fields *out)
{
	struct attrs attrs = { .known = ATTR_MODE | ATTR_UID | ATTR_GID | ATTR_MTIME,
			       .type = type,
			       .mode = maker->mode & ALLPERMS,
			       .uid = maker->uid,
			       .gid = maker->gid };
	int ret = 0;

	if (type == S_IFREG)
		fields_add(out, META_TYPE, mime_type_of(dir->ns->mime, name));
	if (dir->ns->config.attrs) {
		ret = inherit(dir, &attrs);
		clock_gettime(CLOCK_REALTIME, &attrs.mtime);
		meta_write(out, &attrs);
	}
	return ret ?: fields_error(out);
}
