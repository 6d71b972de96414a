/* options.h: what the command line and the environment ask of a mount. */
#pragma once

#include <sys/types.h>

#include "ns.h"
#include "transport/s3.h"

#define CACHE_SIZE_MIN (16 * MIB)
#define CACHE_SIZE_MAX (512 * TIB)

struct options {
	const char *source, *mountpoint;
	bool foreground, debug;

	struct s3_config s3;
	bool rdma_off;
	const struct fabric_ops *fabric; /* NULL for rdma=auto */
	struct fabric_settings rdma;
	bool checksum_given;

	uint64_t mem, part_size;
	struct disk_config disk; /* its directory is as it was typed */
	int64_t ttl;
	struct ns_owner owner;
	bool attrs, read_only, allow_other;

	struct fields strings; /* owns those above that are not from @argv or the environment */
};

/* Parse the arguments after the program's name. Call options_free() whatever the result. */
int options_parse(int argc, char *const *argv, struct options *out, struct err *err);

/* The same without a mount point, and leaving options_check_credentials() to the caller. */
int options_parse_for_doctor(int argc, char *const *argv, struct options *out, struct err *err);
int options_check_credentials(const struct options *options, struct err *err);

void options_free(struct options *options);
