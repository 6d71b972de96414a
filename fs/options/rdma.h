/* rdma.h: the options that choose and configure an RDMA fabric. */
#pragma once

#include "spec.h"

extern const struct option_spec rdma_option_specs[];

/* Call before the command line is parsed. Fails if a VGWRDMA_ variable has an invalid value. */
int rdma_options_default(struct options *options, struct err *err);
