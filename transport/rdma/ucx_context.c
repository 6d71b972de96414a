#include "transport/ucx_context.h"

#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * UCX asks for mode 0660 and has no setting for it, so this takes the place of the C library's
 * function. Changing the mode afterwards would be too late, as whoever has attached a segment keeps
 * it. It would also miss the workers' receive queues, through which UCX accepts remote writes.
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
	/* Not from the heap, whose addresses a fence could not keep, nor POSIX shared memory. */
	if (status == UCS_OK)
		status = ucp_config_modify(config, "ALLOC_PRIO", "md:sysv,mmap");
	/* Or UCX aborts if a dead peer's port is called while it is making a worker there. */
	if (status == UCS_OK)
		status = ucp_config_modify(config, "ADAPTIVE_PROGRESS", "n");
	if (status == UCS_OK)
		status = ucp_init(params, config, out);
	ucp_config_release(config);
	return status;
}
