#include "passthrough.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/thread.h"
#include "cache/backing_file.h"

/* Defined here because the kernel headers that we build with may be too old to have them. */
struct backing_map {
	int32_t fd;
	uint32_t flags;
	uint64_t padding;
};
#define BACKING_OPEN_IOCTL _IOW(229, 1, struct backing_map)
#define BACKING_CLOSE_IOCTL _IOW(229, 2, uint32_t)
#define MINOR_WITH_PASSTHROUGH 40
#define INITIAL_USER_NS_INODE 0xEFFFFFFDU

LOCK_CLASS(passthrough_lock);
LOCK_CLASS(passthrough_probe_lock);

/* An inode that is open. */
struct open_inode {
	struct inode *inode;
	unsigned opens GUARDED_BY(passthrough_lock);
	bool decided GUARDED_BY(passthrough_lock);

	/* The first open sets these before @decided. They are NULL and 0 without passthrough. */
	struct backing_file *backing;
	int backing_id;
	UT_hash_handle hh;
};

struct passthrough {
	struct cache *cache;
	int device;
	_Atomic uint64_t opens;

	/* The kernel can be tested only after INIT, so the first request that cares does that. */
	struct passthrough_probe_lock probe_lock;
	_Atomic enum {
		PASSTHROUGH_UNTESTED,
		PASSTHROUGH_ON,
		PASSTHROUGH_OFF
	} state;
	struct err reason; /* set before @state becomes PASSTHROUGH_OFF */

	struct passthrough_lock lock;
	pthread_cond_t decided;
	struct open_inode *inodes GUARDED_BY(passthrough_lock);
};

bool passthrough_is_wanted(const struct options *options, struct err *err)
{
	if (options->no_passthrough)
		return err_set(err, false, "turned off by passthrough=off");
	if (!options->read_only || options->ttl != FOREVER || !options->disk.dir)
		return err_set(err, false, "it needs ro, ttl=inf and cache_dir");
	return true;
}

static bool is_privileged(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat st;

	if (!stat("/proc/self/ns/user", &st) && st.st_ino != INITIAL_USER_NS_INODE)
		return false;
	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

/*
 * Filesystems stack only two deep, and a mount that asks for passthrough takes one of those levels
 * whether it gets it or not. A backing file on overlayfs would need the other level too, and then
 * no container could have an overlay on top of the mount.
 */
int passthrough_check(const struct options *options, struct err *err)
{
	struct statfs fs;

	if (!passthrough_is_wanted(options, err))
		return -EINVAL;
	if (!HAVE_FUSE_CUSTOM_IO)
		return err_set(err, -ENOSYS, "it needs a build with libfuse 3.14 or later");
	if (!is_privileged())
		return err_set(err, -EPERM, "it needs CAP_SYS_ADMIN, outside any user namespace");
	if (!statfs(options->disk.dir, &fs) && fs.f_type == OVERLAYFS_SUPER_MAGIC)
		return err_set(err, -ELOOP, "cache_dir is on overlayfs");
	return 0;
}

struct passthrough *passthrough_create(const struct options *options, struct cache *cache,
				       int device)
{
	struct passthrough *passthrough = calloc(1, sizeof(*passthrough));

	if (!passthrough)
		return NULL;
	passthrough->cache = cache;
	passthrough->device = device;
	if (passthrough_check(options, &passthrough->reason))
		passthrough->state = PASSTHROUGH_OFF;
	pthread_mutex_init(&passthrough->probe_lock.mutex, NULL);
	nosleep_mutex_init(&passthrough->lock.mutex);
	pthread_cond_init(&passthrough->decided, NULL);
	return passthrough;
}

bool passthrough_negotiate(struct passthrough *passthrough, unsigned minor)
{
	if (passthrough->state != PASSTHROUGH_OFF && minor < MINOR_WITH_PASSTHROUGH) {
		err_format(&passthrough->reason, "it needs Linux 6.9 or later");
		passthrough->state = PASSTHROUGH_OFF;
	}
	return passthrough->state != PASSTHROUGH_OFF;
}

/* Return: a backing id, which is positive, or a negative errno. */
static int register_file(const struct passthrough *passthrough, int fd)
{
	int id = ioctl(passthrough->device, BACKING_OPEN_IOCTL, &(struct backing_map){ .fd = fd });

	return id > 0 ? id : err_negative(-errno);
}

static void unregister_file(const struct passthrough *passthrough, uint32_t id)
{
	ioctl(passthrough->device, BACKING_CLOSE_IOCTL, &id);
}

/* The kernel opens the backing file with the program's flags, so O_DIRECT has to work on it. */
static int probe(struct passthrough *passthrough, struct err *err)
{
	struct cache_status status;
	int fd, id;

	cache_status(passthrough->cache, &status);
	if (!status.disk.direct)
		return err_set(err, -EINVAL, "the filesystem of cache_dir lacks O_DIRECT");
	fd = cache_open_sample_file(passthrough->cache);
	if (fd < 0)
		return err_set(err, fd, "cannot open a file in cache_dir: %s", strerror(-fd));
	id = register_file(passthrough, fd);
	close(fd);
	if (id < 0)
		return err_set(err, id, "the kernel refuses a file in cache_dir: %s",
			       strerror(-id));
	unregister_file(passthrough, id);
	return cache_enable_backing_files(passthrough->cache, err);
}

static bool is_enabled(struct passthrough *passthrough)
{
	if (passthrough->state == PASSTHROUGH_UNTESTED) {
		LOCK_GUARD(&passthrough->probe_lock);

		if (passthrough->state == PASSTHROUGH_UNTESTED)
			passthrough->state = probe(passthrough, &passthrough->reason)
						     ? PASSTHROUGH_OFF
						     : PASSTHROUGH_ON;
	}
	return passthrough->state == PASSTHROUGH_ON;
}

/* Count one more open. Return: NULL if out of memory. Unless *@first is set, it is decided. */
static struct open_inode *enter(struct passthrough *passthrough, struct inode *inode, bool *first)
{
	LOCK_GUARD(&passthrough->lock);
	struct open_inode *entry;

	HASH_FIND_PTR(passthrough->inodes, &inode, entry);
	*first = !entry;
	if (entry) {
		entry->opens++;
		while (!entry->decided)
			pthread_cond_wait(&passthrough->decided, &passthrough->lock.mutex);
		return entry;
	}
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct open_inode){ .inode = inode, .opens = 1 };
	HASH_ADD_PTR(passthrough->inodes, inode, entry);
	if (HASH_ADDED(entry->hh))
		return entry;
	free(entry);
	return NULL;
}

static void attach_backing(struct passthrough *passthrough, struct open_inode *entry,
			   struct file_handle *handle)
{
	struct backing_file *backing;
	int id;

	if (file_open_backing(handle, &backing))
		return;
	id = register_file(passthrough, backing_file_fd(backing));
	if (id < 0) {
		log_debug("the kernel refuses a backing file: %s", strerror(-id));
		backing_file_close(backing);
		return;
	}
	entry->backing = backing;
	entry->backing_id = id;
}

static void announce_decision(struct passthrough *passthrough, struct open_inode *entry)
{
	LOCK_GUARD(&passthrough->lock);

	entry->decided = true;
	pthread_cond_broadcast(&passthrough->decided);
}

/*
 * Reads with O_DIRECT always come to us. We accept any alignment and a local disk does not, so a
 * program could otherwise work until its file is cached, and then get EINVAL.
 */
int passthrough_open(struct passthrough *passthrough, struct inode *inode, struct ns_file *open,
		     int flags)
{
	struct open_inode *entry;
	bool first;

	if (!is_enabled(passthrough))
		return 0;
	entry = enter(passthrough, inode, &first);
	if (!entry)
		return -ENOMEM;
	if (first) {
		if (!(flags & O_DIRECT))
			attach_backing(passthrough, entry, open->handle);
		announce_decision(passthrough, entry);
	} else if (entry->backing && backing_file_has_changed(entry->backing)) {
		passthrough_release(passthrough, inode, open);
		return -ESTALE;
	}
	open->passthrough = entry->backing && !(flags & O_DIRECT);
	passthrough->opens += open->passthrough;
	return entry->backing_id;
}

/* Count one open less. Return: the entry, for the caller to free, if that was the last. */
static struct open_inode *leave(struct passthrough *passthrough, struct inode *inode)
{
	LOCK_GUARD(&passthrough->lock);
	struct open_inode *entry;

	HASH_FIND_PTR(passthrough->inodes, &inode, entry);
	if (!entry || --entry->opens)
		return NULL;
	HASH_DEL(passthrough->inodes, entry);
	return entry;
}

static void free_entry(struct passthrough *passthrough, struct open_inode *entry)
{
	if (entry->backing) {
		backing_file_close(entry->backing);
		unregister_file(passthrough, entry->backing_id);
	}
	free(entry);
}

void passthrough_release(struct passthrough *passthrough, struct inode *inode, struct ns_file *open)
{
	struct open_inode *entry = is_enabled(passthrough) ? leave(passthrough, inode) : NULL;

	if (!entry)
		return;
	if (!entry->backing)
		file_prepare_backing(open->handle);
	free_entry(passthrough, entry);
}

/* The kernel may unmount without releasing its files. */
void passthrough_destroy(struct passthrough *passthrough)
{
	struct open_inode *entry, *next;

	ASSUME_LOCKED(&passthrough->lock);
	entry = passthrough->inodes;
	HASH_CLEAR(hh, passthrough->inodes);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free_entry(passthrough, entry);
	}
	pthread_cond_destroy(&passthrough->decided);
	pthread_mutex_destroy(&passthrough->lock.mutex);
	pthread_mutex_destroy(&passthrough->probe_lock.mutex);
	free(passthrough);
}

void passthrough_status(struct passthrough *passthrough, struct passthrough_status *out)
{
	*out = (struct passthrough_status){ .enabled = is_enabled(passthrough),
					    .opens = passthrough->opens };
	if (!out->enabled)
		out->reason = passthrough->reason;
}
