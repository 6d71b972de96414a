#include "stat.h"

#include "dir_names.h"

#define SECTOR_SIZE 512

/*
 * Programs size their buffers by st_blksize, and large buffers are faster, because each FUSE
 * request has a high fixed cost.
 */
#define PREFERRED_IO_SIZE MIB
#define DIRECTORY_IO_SIZE (32 * KIB)

static bool has_stored_attrs(const struct ns *ns, const struct inode *inode)
{
	return ns->config.attrs && can_have_marker(ns, inode);
}

struct timespec stat_marker_time_locked(const struct ns *ns, const struct inode *inode)
{
	return inode->marker_time && ns->config.attrs ? (struct timespec){ inode->marker_time, 0 }
						      : ns->started;
}

/* The stored attributes, with the mount's defaults for those that are missing or overridden. */
static void read_attrs_locked(const struct ns *ns, const struct inode *inode,
			      const struct file_state *state, struct attrs *out) REQUIRES(ns_lock)
{
	const struct ns_owner *owner = &ns->config.owner;
	unsigned stored;

	*out = (struct attrs){ 0 };
	if (ns->config.attrs && state->has_meta)
		file_attrs(inode->file, out);
	else if (ns->config.attrs)
		meta_read(&inode->meta, !inode->file, out);
	stored = out->known & ~owner->forced;
	if (!(out->known & ATTR_MODE))
		out->mode = inode->file ? DEFFILEMODE : ACCESSPERMS;
	if (!(stored & ATTR_MODE))
		out->mode &= ~owner->umask;
	/* Until its marker has been read, the root is closed to others: it may be private. */
	if (is_prefix_root(ns, inode) && !inode->meta_at)
		out->mode &= S_IRWXU;
	if (inode->file && ns->config.hide_set_id)
		out->mode &= ~(S_ISUID | S_ISGID);
	if (inode->type == S_IFLNK)
		out->mode = ACCESSPERMS;
	if (!(stored & ATTR_UID))
		out->uid = owner->uid;
	if (!(stored & ATTR_GID))
		out->gid = owner->gid;
	if (!(stored & ATTR_MTIME))
		out->mtime = inode->file ? state->mtime : stat_marker_time_locked(ns, inode);
	if (!(stored & ATTR_CTIME))
		out->ctime = out->mtime;
	if (!(stored & ATTR_ATIME))
		out->atime = out->mtime;
	if (inode->modified_at.tv_sec)
		out->mtime = inode->modified_at;
	if (inode->modified_at.tv_sec &&
	    (!(stored & ATTR_CTIME) || timespec_compare(out->ctime, inode->modified_at) < 0))
		out->ctime = inode->modified_at;
}

int64_t stat_poll_ttl_locked(const struct ns *ns, const struct inode *inode,
			     const struct file_state *state)
{
	return inode_ttl_left_locked(
		ns, inode, MAX(MAX(inode->validated_at, inode->polled_at), state->stored_at));
}

/*
 * Attributes must expire wherever a program can use an inode without looking it up: as an open
 * file, or as its working directory. An open does not renew them, so those of a closed file expire
 * too.
 */
static int64_t attr_ttl_locked(const struct ns *ns, const struct inode *inode,
			       const struct file_state *state, bool guessed) REQUIRES(ns_lock)
{
	if (state->unsaved || guessed)
		return 0;
	if (inode->type == S_IFREG && !inode->unlinked)
		return stat_poll_ttl_locked(ns, inode, state);
	return inode->file || !has_stored_attrs(ns, inode) || !inode->attached
		       ? FOREVER
		       : inode_ttl_left_locked(ns, inode, inode->meta_at);
}

void ns_uncache_root_names(struct ns *ns, int64_t time)
{
	ns->root_names_uncached_until = time;
}

static int64_t name_ttl_locked(const struct ns *ns, const struct inode *inode) REQUIRES(ns_lock)
{
	if (inode->parent == ns->root && clock_now() <= ns->root_names_uncached_until)
		return 0;
	return inode_ttl_left_locked(ns, inode, inode->validated_at);
}

void stat_describe_locked(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	struct file_state state = inode_state(inode);
	bool guessed = has_stored_attrs(ns, inode) && !is_prefix_root(ns, inode) &&
		       !state.has_meta && !inode->meta_at;
	struct attrs attrs;

	inode_touch_locked(ns, inode);
	read_attrs_locked(ns, inode, &state, &attrs);
	if (inode->type == S_IFLNK && attrs.target_len)
		state.size = attrs.target_len;
	*out = (struct ns_entry){
		.inode = inode,
		.name_ttl = name_ttl_locked(ns, inode),
		.attr_ttl = attr_ttl_locked(ns, inode, &state, guessed),
		.listing_ttl = dir_names_ttl_locked(ns, inode),
		.guessed = guessed,
		.has_grown = inode->growths != state.growths || inode->tail_updates,
		.attr = {
			.st_ino = inode->number,
			.st_mode = inode->type | attrs.mode,
			/*
			 * For a directory, a link count of 1 tells find(1) not to infer the number
			 * of subdirectories from it.
			 */
			.st_nlink = !inode->unlinked,
			.st_uid = attrs.uid,
			.st_gid = attrs.gid,
			.st_rdev = inode->device,
			.st_size = state.size,
			.st_blksize = inode->file ? PREFERRED_IO_SIZE : DIRECTORY_IO_SIZE,
			.st_blocks = align_up(state.size, SECTOR_SIZE) / SECTOR_SIZE,
			.st_atim = attrs.atime,
			.st_mtim = attrs.mtime,
			.st_ctim = attrs.ctime,
		},
	};
}

uint64_t ns_file_size(const struct ns_file *open)
{
	return inode_state(open->inode).size;
}

int ns_peek(struct ns *ns, struct inode *inode, struct ns_entry *out)
{
	LOCK_GUARD(&ns->lock);

	stat_describe_locked(ns, inode, out);
	return inode_state(inode).error ? -ESTALE : 0;
}
