#include "transport/ucx_context.h"

#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * This replaces the C library's shmget(), to remove the permissions of group and others. UCX asks
 * for mode 0660, and has no setting to change that.
 *
 * Changing the mode afterwards would be too late, because a process that has attached a segment
 * keeps its access. It would also miss the segments of the workers' receive queues, through which
 * UCX accepts remote writes.
 */
__attribute__((visibility("default"))) int shmget(key_t key, size_t size, int shmflg)
{
	return syscall(SYS_shmget, (long)key, size, (long)(shmflg & ~(S_IRWXG | S_IRWXO)));
}

ucs_status_t ucx_context_create(const ucp_params_t *params, const struct ucx_transports *transports,
				ucp_context_h *out)
{
	const char *names = *transports->names ? transports->names : UCX_DEFAULT_TRANSPORTS;
	ucp_config_t *config;
	ucs_status_t status = ucp_config_read(NULL, NULL, &config);

	if (status != UCS_OK)
		return status;
	status = ucp_config_modify(config, "TLS", names);
	/*
	 * Allocate blocks from System V shared memory or by mmap(). The heap will not do, because
	 * ucx_free_block() must keep a freed block's addresses reserved. Nor will POSIX shared
	 * memory, because a stale remote key for it can open unrelated memory.
	 */
	if (status == UCS_OK)
		status = ucp_config_modify(config, "ALLOC_PRIO", "md:sysv,mmap");
	/*
	 * With adaptive progress, UCX aborts if somebody connects to a dead peer's TCP port just as
	 * a new worker is being created on that port.
	 */
	if (status == UCS_OK)
		status = ucp_config_modify(config, "ADAPTIVE_PROGRESS", "n");
	if (status == UCS_OK)
		status = ucp_init(params, config, out);
	ucp_config_release(config);
	return status;
}
