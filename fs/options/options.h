/* options.h: what the command line and the environment ask of a mount. */
#pragma once

#include <sys/types.h>

#include "base/log.h"
#include "base/text.h"
#include "ns/ns.h"
#include "transport/s3.h"

#define CACHE_SIZE_MIN (16 * MIB)
#define CACHE_SIZE_MAX (512 * TIB)

/* The options about the store that do not go straight into an s3_config. */
struct store_options {
	bool checksum_given;

	/* What the command line says. */
	struct aws_options aws;

	/* The same, completed from the environment and the profile. The s3_config points into it.
	 */
	struct aws_settings resolved;
};

struct options {
	const char *source, *mountpoint;
	int passed_fd; /* N if the mount point is /dev/fd/N, which a parent has mounted; or -1 */
	bool foreground;
	bool fake; /* only check the arguments */
	enum log_level log_level;

	struct s3_config s3;
	struct store_options store;
	bool rdma_off;
	const struct fabric_ops *fabric; /* NULL for rdma=auto */
	struct fabric_settings rdma;

	uint64_t mem, part_size;
	struct disk_config disk; /* its directory is as it was typed */
	int64_t ttl;
	struct ns_owner owner;
	bool attrs, read_only, allow_other, default_permissions, noexec;

	struct fields strings; /* owns those above that are not from @argv or the environment */
};

enum options_mode {
	OPTIONS_MOUNT,
	OPTIONS_HELPER, /* as mount.s3rdmafs, with the flags of mount(8) */
	OPTIONS_DOCTOR, /* no mount point, and options_check_credentials() is left to the caller */
};

/* Parse the arguments after the command's name. Call options_free() whatever the result. */
int options_parse(int argc, char *const *argv, enum options_mode mode, struct options *out,
		  struct err *err);
int options_check_credentials(const struct options *options, struct err *err);
void options_free(struct options *options);

/*
 * Whether the kernel may use file modes and owners to decide access. With /dev/fd/N we cannot see
 * the options that the parent mounted with, so the answer is always yes.
 */
bool options_enforce_modes(const struct options *options);
