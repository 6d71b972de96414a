#include "setup.h"

#include "base/host_limits.h"

/*
 * Call this when creating the cache with an RDMA fabric has failed, with the code @failure and the
 * message @err. Try again without the fabric. If that works, the fabric was the cause: fail if the
 * user demanded it with rdma=, and otherwise carry on with HTTP.
 */
static int create_cache_without_fabric(struct mount *mount, struct cache_config *config,
				       int failure, struct err *err)
{
	const char *name = config->fabric->ops->name;
	struct err cause = *err;
	int ret;

	config->fabric = fabric_http();
	ret = cache_create(config, &mount->cache, err);
	if (ret)
		return ret;
	if (mount->options->fabric) {
		cache_destroy(mount->cache);
		return err_set(err, failure, "cannot use rdma=%s: %s", name, cause.msg);
	}
	err_prefix(&cause, "%s", name);
	s3_drop_fabric(mount->s3, cause.msg);
	return 0;
}

int mount_create_cache(struct mount *mount, enum commit_mode commit, struct err *err)
{
	const struct options *options = mount->options;
	struct cache_config config = {
		.store = s3_store(mount->s3),
		.leases = mount->leases,
		.fabric = s3_fabric(mount->s3),
		.mem = options->mem,
		.part_size = options->part_size,
		.timeout = options->s3.timeout,
		.log_interval = commit == COMMIT_NOTHING ? 0 : options->log_interval,
		.disk = options->disk,
		.commit = commit,
		.replace_on_conflict = options->replace_on_conflict,
		.store_times = options->attrs,
		.index = options->ttl == FOREVER,
	};
	int ret = cache_create(&config, &mount->cache, err);

	if (!ret || config.fabric == fabric_http())
		return ret;
	return create_cache_without_fabric(mount, &config, ret, err);
}

int mount_create_namespace(struct mount *mount, struct err *err)
{
	const struct options *options = mount->options;
	struct ns_config config = {
		.store = cache_store(mount->cache),
		.cache = mount->cache,
		.leases = mount->leases,
		.timeout = options->s3.timeout,
		.ttl = options->ttl,
		.owner = options->owner,
		.recheck_missing = !options->ttl_given && !options->commit_in_background,
		.attrs = options->attrs,
		.enforced = options_enforce_modes(options),
		/* With /dev/fd/N the parent process made the mount, and may have allowed suid or
		   dev. */
		.hide_set_id = options->passed_fd >= 0,
		.hide_devices = options->passed_fd >= 0,
		.files_max = options->sizing.files_max,
		.listing_memory = options->sizing.listing_memory,
	};

	if (ns_create(&config, &mount->ns))
		return err_nomem(err);
	if (options->attrs && *options->s3.prefix && ns_use_root_marker(mount->ns)) {
		ns_destroy(mount->ns);
		return err_nomem(err);
	}
	return 0;
}

struct s3_rdma_config mount_rdma_config(const struct options *options)
{
	return (struct s3_rdma_config){
		.fabric = options->fabric,
		.settings = &options->rdma,
		.read_only = options->read_only,
		.keep_checksum = options->store.checksum_given,
	};
}

int mount_negotiate_rdma(struct mount *mount, struct err *err)
{
	struct s3_rdma_config config = mount_rdma_config(mount->options);
	struct err cause;
	int ret = mount->options->rdma_off ? 0 : s3_negotiate(mount->s3, &config, &cause);

	return ret ? err_set(err, ret, "%s; ask \"s3rdmafs doctor\" why, or let rdma=auto choose",
			     cause.msg)
		   : 0;
}

int mount_check_memory(const struct options *options, struct err *err)
{
	uint64_t available = host_memory();

	if (options->mem <= available)
		return 0;
	return err_set(err, -ENOMEM, "mem is %s, and this host or cgroup has %s",
		       size_text(options->mem).text, size_text(available).text);
}
