/* Making sure that a file's version can be read, whatever other clients do to its object. */
#include <string.h>

#include "base/thread.h"
#include "read/cached_read.h"
#include "read/fetch.h"
#include "state.h"

/* Return: a reference to the stored version, or NULL if the file has unsaved changes. */
static struct version *get_clean_base(struct file *file)
{
	LOCK_GUARD(&file->state_lock);
	const struct file_content *content = &file->content;

	return content->base && !content->dirty && !content->deferred ? version_get(content->base)
								      : NULL;
}

bool file_is_cached(struct file *file)
{
	struct version *base = get_clean_base(file);
	struct range rest;
	bool cached;

	if (!base)
		return true;
	rest = (struct range){ version_cached_prefix(base), base->object.size };
	cached = rest.start >= rest.end || fetch_is_on_disk(base, fetch_aligned_range(base, rest));
	version_put(base);
	return cached;
}

/* A version also goes when this mount commits, renames or deletes the file. */
static bool is_outdated(struct file *file)
{
	struct file_state state;

	file_state(file, &state);
	return state.broken;
}

int file_fetch_for_open(struct file *file)
{
	struct version *base = get_clean_base(file);
	uint64_t missing = base ? version_cached_prefix(base) : 0;
	char byte;
	int ret = 0;

	if (base && missing < base->object.size) {
		base->open_waited = true;
		ret = version_copy(base, NULL, (struct range){ missing, missing + 1 }, &byte);
	}
	version_put(base);
	/* Even if a versioned bucket has served the old version, a new open should not have it. */
	if (is_outdated(file))
		return -ESTALE;
	return ret == -ESTALE || ret == -EACCES ? 0 : ret;
}

void file_learn_version_id(struct file *file, const struct store_object *object, const char *id)
{
	LOCK_GUARD(&file->state_lock);

	if (file->content.base && strcmp(file->content.base->object.etag, object->etag) == 0)
		version_learn_id(file->content.base, id);
}
