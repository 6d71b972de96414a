/* The table of fabrics, the one that has no tokens, and their common parts. */
#include "fabrics.h"

#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "config.h"
#include "transport/ports.h"

#define WATCHER_RETRY_MS 1000

#if !HAVE_DC || !HAVE_RC || !HAVE_UCX
static int open_missing(const struct fabric_config *config, struct fabric **out, struct err *err)
{
	return err_set(err, -ENODEV, "this build leaves it out");
}
#endif
#if !HAVE_DC && !HAVE_RC
int fabric_list_ports(const struct fabric_config *config, struct fabric_port **out, size_t *count,
		      struct err *err)
{
	return err_set(err, -ENODEV, "this build leaves out libibverbs");
}
#endif
#if !HAVE_DC
const struct fabric_ops dc_fabric_ops = { .name = "dc", .open = open_missing };
#endif
#if !HAVE_RC
const struct fabric_ops rc_fabric_ops = { .name = "rc", .open = open_missing };
#endif
#if !HAVE_UCX
const struct fabric_ops ucx_fabric_ops = { .name = "ucx", .open = open_missing };
#endif

const struct fabric_ops *const fabric_table[] = { &dc_fabric_ops, &rc_fabric_ops, &ucx_fabric_ops,
						  NULL };

const struct fabric_ops *fabric_by_name(const char *name)
{
	const struct fabric_ops *const *ops = fabric_table;

	while (*ops && strcmp((*ops)->name, name) != 0)
		ops++;
	return *ops;
}

int fabric_block_map(struct fabric *fabric, size_t len, struct fabric_block *block, struct err *err)
{
	void *base = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return err_sys(err, "cannot map %zu bytes", len);
	numa_place_memory(&fabric->home, base, len);
	madvise(base, len, MADV_HUGEPAGE);
	madvise(base, len, MADV_DONTFORK); /* copy-on-write would part us from the NIC's pages */
	*block = (struct fabric_block){ .fabric = fabric, .base = base, .len = len };
	return 0;
}

uint64_t fabric_raise_lock_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) == 0)
		limit.rlim_cur = limit.rlim_max;
	return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

int fabric_blame_lock_limit(struct err *err, int error)
{
	uint64_t limit = fabric_raise_lock_limit();
	struct err cause = *err;

	if (limit != UINT64_MAX)
		err_format(err,
			   "%s (RLIMIT_MEMLOCK is %" PRIu64
			   " KiB: raise \"ulimit -l\", or lower mem=)",
			   cause.msg, limit / KIB);
	return error;
}

void fabric_set_outage(struct fabric *fabric, const char *why)
{
	if (atomic_exchange(&fabric->outage, why) == why)
		return;
	if (why)
		log_warn("%s: using HTTP: %s", fabric->ops->name, why);
	else
		log_info("%s: the fabric is back", fabric->ops->name);
}

int fabric_read_reply(const struct fields *headers, const char *name, struct token_reply *out)
{
	const char *text = fields_get(headers, name);

	return text ? token_reply_parse(text, out) : -ENOENT;
}

bool fabric_host_has_rdma(void)
{
	glob_t devices;
	bool found = glob("/dev/infiniband/uverbs*", GLOB_NOSORT, NULL, &devices) == 0;

	globfree(&devices);
	return found;
}

static void *watch(void *arg)
{
	struct fabric_watcher *watcher = arg;
	struct pollfd fds[] = { { .fd = watcher->stop_fd, .events = POLLIN },
				{ .events = POLLIN },
				{ .events = POLLIN } };

	while (!fds[0].revents) {
		bool again = watcher->serve(watcher);

		fds[1].fd = watcher->fds[0];
		fds[2].fd = watcher->fds[1];
		poll(fds, ARRAY_SIZE(fds), again ? WATCHER_RETRY_MS : -1);
	}
	return NULL;
}

int fabric_watcher_start(struct fabric_watcher *watcher, const char *name, struct err *err)
{
	int ret;

	watcher->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (watcher->stop_fd < 0)
		return err_sys(err, "eventfd");
	ret = thread_start(&watcher->thread, name, watch, watcher);
	if (ret) {
		close(watcher->stop_fd);
		return err_set(err, ret, "cannot start a thread: %s", strerror(-ret));
	}
	return 0;
}

void fabric_watcher_stop(struct fabric_watcher *watcher)
{
	eventfd_write(watcher->stop_fd, 1);
	pthread_join(watcher->thread, NULL);
	close(watcher->stop_fd);
}

static void http_close(struct fabric *fabric)
{
}

static int http_provide(struct fabric *fabric, size_t len, struct fabric_block **out,
			struct err *err)
{
	struct fabric_block *block = malloc(sizeof(*block));
	int ret = block ? fabric_block_map(fabric, len, block, err) : err_nomem(err);

	if (ret) {
		free(block);
		return ret;
	}
	*out = block;
	return 0;
}

static void http_withdraw(struct fabric_block *block)
{
	munmap(block->base, block->len);
	free(block);
}

struct fabric *fabric_http(void)
{
	static const struct fabric_ops ops = {
		.name = "http",
		.close = http_close,
		.provide = http_provide,
		.withdraw = http_withdraw,
	};
	static struct fabric fabric = { .ops = &ops };

	return &fabric;
}
