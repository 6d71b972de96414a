/*
 * For each mount, warming takes four steps: add up the sizes of the files, fetch them, check that
 * they are all still in the cache, and flush the cache to its disk.
 */
#include "command.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "control/client.h"
#include "control/ioctl.h"
#include "tree_walk.h"

#define ROUNDS_MAX 8

/* The paths to warm that are on one mount. */
struct warm_target {
	struct warm_paths paths;
	const char *path; /* the first path that opened; ioctls go through its @fd */
	int fd;
	uint64_t cache_size, total;
};

struct warm_round {
	struct tree_walk fetch, check;
};

static int find_cache_size(struct warm_target *target, struct err *err)
{
	json_t *report;
	int ret = control_fetch_status(target->fd, target->path, &report, err);

	if (ret == -ENOTTY)
		return err_set(err, ret, "\"%s\" is not on an s3rdmafs mount", target->path);
	if (ret)
		return ret;
	target->cache_size = json_integer_value(json_object_get(report, "disk_bytes"));
	if (!json_is_string(json_object_get(report, "cache_dir")))
		ret = err_set(
			err, -EOPNOTSUPP,
			"\"%s\" is on a mount that has no cache_dir=; mount it again with one",
			target->path);
	json_decref(report);
	return ret;
}

static int measure(struct warm_target *target, struct err *err)
{
	struct tree_walk walk = { .action = WALK_MEASURE, .quiet = true, .bar.label = "counting" };

	tree_walk_run(&walk, &target->paths);
	target->total = walk.done;
	if (target->total <= target->cache_size)
		return 0;
	return err_set(err, -ENOSPC, "%s of data cannot fit in a cache of %s; raise cache_size=",
		       size_text(target->total).text, size_text(target->cache_size).text);
}

/*
 * Fetch everything, and then check that it is all in the cache, because the last files may have
 * evicted the first.
 */
static struct warm_round run_round(const struct warm_target *target)
{
	struct warm_round round = {
		.fetch = { .action = WALK_FETCH,
			   .bar = { .label = "fetching", .total = target->total } },
		.check = { .action = WALK_CHECK,
			   .bar = { .label = "checking", .total = target->total } },
	};

	tree_walk_run(&round.fetch, &target->paths);
	round.check.quiet = round.fetch.failed;
	tree_walk_run(&round.check, &target->paths);
	return round;
}

/*
 * Another round helps if the cache is full of other data. The cache prefers to evict blocks that
 * have been used only once. Fetching our blocks again counts as their second use, which protects
 * them.
 */
static bool is_worth_repeating(const struct warm_round *round)
{
	return round->check.missing && !round->fetch.full && !round->fetch.failed &&
	       !round->check.failed;
}

static int report_outcome(const struct warm_target *target, const struct warm_round *round,
			  struct err *err)
{
	const struct tree_walk *fetch = &round->fetch, *check = &round->check;

	if (fetch->full || (check->missing && (!fetch->failed || check->done < fetch->done)))
		return err_set(err, -ENOSPC,
			       "the data cannot fit: the cache holds %s of %s; "
			       "raise cache_size=, or make room on its disk",
			       size_text(check->done).text, size_text(target->total).text);
	if (fetch->failed || check->failed)
		return err_set(err, -EIO, "not all was fetched: the cache holds %s of it",
			       size_text(check->done).text);
	progress_bar_finish(&(struct progress_bar){ .label = "on disk", .total = check->done },
			    check->done);
	return 0;
}

static int fill(const struct warm_target *target, struct err *err)
{
	struct warm_round round = run_round(target);

	for (unsigned rounds = 1; rounds < ROUNDS_MAX && is_worth_repeating(&round); rounds++)
		round = run_round(target);
	if (ioctl(target->fd, SYNC_DISK_IOCTL))
		return err_sys(err, "cannot flush the cache to its disk");
	return report_outcome(target, &round, err);
}

/*
 * Open any one of the paths. A path that cannot be opened must not stop the others from being
 * warmed, and the tree walk will report it.
 */
static int open_target(struct warm_target *target, struct err *err)
{
	for (size_t i = 0; i < target->paths.count; i++) {
		target->path = target->paths.items[i].path;
		target->fd = open(target->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (target->fd >= 0)
			return 0;
	}
	return err_sys(err, "\"%s\"", target->path);
}

static int warm_mount(struct warm_paths paths, struct err *err)
{
	struct warm_target target = { .paths = paths };
	int ret = open_target(&target, err);

	if (ret)
		return ret;
	ret = find_cache_size(&target, err);
	if (!ret)
		ret = measure(&target, err);
	if (!ret)
		ret = fill(&target, err);
	close(target.fd);
	return ret;
}

static bool warm_all(char *const *paths, size_t count)
{
	struct warm_paths all, some;
	bool success = warm_paths_resolve(paths, count, &all) == 0;

	for (size_t first = 0; first < all.count; first += some.count) {
		struct err err;

		some = warm_paths_on_one_mount(&all, first);
		if (warm_mount(some, &err)) {
			log_error("%s", err.msg);
			success = false;
		}
	}
	warm_paths_free(&all);
	return success;
}

static int run_warm(int argc, char *const *argv)
{
	struct err err;
	int first = arguments_find_paths("warm", argc, argv, &err);

	if (first < 0) {
		arguments_log_error("warm", &err);
		return EXIT_USAGE;
	}
	return warm_all(argv + first, argc - first) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command warm_command = {
	.name = "warm",
	.usage = USAGE_LINES("PATH..."),
	.summary = "fetch files into the disk cache",
	.help = "Fetch each PATH, which is a file or a directory tree on a mount, into that\n"
		"mount's disk cache, so that later reads come from the local disk. The mount must\n"
		"have a cache_dir. This fails if the data does not fit in the cache.\n"
		"\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs warm /mnt/sets/imagenet\n",
	.run = run_warm,
};
