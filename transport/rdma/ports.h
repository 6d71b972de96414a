/* ports.h: opening an RDMA device by name, and describing one of its ports. */
#pragma once

#include <infiniband/verbs.h>

#include "transport/ports.h"

int fabric_open_device(const char *name, struct ibv_context **out, struct err *err);

/* Describe port @number, and choose its best GID for @config. Return: 0 or a negative errno. */
int fabric_query_port(struct ibv_context *context, unsigned number,
		      const struct fabric_config *config, struct fabric_port *out);
