#include "setup.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "disk_dir.h"
#include "fuse/kernel_mount.h"
#include "host/daemon.h"
#include "host/memory_limit.h"

/* An inode takes about a tenth of this. */
#define MEM_PER_FILE (16 * KIB)
#define FILES_MIN 8192

#define SERVER_PROBE_WAIT (2 * SEC) /* those that take longer join when they are ready */

/* The fabric is to blame for the failure in @err only if all goes well without it. */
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

int mount_create_cache(struct mount *mount, struct err *err)
{
	const struct options *options = mount->options;
	struct cache_config config = {
		.store = s3_store(mount->s3),
		.fabric = s3_fabric(mount->s3),
		.mem = options->mem,
		.part_size = options->part_size,
		.timeout = options->s3.timeout,
		.disk = options->disk,
		.store_times = options->attrs,
	};
	int ret = cache_create(&config, &mount->cache, err);

	if (!ret || config.fabric == fabric_http())
		return ret;
	return create_cache_without_fabric(mount, &config, ret, err);
}

bool options_enforce_modes(const struct options *options)
{
	return options->allow_other || options->default_permissions || options->passed_fd >= 0;
}

static int create_namespace(struct mount *mount, struct err *err)
{
	const struct options *options = mount->options;
	struct ns_config config = {
		.store = s3_store(mount->s3),
		.cache = mount->cache,
		.ttl = options->ttl,
		.owner = options->owner,
		.attrs = options->attrs,
		.enforced = options_enforce_modes(options),
		.hide_set_id = options->passed_fd >= 0, /* the parent may have mounted with suid */
		.files_max = MAX(options->mem / MEM_PER_FILE, FILES_MIN),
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

static int negotiate(struct mount *mount, struct err *err)
{
	struct s3_rdma_config config = mount_rdma_config(mount->options);
	struct err cause;
	int ret = mount->options->rdma_off ? 0 : s3_negotiate(mount->s3, &config, &cause);

	return ret ? err_set(err, ret, "%s; ask \"s3rdmafs doctor\" why, or let rdma=auto choose",
			     cause.msg)
		   : 0;
}

static void warn_of_waiting_files(const struct mount *mount)
{
	struct cache_status status;

	cache_status(mount->cache, &status);
	if (status.waiting_files)
		log_warn("files that still wait for the store: %" PRIu64 "; mount again within the "
			 "hour, or see \"s3rdmafs recover\"",
			 status.waiting_files);
}

static int serve(struct mount *mount, struct err *err)
{
	int ret = s3_open(&mount->options->s3, &mount->s3, err), unsaved;

	if (ret)
		return ret;
	ret = negotiate(mount, err);
	if (!ret)
		ret = mount_create_cache(mount, err);
	if (ret)
		goto out_s3;
	ret = create_namespace(mount, err);
	if (ret)
		goto out_cache;

	s3_spread(mount->s3, mount->options->read_only, SERVER_PROBE_WAIT);
	if (!mount->options->read_only) {
		cache_abort_leftovers(mount->cache);
		ns_resume(mount->ns);
	}
	ret = mount_point_clear_dead(&mount->site, err) ?: session_run(mount, err);
	unsaved = ns_close_all(mount->ns, mount->cut_off);
	if (!ret && unsaved)
		ret = err_set(err, unsaved, "not every open file was stored: %s",
			      strerror(-unsaved));
	cache_await_aborts(mount->cache);
	warn_of_waiting_files(mount);
	s3_cancel_all(mount->s3); /* only those, and what was sent ahead, can be left */
	ns_destroy(mount->ns);
out_cache:
	cache_destroy(mount->cache);
out_s3:
	s3_close(mount->s3);
	return ret;
}

int mount_check_memory(const struct options *options, struct err *err)
{
	uint64_t available = host_memory();

	if (options->mem <= available)
		return 0;
	return err_set(err, -ENOMEM, "mem is %s, and this host or cgroup has %s",
		       size_text(options->mem).text, size_text(available).text);
}

static int check_options(const struct options *options, struct err *err)
{
	struct err cause;

	if (mount_check_memory(options, &cause))
		return err_set(err, -ENOMEM, "%s; " MOUNT_MEMORY_ADVICE, cause.msg);
	return 0;
}

int mount_run(const struct options *given, struct err *err)
{
	struct options options = *given;
	struct mount mount = { .options = &options, .ready_fd = -1 };
	struct disk_dir disk_dir;
	int ret = check_options(given, err) ?: mount_point_check(given, &mount.site, err);

	options.mountpoint = mount.site.path;
	if (!ret)
		ret = disk_dir_prepare(&options, &disk_dir, err);
	if (ret || options.fake)
		return ret;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* to a spill, the limit on a file's size is a full disk */
	daemon_limit_heap();
	daemon_prepare_descriptors();
	if (!options.foreground)
		ret = daemon_fork(&mount.ready_fd, err);
	return ret ?: serve(&mount, err);
}
