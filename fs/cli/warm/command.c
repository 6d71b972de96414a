/*
 * For each mount, warming takes four steps: list the files, fetch them, check that they are
 * all still in the cache, and flush the cache to its disk.
 */
#include "command.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "control/client.h"
#include "pass.h"
#include "paths.h"
#include "tree_walk.h"

#define ROUNDS_MAX 8

/* The paths to warm that are on one mount. */
struct warm_target {
	struct warm_paths paths;
	const char *path; /* the first path that opened; ioctls go through its @fd */
	int fd;
	uint64_t cache_size;
	struct tree_walk walk;
};

struct warm_round {
	struct warm_pass fetch, check;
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

/* Add the files at and below @paths to the list, and check that all could fit. */
static int list_files(struct warm_target *target, const struct fields *paths, struct err *err)
{
	struct tree_walk *walk = &target->walk;

	tree_walk_run(walk, paths);
	if (walk->list_error)
		return err_set(err, walk->list_error, "cannot make a list of the files: %s",
			       strerror(-walk->list_error));
	if (walk->bytes <= target->cache_size)
		return 0;
	return err_set(err, -ENOSPC, "%s of data cannot fit in a cache of %s; raise cache_size=",
		       size_text(walk->bytes).text, size_text(target->cache_size).text);
}

static struct warm_pass new_pass(const struct warm_target *target, enum file_warm_mode mode)
{
	return (struct warm_pass){
		.mount = target->fd,
		.dev = target->walk.dev,
		.mode = mode,
		.bar = { .label = mode == FILE_WARM_FETCH ? "fetching" : "checking",
			 .total = target->walk.bytes },
	};
}

/* List and fetch the paths. Fetching can reveal links, whose targets are then treated likewise. */
static int fetch_first(struct warm_target *target, struct warm_pass *fetch, struct err *err)
{
	struct fields paths = { 0 };
	int ret = 0;

	for (size_t i = 0; i < target->paths.count; i++)
		fields_add(&paths, target->paths.items[i].real, "");
	while (!ret && !fetch->full && (paths.count || paths.failed)) {
		off_t start = target->walk.files.end;

		ret = list_files(target, &paths, err);
		fields_free(&paths);
		fetch->bar.total = target->walk.bytes;
		fetch->links = &paths;
		if (!ret)
			warm_pass_run(fetch, &target->walk.files, start);
	}
	fetch->links = NULL;
	fields_free(&paths);
	return ret;
}

/* Check that all is in the cache, because the last files may have evicted the first. */
static void check_round(struct warm_target *target, struct warm_round *round)
{
	round->check = new_pass(target, FILE_WARM_CHECK);
	round->check.quiet = round->fetch.failed;
	warm_pass_run(&round->check, &target->walk.files, 0);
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
	const struct warm_pass *fetch = &round->fetch, *check = &round->check;

	if (fetch->full || (check->missing && (!fetch->failed || check->done < fetch->done)))
		return err_set(err, -ENOSPC,
			       "the data cannot fit: the cache holds %s of %s; "
			       "raise cache_size=, or make room on its disk",
			       size_text(check->done).text, size_text(target->walk.bytes).text);
	if (target->walk.failed || fetch->failed || check->failed)
		return err_set(err, -EIO, "not all was fetched: the cache holds %s of it",
			       size_text(check->done).text);
	if (!fetch->files && target->walk.skipped_links)
		return err_set(
			err, -ENOENT,
			"nothing was fetched: no link in \"%s\" leads to a file on the mount",
			target->path);
	if (!fetch->files)
		log_warn("nothing was fetched: \"%s\" has no files", target->path);
	progress_bar_finish(&(struct progress_bar){ .label = "on disk", .total = check->done },
			    check->done);
	return 0;
}

static int fill(struct warm_target *target, struct err *err)
{
	struct warm_round round = { .fetch = new_pass(target, FILE_WARM_FETCH) };
	int ret = fetch_first(target, &round.fetch, err);

	if (ret)
		return ret;
	check_round(target, &round);
	for (unsigned rounds = 1; rounds < ROUNDS_MAX && is_worth_repeating(&round); rounds++) {
		round.fetch = new_pass(target, FILE_WARM_FETCH);
		warm_pass_run(&round.fetch, &target->walk.files, 0);
		check_round(target, &round);
	}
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
		target->fd = open(target->paths.items[i].real,
				  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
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
	if (ret)
		goto out_close;
	ret = tree_walk_init(&target.walk, paths.items->dev);
	if (ret) {
		ret = err_set(err, ret, "cannot make a temporary file: %s", strerror(-ret));
		goto out_close;
	}
	ret = fill(&target, err);
	tree_walk_fini(&target.walk);
out_close:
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
		"Symbolic links are followed within the mount. Others are skipped with a warning.\n"
		"\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs warm /mnt/sets/imagenet\n",
	.run = run_warm,
};
