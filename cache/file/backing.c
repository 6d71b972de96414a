/* What a file asks of the disk cache directly: to be warmed, and its backing file. */
#include "base/clock.h"
#include "cache/backing_file.h"
#include "disk/backing_files.h"
#include "disk/block_cache.h"
#include "disk/whole_file.h"
#include "state.h"

#define DISK_WRITES_WAIT SEC

/* Return: a reference to the stored version, or NULL if there is none. */
static struct version *get_base(struct file *file)
{
	LOCK_GUARD(&file->state_lock);

	return file->content.base ? version_get(file->content.base) : NULL;
}

static struct block_cache_key key_of(const struct version *version)
{
	return (struct block_cache_key){ version->key, &version->object };
}

/* @version is NULL for a file that has never been stored. */
static int warm(struct cache *cache, struct version *version, uint64_t off,
		enum file_warm_mode mode)
{
	struct range range;

	if (!block_cache_enabled(cache->disk))
		return -EOPNOTSUPP;
	if (off % FILE_WARM_STEP)
		return -EINVAL;
	if (!version || off >= version->object.size)
		return 0;
	range = range_within(off, FILE_WARM_STEP, version->object.size);
	if (mode == FILE_WARM_CHECK)
		backing_file_prepare_share(cache->disk, key_of(version), range);
	return version_warm(version, range, mode);
}

int file_warm(struct file_handle *handle, uint64_t off, enum file_warm_mode mode)
{
	struct version *base = get_base(handle->file);
	int ret = warm(handle->file->cache, base, off, mode);

	version_put(base);
	return ret;
}

int object_warm(struct cache *cache, const char *key, const struct store_object *object,
		uint64_t off, enum file_warm_mode mode, struct fields *meta, bool *has_meta)
{
	struct version *version = version_create(cache, key);
	int ret;

	if (!version)
		return -ENOMEM;
	version->object = *object;
	ret = warm(cache, version, off, mode);
	*has_meta = version_take_meta(version, meta);
	version_put(version);
	return ret;
}

/* If the whole file has just been read, the last of it may still be on its way to the disk. */
static void await_disk_writes(struct version *version)
{
	struct event *changed = &version->cache->changed;
	int64_t deadline = clock_now() + DISK_WRITES_WAIT;

	if (version->object.size < WHOLE_FILE_MIN || version->fetched_to < version->object.size)
		return;
	for (uint64_t seen;
	     seen = event_count(changed), version->disk_writes && clock_now() < deadline;)
		event_wait(changed, seen, deadline);
}

/* Keep the file at its size from here on. Return: false if it has grown beyond @base already. */
static bool fix_size(struct file *file, const struct version *base)
{
	LOCK_GUARD(&file->state_lock);
	bool fits = file->content.size == base->object.size;

	file->has_had_backing |= fits;
	return fits;
}

int file_open_backing(struct file_handle *handle, struct backing_file **out)
{
	struct version *base = get_base(handle->file);
	int ret;

	if (!base)
		return -ENOENT;
	await_disk_writes(base);
	ret = backing_file_open(base->cache->disk, key_of(base), out);
	if (!ret && !fix_size(handle->file, base)) {
		backing_file_close(*out);
		ret = -ENOENT;
	}
	version_put(base);
	return ret;
}

void file_prepare_backing(struct file_handle *handle)
{
	struct version *base = get_base(handle->file);

	if (base)
		backing_file_prepare_later(base->cache->disk, key_of(base));
	version_put(base);
}
