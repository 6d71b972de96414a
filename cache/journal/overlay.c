#include "overlay.h"

#include <stdlib.h>
#include <string.h>

enum {
	OVERLAY_MAX = 1000
};

/* Return: the index of the first key after all those that start with the first @len of @key. */
static size_t seek_past(const struct change_queue *queue, const char *key, size_t len)
{
	char past[STORE_KEY_MAX + 1];

	*(char *)mempcpy(past, key, len) = '\0';
	past[len - 1]++; /* it is a slash */
	return queue_seek(queue, past);
}

/*
 * Sum up the keys from @at to @end, which are all below one common prefix of @len bytes. A marker
 * is deleted only when its directory is empty. Return: false if the keys make no difference.
 */
static bool effect_on_prefix(const struct change_queue *queue, size_t at, size_t end, size_t len,
			     enum overlay_effect *out)
{
	bool marker_deleted = false, any_deleted = false;

	for (; at < end; at++) {
		const struct change *last = queue_last_write(queue->keys[at]);

		if (last && last->kind != CHANGE_DELETE) {
			*out = OVERLAY_SHOWS;
			return true;
		}
		marker_deleted |= last && !last->key[len];
		any_deleted |= last && (*last->replaces || last->write.line->uses != &last->write);
	}
	*out = marker_deleted ? OVERLAY_HIDES : OVERLAY_MAY_HIDE;
	return marker_deleted || any_deleted;
}

static int add_entry(struct overlay *overlay, const char *name, size_t len,
		     enum overlay_effect effect, const struct change *change, bool with_meta)
{
	struct overlay_entry *added = &overlay->entries[overlay->count++];

	*added = (struct overlay_entry){ .entry.name = strndup(name, len), .effect = effect };
	overlay->hidden += effect != OVERLAY_SHOWS;
	if (!added->entry.name)
		return -ENOMEM;
	if (!change || effect != OVERLAY_SHOWS)
		return 0;
	added->entry.object = change->object;
	added->entry.has_meta = with_meta;
	return with_meta ? fields_copy(&added->entry.meta, &change->meta) : 0;
}

static size_t first_key_after(const struct change_queue *queue, const struct store_req *req,
			      const char *after)
{
	const char *slash = after && !req->recursive ? strchr(after, '/') : NULL;
	char key[STORE_KEY_MAX + 1];
	size_t at;

	if (strlen(req->key) + strlen(after ?: "") > STORE_KEY_MAX)
		return queue->key_count;
	stpcpy(stpcpy(key, req->key), after ?: "");
	if (slash)
		return seek_past(queue, key, strlen(req->key) + (slash - after) + 1);
	at = queue_seek(queue, key);
	return at + (after && at < queue->key_count && strcmp(queue->keys[at]->key, key) == 0);
}

int overlay_take(const struct change_queue *queue, const struct store_req *req, const char *after,
		 struct overlay *out)
{
	size_t at = first_key_after(queue, req, after), prefix_len = strlen(req->key);
	size_t shown_max = req->max_keys ?: OVERLAY_MAX;
	int ret = 0;

	*out = (struct overlay){ 0 };
	while (!ret && at < queue->key_count && skip_prefix(queue->keys[at]->key, req->key)) {
		const char *key = queue->keys[at]->key, *name = key + prefix_len;
		const char *slash = req->recursive ? NULL : strchr(name, '/');
		const struct change *last = queue_last_write(queue->keys[at]);
		size_t next = slash ? seek_past(queue, key, slash + 1 - key) : at + 1;
		enum overlay_effect effect;

		out->more = out->count == OVERLAY_MAX || out->count - out->hidden == shown_max;
		if (out->more)
			break;
		if (!out->entries)
			out->entries = reallocarray(NULL, MIN(queue->key_count - at, OVERLAY_MAX),
						    sizeof(*out->entries));
		if (!out->entries)
			return -ENOMEM;
		if (slash && effect_on_prefix(queue, at, next, slash + 1 - key, &effect))
			ret = add_entry(out, name, slash + 1 - name, effect, NULL, false);
		else if (!slash && last)
			ret = add_entry(out, name, strlen(name),
					last->kind == CHANGE_DELETE ? OVERLAY_HIDES : OVERLAY_SHOWS,
					last, req->with_meta);
		at = next;
	}
	return ret;
}

void overlay_free(struct overlay *overlay)
{
	for (size_t i = 0; i < overlay->count; i++)
		store_entry_fini(&overlay->entries[i].entry);
	free(overlay->entries);
	*overlay = (struct overlay){ 0 };
}

static void move_if_within(struct store_entry *entry, const char *after, const char *end,
			   struct store_page *to)
{
	if ((after && strcmp(entry->name, after) <= 0) || (end && strcmp(entry->name, end) > 0))
		return;
	to->entries[to->count++] = *entry;
	*entry = (struct store_entry){ 0 };
}

int overlay_apply(struct overlay *overlay, const char *after, const char *end,
		  struct store_page *page)
{
	struct store_page merged = {
		calloc(page->count + overlay->count + 1, sizeof(*page->entries)), 0, page->next
	};
	size_t ours = 0, theirs = 0;

	if (!merged.entries)
		return -ENOMEM;
	while (ours < overlay->count || theirs < page->count) {
		struct overlay_entry *each = ours < overlay->count ? &overlay->entries[ours] : NULL;
		int order = !each ? 1
			    : theirs == page->count
				    ? -1
				    : strcmp(each->entry.name, page->entries[theirs].name);

		if (order > 0 || (!order && each->effect == OVERLAY_MAY_HIDE))
			move_if_within(&page->entries[theirs], after, end, &merged);
		else if (each->effect == OVERLAY_SHOWS)
			move_if_within(&each->entry, after, end, &merged);
		ours += order <= 0;
		theirs += order >= 0;
	}
	for (size_t i = 0; i < page->count; i++)
		store_entry_fini(&page->entries[i]);
	free(page->entries);
	*page = merged;
	return 0;
}
