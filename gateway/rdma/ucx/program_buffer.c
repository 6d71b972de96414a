#include "rdma/ucx/program_buffer.h"

static int attach_once(struct program_buffer *buffer, const struct segment_name *name)
{
	LOCK_GUARD(&buffer->entry.lock);

	if (buffer->segment.map.base)
		return 0;
	return segment_attach(name, SEGMENT_ANY_OWNER, &buffer->segment.map);
}

int program_buffer_get(struct conn_cache *cache, const struct segment_name *name,
		       struct program_buffer **out, struct err *err)
{
	struct conn_cache_entry *entry;
	int ret = conn_cache_get(cache, name, sizeof(*name), &entry);

	if (ret)
		return err_set(err, ret, "no room for another buffer");
	ret = attach_once(container_of(entry, struct program_buffer, entry), name);
	if (!ret) {
		*out = container_of(entry, struct program_buffer, entry);
		return 0;
	}
	conn_cache_evict(entry);
	conn_cache_put(entry);
	if (ret == -ENOMEM)
		return err_nomem(err);
	return err_set(err, -EKEYREJECTED, "the program's buffer is %s",
		       ret == -EACCES ? "another user's" : "gone");
}

void program_buffer_destroy(struct conn_cache_entry *entry)
{
	shm_segment_detach(&container_of(entry, struct program_buffer, entry)->segment);
}
