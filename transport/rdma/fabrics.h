/* fabrics.h: what the fabrics share. */
#pragma once

#include <pthread.h>

#include "transport/fabric.h"

extern const struct fabric_ops rc_fabric_ops, ucx_fabric_ops;

/* Fill in @block with fresh anonymous memory, in huge pages where the kernel has them. */
int fabric_block_map(struct fabric *fabric, size_t len, struct fabric_block *block,
		     struct err *err);

/* Read the STATUS:BYTES reply in the header @name. */
int fabric_read_reply(const struct fields *headers, const char *name, struct token_reply *out);

bool fabric_host_has_rdma(void);

/* A thread that sleeps until a descriptor is readable. */
struct fabric_watcher {
	pthread_t thread;
	int fd, stop_fd;
	void (*serve)(struct fabric_watcher *watcher); /* also runs once at the start */
};

int fabric_watcher_start(struct fabric_watcher *watcher, const char *name, struct err *err);
void fabric_watcher_stop(struct fabric_watcher *watcher);
