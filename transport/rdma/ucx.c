#include "ucx.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "base/thread.h"
#include "common.h"
#include "transport/ucx_context.h"
#include "transport/ucx_identity.h"
#include "watcher.h"

enum {
	SCRATCH_RANGES = 64
};

LOCK_CLASS(ucx_lock);
LOCK_CLASS(ucx_address_lock);

struct ucx {
	struct fabric fabric;
	struct fabric_watcher watcher;
	/*
	 * True if the server reaches our blocks through shared memory, so that their pages can be
	 * faulted in on demand. Registering a block with a NIC would fault in all of its pages at
	 * once.
	 */
	bool by_shared_memory;
	bool segment_tokens; /* the server can attach a program's segment itself */

	/*
	 * The lock guards the fields down to @scratch_count, and is held for every call into UCX.
	 */
	struct ucx_lock lock;
	ucp_context_h context GUARDED_BY(ucx_lock);
	ucp_worker_h worker GUARDED_BY(ucx_lock);
	struct ucx_identity identity GUARDED_BY(ucx_lock);
	/*
	 * Set if ucx_free_block() could not keep a freed block's addresses reserved. A late
	 * transfer could then corrupt memory, so this worker must be replaced and never run again.
	 */
	bool worker_unsafe GUARDED_BY(ucx_lock);
	uint64_t last_region GUARDED_BY(ucx_lock); /* the region id of the newest block */
	/*
	 * A ring of the latest scratch mappings, which ucx_free_block() puts over freed blocks to
	 * absorb late transfers. @scratch_count counts all that were ever made.
	 */
	struct iovec scratch[SCRATCH_RANGES] GUARDED_BY(ucx_lock);
	uint64_t scratch_count GUARDED_BY(ucx_lock);

	/*
	 * A copy of the worker's address. It has a lock of its own, under which no other is taken,
	 * because making a token must not wait for a call into UCX.
	 */
	struct ucx_address_lock address_lock;
	size_t address_len GUARDED_BY(ucx_address_lock);
	uint8_t address[UCX_WORKER_MAX] GUARDED_BY(ucx_address_lock);
};

struct ucx_block {
	struct fabric_block block;
	ucp_mem_h memory;
	uint64_t region;
	char *address; /* the block's address in UCX; @block.base may be a second mapping */
	void *rkey;
	size_t rkey_len;

	/* An imported block has a @segment and is unknown to UCX, or else has a @mirror. */
	struct segment_name segment; /* what its tokens name */
	struct huge_map mirror;	     /* a mapping at @address, which a late transfer may reach */
};

static int failed(struct err *err, const char *what, ucs_status_t status)
{
	return err_set(err, status == UCS_ERR_NO_MEMORY ? -ENOMEM : -ENODEV, "%s: %s", what,
		       ucs_status_string(status));
}

static int publish_address(struct ucx *ucx, const void *address, size_t len, struct err *err)
{
	LOCK_GUARD(&ucx->address_lock);

	if (len > UCX_WORKER_MAX)
		return err_set(err, -E2BIG, "too many devices for a token; set UCX_NET_DEVICES");
	memcpy(ucx->address, address, len);
	ucx->address_len = len;
	return 0;
}

static int create_worker(struct ucx *ucx, struct err *err) REQUIRES(ucx_lock)
{
	ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	ucs_status_t status = ucp_worker_create(ucx->context, &params, &ucx->worker);
	ucp_address_t *address;
	size_t len;
	int ret;

	if (status == UCS_OK)
		status = ucp_worker_get_efd(ucx->worker, &ucx->watcher.fds[0]);
	if (status == UCS_OK)
		status = ucp_worker_get_address(ucx->worker, &address, &len);
	if (status != UCS_OK)
		return failed(err, "cannot start a UCX worker", status);
	status = ucx_identity_serve(&ucx->identity, ucx->worker, address, len);
	ret = status == UCS_OK ? publish_address(ucx, address, len, err)
			       : failed(err, "cannot start a UCX worker", status);
	ucp_worker_release_address(ucx->worker, address);
	return ret;
}

static void destroy_worker(struct ucx *ucx) REQUIRES(ucx_lock)
{
	if (ucx->worker)
		ucp_worker_destroy(ucx->worker);
	ucx->worker = NULL;
	ucx->watcher.fds[0] = -1;
}

/* Replace the worker if it is marked unsafe. Return: whether there is a worker that may run. */
static bool ensure_worker_locked(struct ucx *ucx) REQUIRES(ucx_lock)
{
	struct err err;

	if (!ucx->worker_unsafe)
		return true;
	destroy_worker(ucx);
	ucx->worker_unsafe = create_worker(ucx, &err) != 0;
	if (ucx->worker_unsafe)
		destroy_worker(ucx);
	fabric_set_outage(&ucx->fabric, ucx->worker_unsafe ? "cannot start a new worker" : NULL);
	return !ucx->worker_unsafe;
}

/*
 * Return: 0 once the worker is idle and armed to signal its event descriptor; -EAGAIN if it has
 * more to do; or -ENODEV.
 */
static int progress_once(struct ucx *ucx)
{
	LOCK_GUARD(&ucx->lock);

	if (!ensure_worker_locked(ucx))
		return -ENODEV;
	if (ucp_worker_progress(ucx->worker) || ucp_worker_arm(ucx->worker) == UCS_ERR_BUSY)
		return -EAGAIN;
	return 0;
}

static bool serve_worker(struct fabric_watcher *watcher)
{
	int ret;

	do
		ret = progress_once(container_of(watcher, struct ucx, watcher));
	while (ret == -EAGAIN);
	return ret;
}

static int create_context(struct ucx *ucx, const struct ucx_transports *transports, struct err *err)
	REQUIRES(ucx_lock)
{
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
	};
	ucs_status_t status = ucx_context_create(&params, transports, &ucx->context);

	return status == UCS_OK ? 0 : failed(err, "cannot start UCX", status);
}

static void release(struct ucx *ucx)
{
	ASSUME_LOCKED(&ucx->lock); /* no other thread is left */
	destroy_worker(ucx);
	if (ucx->context)
		ucp_cleanup(ucx->context);
	pthread_mutex_destroy(&ucx->address_lock.mutex);
	pthread_mutex_destroy(&ucx->lock.mutex);
	free(ucx);
}

static int ucx_open(const struct fabric_config *config, struct fabric **out, struct err *err)
{
	const struct ucx_transports *transports = &config->settings->ucx_transports;
	bool named = *transports->names;
	bool same_host = net_addr_is_loopback(&config->peer) ||
			 net_addr_same_ip(&config->peer, &config->local);
	struct ucx *ucx;
	int ret;

	if (!named && !same_host)
		return err_set(err, -ENODEV,
			       "the store is on another host, and without ucx_transports= there is "
			       "only shared memory");
	ucx = calloc(1, sizeof(*ucx));
	if (!ucx)
		return err_nomem(err);
	ucx->fabric.ops = &ucx_fabric_ops;
	ucx->by_shared_memory = !named || (same_host && !fabric_host_has_rdma());
	ucx->segment_tokens = same_host && ucx_transports_have_sysv(transports);
	ucx->fabric.pins = !ucx->segment_tokens;
	ucx->watcher = (struct fabric_watcher){ .fds = { -1, -1 }, .serve = serve_worker };
	pthread_mutex_init(&ucx->lock.mutex, NULL);
	nosleep_mutex_init(&ucx->address_lock.mutex);
	ASSUME_LOCKED(&ucx->lock); /* no other thread has started yet */
	ret = create_context(ucx, transports, err);
	if (!ret)
		ret = create_worker(ucx, err);
	if (!ret)
		ret = fabric_watcher_start(&ucx->watcher, "ucx-progress", err);
	if (ret) {
		release(ucx);
		return ret;
	}
	*out = &ucx->fabric;
	return 0;
}

static void ucx_close(struct fabric *fabric)
{
	struct ucx *ucx = container_of(fabric, struct ucx, fabric);

	fabric_watcher_stop(&ucx->watcher);
	release(ucx);
}

static void free_block_locked(struct ucx *ucx, struct ucx_block *block) REQUIRES(ucx_lock)
{
	huge_map_free(&block->block.shared);
	if (block->rkey)
		ucp_rkey_buffer_release(block->rkey);
	if (block->memory)
		ucp_mem_unmap(ucx->context, block->memory);
	huge_map_free(&block->mirror);
	free(block);
}

/* On failure, the caller frees the block. */
static int register_locked(struct ucx *ucx, struct ucx_block *block,
			   const ucp_mem_map_params_t *params, struct err *err) REQUIRES(ucx_lock)
{
	ucp_mem_attr_t attr = { .field_mask = UCP_MEM_ATTR_FIELD_ADDRESS };
	ucs_status_t status = ucp_mem_map(ucx->context, params, &block->memory);

	if (status == UCS_OK)
		status = ucp_mem_query(block->memory, &attr);
	if (status == UCS_OK)
		status = ucp_rkey_pack(ucx->context, block->memory, &block->rkey, &block->rkey_len);
	if (status == UCS_OK && block->rkey_len > UCX_RKEY_MAX)
		status = UCS_ERR_EXCEEDS_LIMIT;
	if (status != UCS_OK)
		return fabric_explain_lock_limit(err,
						 failed(err, "cannot get memory from UCX", status));
	block->region = ++ucx->last_region;
	block->address = attr.address;
	return 0;
}

static int ucx_alloc_block(struct fabric *fabric, size_t len, struct fabric_block **out,
			   struct err *err)
{
	struct ucx *ucx = container_of(fabric, struct ucx, fabric);
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		/* ucx_free_block() needs a spare page after the block. */
		.length = align_up(len, getpagesize()) + getpagesize(),
		.flags = UCP_MEM_MAP_ALLOCATE,
	};
	struct ucx_block *block = calloc(1, sizeof(*block));
	LOCK_GUARD(&ucx->lock);
	int ret;

	if (!block)
		return err_nomem(err);
	ret = register_locked(ucx, block, &params, err);
	if (ret) {
		free_block_locked(ucx, block);
		return ret;
	}
	block->block =
		(struct fabric_block){ .fabric = fabric, .base = block->address, .len = len };
	if (ucx->by_shared_memory && !huge_map_mirror(block->address, len, &block->block.shared))
		block->block.base = block->block.shared.base;
	*out = &block->block;
	return 0;
}

static bool map_scratch(void *start, size_t len, int how)
{
	return mmap(start, len, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | how, -1, 0) == start;
}

/*
 * Remember a new scratch mapping, and free the pages that late transfers have written to the
 * earlier ones.
 */
static void add_scratch_range_locked(struct ucx *ucx, void *start, size_t len) REQUIRES(ucx_lock)
{
	for (size_t i = 0; i < MIN(ucx->scratch_count, SCRATCH_RANGES); i++)
		madvise(ucx->scratch[i].iov_base, ucx->scratch[i].iov_len, MADV_DONTNEED);
	ucx->scratch[ucx->scratch_count++ % SCRATCH_RANGES] = (struct iovec){ start, len };
}

/*
 * Free a block so that a late transfer to it can do no harm.
 *
 * A NIC refuses the old remote key. A peer on this host writes to its own mapping of pages that we
 * no longer use. But where UCX emulates RDMA, as over TCP, our own worker writes to whatever
 * address it is sent, without any check. So the block's addresses must never be reused: we map
 * scratch memory over them permanently, before the worker runs again.
 *
 * If the block is a shared memory segment, the scratch mapping replaces it atomically. Only the
 * spare page at its end is left, so that UCX still has something to detach. Any other block is
 * unmapped by UCX first. If another thread maps something into that gap before we can, a late
 * transfer could overwrite that memory, so the worker has to be replaced.
 */
static void ucx_free_block(struct fabric_block *base)
{
	struct ucx *ucx = container_of(base->fabric, struct ucx, fabric);
	struct ucx_block *block = container_of(base, struct ucx_block, block);
	size_t page = getpagesize();
	char *start = block->address - (uintptr_t)block->address % page;
	size_t len = align_up(block->address + base->len - start, page);
	/*
	 * Test for shared memory with MADV_REMOVE, which fails on any other kind. It discards data,
	 * so use the spare page.
	 */
	bool shared = madvise(start + len, page, MADV_REMOVE) == 0;
	LOCK_GUARD(&ucx->lock);
	bool covered = shared && map_scratch(start, len, MAP_FIXED);

	free_block_locked(ucx, block);
	/* Cover the spare page too, so that the kernel can merge adjacent scratch mappings. */
	map_scratch(start + len, page, MAP_FIXED_NOREPLACE);
	if (covered || map_scratch(start, len, MAP_FIXED_NOREPLACE)) {
		add_scratch_range_locked(ucx, start, len);
		return;
	}
	ucx->worker_unsafe = true;
	if (ucx->worker)
		ucp_worker_signal(ucx->worker);
}

static int register_mirror_locked(struct ucx *ucx, struct ucx_block *block, struct err *err)
	REQUIRES(ucx_lock)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.length = block->block.len,
	};

	if (huge_map_mirror(block->block.base, block->block.len, &block->mirror))
		return err_nomem(err);
	params.address = block->mirror.base;
	return register_locked(ucx, block, &params, err);
}

static int ucx_import_block(struct fabric *fabric, const struct huge_map *memory,
			    const struct segment_name *name, struct fabric_block **out,
			    struct err *err)
{
	struct ucx *ucx = container_of(fabric, struct ucx, fabric);
	struct ucx_block *block;
	LOCK_GUARD(&ucx->lock);
	int ret = 0;

	if (ucx->segment_tokens && !name)
		return err_set(err, -EXDEV, "the program is in another IPC namespace");
	block = calloc(1, sizeof(*block));
	if (!block)
		return err_nomem(err);
	block->block = (struct fabric_block){ .fabric = fabric,
					      .base = memory->base,
					      .len = memory->len,
					      .program_controls_access = ucx->segment_tokens };
	if (ucx->segment_tokens)
		block->segment = *name;
	else
		ret = register_mirror_locked(ucx, block, err);
	if (ret)
		free_block_locked(ucx, block);
	else
		*out = &block->block;
	return ret;
}

/*
 * If a transfer may still arrive, the addresses that UCX knows must never be reused, as in
 * ucx_free_block(). Should scratch memory be refused, the program's old pages stay there instead.
 */
static void ucx_release_block(struct fabric_block *base, bool exposed)
{
	struct ucx *ucx = container_of(base->fabric, struct ucx, fabric);
	struct ucx_block *block = container_of(base, struct ucx_block, block);
	LOCK_GUARD(&ucx->lock);

	if (exposed && block->mirror.base) {
		if (map_scratch(block->mirror.base, block->mirror.len, MAP_FIXED))
			add_scratch_range_locked(ucx, block->mirror.base, block->mirror.len);
		block->mirror.base = NULL;
	}
	free_block_locked(ucx, block);
}

static int make_worker_token(const struct ucx_block *block, const struct fabric_window *window,
			     struct strbuf *out)
{
	struct ucx *ucx = container_of(window->block->fabric, struct ucx, fabric);
	struct ucx_token token = {
		.region = block->region,
		.addr = (uintptr_t)block->address + ((char *)window->addr - block->block.base),
		.len = window->len,
		.rkey_len = block->rkey_len,
	};
	LOCK_GUARD(&ucx->address_lock);

	token.worker_len = ucx->address_len;
	memcpy(token.rkey, block->rkey, token.rkey_len);
	memcpy(token.worker, ucx->address, token.worker_len);
	ucx_token_format(out, &token);
	return strbuf_error(out);
}

static int ucx_make_token(const struct fabric_window *window, struct strbuf *out)
{
	const struct ucx_block *block = container_of(window->block, struct ucx_block, block);

	if (block->memory)
		return make_worker_token(block, window, out);
	segment_token_format(out, &(struct segment_token){ block->segment,
							   (char *)window->addr - block->block.base,
							   window->len });
	return strbuf_error(out);
}

static int ucx_reply(const struct fields *headers, struct token_reply *out)
{
	return fabric_read_reply(headers, UCX_REPLY_HEADER, out);
}

const struct fabric_ops ucx_fabric_ops = {
	.name = "ucx",
	.token_header = UCX_TOKEN_HEADER,
	.open = ucx_open,
	.close = ucx_close,
	.alloc_block = ucx_alloc_block,
	.free_block = ucx_free_block,
	.import_block = ucx_import_block,
	.release_block = ucx_release_block,
	.token = ucx_make_token,
	.reply = ucx_reply,
};
