#include "common.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/log.h"

int fabric_block_map(struct fabric *fabric, size_t len, struct fabric_block *block, struct err *err)
{
	void *base = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return err_sys(err, "cannot map %zu bytes", len);
	numa_place_memory(&fabric->home, base, len);
	madvise(base, len, MADV_HUGEPAGE);
	/* After a fork, copy-on-write could give us new pages while the NIC still uses the old. */
	madvise(base, len, MADV_DONTFORK);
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

int fabric_explain_lock_limit(struct err *err, int error)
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
