/* store.h: the options that say where the S3 store is, and how to talk to it. */
#pragma once

#include "spec.h"

extern const struct option_spec store_option_specs[];

/* Call before the command line is parsed. */
void store_options_default(struct options *options);

/*
 * Call after the command line is parsed. Settings that it did not give are taken from the
 * environment and the AWS profile.
 */
int store_options_finish(struct options *options, struct err *err);

void store_options_free(struct options *options);
