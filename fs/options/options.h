/* options.h: the settings of a mount, parsed from the command line and the environment. */
#pragma once

#include <sys/types.h>

#include "base/log.h"
#include "base/text.h"
#include "host/sizing.h"
#include "ns/ns.h"
#include "transport/s3.h"

#define CACHE_SIZE_MIN (16 * MIB)
#define CACHE_SIZE_MAX (512 * TIB)

/* The options about the store that do not go straight into an s3_config. */
struct store_options {
	bool checksum_given;

	/* The AWS settings that the command line gives. */
	struct aws_options aws;

	/* Those settings, completed from the environment and the AWS profile. */
	struct aws_settings resolved;
};

struct options {
	const char *source, *mountpoint;

	/*
	 * If the mount point is /dev/fd/N, this is N: a descriptor of /dev/fuse that a parent
	 * process has already mounted. Otherwise it is -1.
	 */
	int passed_fd;

	bool foreground;
	bool fake; /* mount(8)'s -f: check the arguments, but do not mount */
	enum log_level log_level;

	struct s3_config s3;
	struct store_options store;
	bool rdma_off;
	const struct fabric_ops *fabric; /* NULL for rdma=auto */
	struct fabric_settings rdma;

	uint64_t mem, part_size, direct_mem;
	struct mount_sizing sizing;
	struct disk_config disk; /* its .dir is as typed, and may be a relative path */
	int64_t ttl;
	bool ttl_given;
	int64_t log_interval; /* 0 for log_interval=off */
	struct ns_owner owner;
	bool attrs, read_only, allow_other, default_permissions, noexec, no_passthrough;
	bool commit_in_background;
	bool replace_on_conflict;
	bool local_locks;
	int64_t lease_term;

	/* Owns the strings above, except those that point into argv or the environment. */
	struct fields strings;
};

enum options_mode {
	OPTIONS_MOUNT,
	OPTIONS_HELPER, /* run as mount.s3rdmafs, which takes the flags of mount(8) */
	OPTIONS_DOCTOR, /* takes no mount point, and does not check for credentials */
};

/* Parse the arguments after the command's name. Call options_free() whatever the result. */
int options_parse(int argc, char *const *argv, enum options_mode mode, struct options *out,
		  struct err *err);

/* Fail, with an explanation, if no source of credentials was found. */
int options_check_credentials(const struct options *options, struct err *err);

void options_free(struct options *options);

/*
 * Whether the kernel may use file modes and owners to decide access. With /dev/fd/N we cannot see
 * the options that the parent mounted with, so the answer is always yes.
 */
bool options_enforce_modes(const struct options *options);

/* Return: why these options keep locks on one node, or NULL if they do not. */
const char *options_why_local_locks(const struct options *options);
