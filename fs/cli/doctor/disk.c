#include "disk.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "cache/uring.h"
#include "cli/mount/disk_dir.h"
#include "fuse/passthrough.h"

bool check_uring(struct doctor *doctor)
{
	const struct disk_config *config = &doctor->options->disk;
	struct doctor_report *report = &doctor->report;
	struct err err;

	if (config->no_uring) {
		report_line(report, GRADE_OK, "plain reads and writes, as io_uring=off");
	} else if (uring_probe(&err) == 0) {
		report_line(report, GRADE_OK, "available, for the disk");
	} else {
		/* Without a cache_dir, most mounts never touch the disk. */
		report_line(report, config->dir ? GRADE_WARN : GRADE_OK,
			    "not available (%s); plain reads and writes take over", err.msg);
		report_advice("that costs only speed; see the seccomp profile, and the sysctl "
			      "kernel.io_uring_disabled");
	}
	return true;
}

/*
 * Open the cache_dir as a mount would, but with the largest cache size, so that nothing is evicted.
 * No file is opened, so the cache needs no store.
 */
static int try_cache_dir(const char *dir, struct disk_status *out, struct err *err)
{
	struct cache_config config = {
		.fabric = fabric_http(),
		.mem = cache_min_mem(CACHE_PART_MIN),
		.part_size = CACHE_PART_MIN,
		.disk = { .dir = dir, .size = CACHE_SIZE_MAX, .origin = "", .no_uring = true },
	};
	struct cache_status status;
	struct cache *cache;
	int ret = cache_create(&config, &cache, err);

	if (ret)
		return ret;
	cache_status(cache, &status);
	cache_destroy(cache);
	*out = status.disk;
	return 0;
}

static int try_disk_dir(const struct options *options, const struct disk_dir *dir,
			struct disk_status *disk, uint64_t *free_bytes, struct err *err)
{
	int ret = options->disk.dir ? try_cache_dir(dir->path, disk, err) : 0;
	struct statvfs fs;

	if (ret)
		return ret;
	if (statvfs(dir->path, &fs) || (!options->disk.dir && access(dir->path, W_OK | X_OK)))
		return err_sys(err, "%s \"%s\"", dir->what, dir->path);
	*free_bytes = (uint64_t)fs.f_bavail * fs.f_frsize;
	return 0;
}

static void report_free_space(struct doctor *doctor, const char *path,
			      const struct disk_status *disk, uint64_t free_bytes)
{
	const struct disk_config *config = &doctor->options->disk;
	bool too_small = free_bytes + disk->used < MAX(config->size, CACHE_SIZE_MIN);
	enum check_grade grade = too_small ? GRADE_WARN : GRADE_OK;

	if (config->dir)
		report_line(&doctor->report, grade, "%s holds %s, has %s free, and %s O_DIRECT",
			    path, size_text(disk->used).text, size_text(free_bytes).text,
			    disk->direct ? "takes" : "lacks");
	else
		report_line(&doctor->report, grade,
			    "no cache_dir; unsaved data may spill to %s, which has %s free", path,
			    size_text(free_bytes).text);
	if (too_small)
		report_advice("the disk would fill before cache_size= is reached; make room");
}

bool check_disk(struct doctor *doctor)
{
	const struct options *options = doctor->options;
	struct disk_status disk = { 0 };
	struct disk_dir dir;
	uint64_t free_bytes;
	struct err err;
	int ret;

	if (options->read_only && !options->disk.dir) {
		report_line(&doctor->report, GRADE_SKIP, "ro with no cache_dir needs none");
		return true;
	}
	ret = disk_dir_resolve(options, &dir, &err);
	if (!ret)
		ret = try_disk_dir(options, &dir, &disk, &free_bytes, &err);
	if (ret) {
		report_line(&doctor->report, options->disk.dir ? GRADE_FAIL : GRADE_WARN, "%s",
			    err.msg);
		report_advice("give a cache_dir= that you can write%s",
			      options->disk.dir ? "" : ", or writes that outgrow mem= will fail");
		return false;
	}
	report_free_space(doctor, dir.path, &disk, free_bytes);
	return true;
}

bool check_passthrough(struct doctor *doctor)
{
	struct err err;

	if (!passthrough_is_wanted(doctor->options, &err))
		return true;
	if (passthrough_check(doctor->options, &err)) {
		report_line(&doctor->report, GRADE_WARN, "not available: %s", err.msg);
		report_advice("that costs only speed: cached files are read through the daemon");
	} else {
		report_line(&doctor->report, GRADE_OK,
			    "allowed; from Linux 6.9 on, the kernel reads cached files itself");
	}
	return true;
}
