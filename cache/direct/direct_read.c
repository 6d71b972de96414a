#include "cache/direct_read.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "direct_plan.h"
#include "disk/block_cache.h"
#include "file/state.h"
#include "read/fetch.h"

struct direct_get {
	struct direct_read *read;
	struct store_req req;
};

struct direct_copy {
	struct direct_read *read;
	struct version_read from;
	struct work work;
};

/* Take a reference to the version that @handle may read directly. */
static int get_version(struct file_handle *handle, struct version **out)
{
	struct file *file = handle->file;
	const struct file_content *content = &file->content;
	LOCK_GUARD(&file->state_lock);

	if (!(handle->access & FILE_READ))
		return -EBADF;
	if (file->writers || content->dirty || content->deferred || content->copying ||
	    file->failure.error || content->unreadable || !content->base ||
	    version_is_lost(content->base))
		return -EBUSY;
	*out = version_get(content->base);
	return 0;
}

int direct_source_of(struct file_handle *handle, struct direct_source *out)
{
	struct version *version;
	int ret = get_version(handle, &version);

	if (ret)
		return ret;
	*out = (struct direct_source){ version->stamp, version->object.size };
	version_put(version);
	return 0;
}

static int plan(struct file_handle *handle, struct direct_read *read)
{
	struct version *version = read->version;
	struct cache *cache = version->cache;
	struct range range = range_within(read->offset, read->to.len, version->object.size);
	struct direct_facts facts = { .offset = range.start,
				      .len = range_len(range),
				      .size = version->object.size,
				      .address = (uintptr_t)read->to.addr,
				      .page_size = getpagesize(),
				      .has_disk_cache = block_cache_enabled(cache->disk) };
	struct direct_plan chosen;
	uint64_t cached_end;

	if (!facts.len)
		return -EINVAL;
	if (version_cached_run(version, range, &cached_end))
		facts.cached = cached_end - range.start;
	if (read->to.block) {
		facts.token_limit = cache->store->token_limit(cache->store, STORE_GET);
		facts.by_shared_memory = read->to.block->program_controls_access;
	}
	chosen = direct_plan(&facts);
	read->to.len = chosen.len;
	read->copies = chosen.route == DIRECT_BY_COPY;
	if (chosen.route != DIRECT_BY_TOKEN)
		read->to.block = NULL;
	if (atomic_exchange(&version->unread, false) || !facts.cached)
		handle->cold = true;
	return 0;
}

int direct_read_prepare(struct file_handle *handle, uint64_t stamp, struct direct_read *read)
{
	int ret = get_version(handle, &read->version);

	if (ret)
		return ret;
	read->call_start = clock_now();
	if (read->version->stamp != stamp || fetch_disk_is_behind(read->version->cache))
		ret = -EBUSY;
	else
		ret = read->offset < read->version->object.size ? plan(handle, read) : -EINVAL;
	if (ret)
		direct_read_discard(read);
	return ret;
}

void direct_read_discard(struct direct_read *read)
{
	version_put(read->version);
	read->version = NULL;
}

static void finish(struct direct_read *read, int result)
{
	direct_read_discard(read);
	read->done(read, result);
}

static void start_get(struct direct_read *read);

static void get_done(struct store_req *req)
{
	struct direct_get *get = container_of(req, struct direct_get, req);
	struct direct_read *read = get->read;
	bool exposed = req->reply.exposed || req->reply.result == -EAGAIN;
	int ret = fetch_result(read->version, req);

	if (!exposed && ret != -EAGAIN && ret != -ESTALE)
		store_report(req);
	store_req_fini(req);
	free(get);
	if (!exposed && ret == -EAGAIN)
		start_get(read);
	else
		finish(read, exposed ? -EAGAIN : ret);
}

static void start_get(struct direct_read *read)
{
	struct version *version = read->version;
	struct direct_get *get = malloc(sizeof(*get));

	if (!get) {
		finish(read, -ENOMEM);
		return;
	}
	get->read = read;
	get->req = fetch_request(version, read->offset,
				 read->to.block ? STORE_ROUTE_BEST : STORE_ROUTE_HTTP);
	get->req.data = read->to;
	get->req.done = get_done;
	version->cache->store->submit(version->cache->store, &get->req);
}

static void end_copy(struct direct_copy *copy, int result)
{
	struct direct_read *read = copy->read;

	free(copy);
	finish(read, result);
}

static void copy_out(struct work *work)
{
	struct direct_copy *copy = container_of(work, struct direct_copy, work);
	struct file_view *view = &copy->from.view;
	char *to = copy->read->to.addr;

	for (unsigned i = 0; i < view->count; i++)
		to = mempcpy(to, view->pieces[i].iov_base, view->pieces[i].iov_len);
	file_view_release(view);
	end_copy(copy, 0);
}

static void arrived_in_pool(struct version_read *from, int result)
{
	struct direct_copy *copy = container_of(from, struct direct_copy, from);

	if (result)
		end_copy(copy, result);
	else
		workq_add(copy->read->copiers, &copy->work);
}

static void start_copy(struct direct_read *read)
{
	struct direct_copy *copy = malloc(sizeof(*copy));
	int ret;

	if (!copy) {
		finish(read, -ENOMEM);
		return;
	}
	copy->read = read;
	copy->work.run = copy_out;
	copy->from.range = (struct range){ read->offset, read->offset + read->to.len };
	copy->from.done = arrived_in_pool;
	ret = version_read_start(read->version, NULL, &copy->from);
	if (!ret)
		copy_out(&copy->work);
	else if (ret != -EINPROGRESS)
		end_copy(copy, ret);
}

void direct_read_start(struct direct_read *read)
{
	size_t at = (char *)read->to.addr - read->memory->base;

	/* With a token, this process never touches the pages, and so need not map them. */
	if (!read->to.block)
		huge_map_fault_in(read->memory, at, read->to.len);
	/* While the store is down, time spent waiting to start counts against the time-out. */
	store_set_call_start(read->call_start);
	if (read->copies)
		start_copy(read);
	else
		start_get(read);
	store_set_call_start(0);
}
