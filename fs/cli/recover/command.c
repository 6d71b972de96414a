/*
 * A "kept change" is a file whose commit failed, saved on local disk. This command reads the kept
 * changes directly from the disk, so that they can be listed and extracted even when the bucket
 * cannot be mounted. Anything that needs the store is done by the daemon, through an ioctl.
 */
#include "command.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "control/client.h"
#include "extract.h"
#include "list.h"

struct recover_options {
	bool json, store, extract, discard, replace, all;
	/*
	 * The arguments that are not flags, each stored as the name of a field. PATH comes first,
	 * followed either by IDs or by one ID and FILE.
	 */
	struct fields operands;
};

static int check_options(const struct recover_options *options, struct err *err)
{
	size_t ids = options->operands.count - 1;

	if (!options->operands.count)
		return err_set(err, -EINVAL, "recover needs a mount point or a cache_dir");
	if (options->json + options->store + options->extract + options->discard > 1)
		return err_set(err, -EINVAL,
			       "give one of --json, --store, --extract and --discard");
	if (options->replace && (options->all || !(options->store || options->extract)))
		return err_set(err, -EINVAL, "--replace goes with --store or --extract, and an ID");
	if (options->extract)
		return ids == 2 && !options->all
			       ? 0
			       : err_set(err, -EINVAL, "--extract needs PATH, one ID and a FILE");
	if (options->store || options->discard)
		return options->all == !ids
			       ? 0
			       : err_set(err, -EINVAL, "after PATH, give some IDs or else --all");
	return ids || options->all
		       ? err_set(err, -EINVAL, "say what to do: --store, --extract or --discard")
		       : 0;
}

static int parse(int argc, char *const *argv, struct recover_options *out, struct err *err)
{
	const struct command_flag flags[] = {
		{ "--json", &out->json },
		{ "--store", &out->store },
		{ "--extract", &out->extract },
		{ "--discard", &out->discard },
		{ "--replace", &out->replace },
		{ "--all", &out->all },
		{ 0 },
	};
	int ret = 0;

	for (int i = 0; i < argc && !ret; i++) {
		if (*argv[i] == '-')
			ret = arguments_take_flag(flags, argv[i], err);
		else
			fields_add(&out->operands, argv[i], "");
	}
	return ret ?: fields_error(&out->operands) ? err_nomem(err) : check_options(out, err);
}

/*
 * Find the directory that holds the kept changes. If PATH is on a mount, ask the mount's daemon.
 * Otherwise PATH is itself that directory.
 */
static int locate(struct kept_source *source, struct err *err)
{
	struct kept_location *location = &source->location;
	int fd = control_open(source->path, err);
	int ret = fd < 0 ? fd : control_ioctl(fd, source->path, KEPT_LOCATION_IOCTL, location, err);

	source->mount = ret ? -1 : fd;
	if (ret && fd >= 0)
		close(fd);
	if (ret == -EPERM)
		return err_set(err, ret,
			       "only root and the mount's owner may see its kept changes");
	if (ret != -ENOTTY)
		return ret;
	location->owner = geteuid();
	snprintf(location->dir, sizeof(location->dir), "%s", source->path);
	return 0;
}

/*
 * Fail if the daemon's kept changes are in a directory that we cannot read, as when the daemon runs
 * in a container. Otherwise we would wrongly report that nothing is kept.
 */
static int check_visible(const struct kept_source *source, struct err *err)
{
	json_t *report = NULL;
	int ret = 0;

	if (source->mount >= 0 && access(source->location.dir, R_OK | X_OK) &&
	    !control_fetch_status(source->mount, source->path, &report, err) &&
	    report_number(report, "kept_files"))
		ret = err_set(
			err, -ENOENT,
			"the daemon keeps changes in \"%.200s\", which cannot be read from here",
			source->location.dir);
	json_decref(report);
	return ret;
}

static int open_change(const struct kept_source *source, const char *id, struct kept **out,
		       struct err *err)
{
	int ret = kept_open(source->location.dir, source->location.owner, id, out);

	if (ret == -ENOENT)
		return err_set(err, ret, "no such change is kept");
	return ret ? err_set(err, ret, "cannot read its note: %s", strerror(-ret)) : 0;
}

static int extract(const struct kept_source *source, const struct recover_options *options,
		   struct err *err)
{
	const char *id = options->operands.items[1].name, *path = options->operands.items[2].name;
	struct kept *kept;
	int ret = open_change(source, id, &kept, err);

	if (!ret) {
		ret = recover_extract(kept, path, options->replace, err);
		kept_free(kept);
	}
	return ret ? err_wrap(err, ret, "%s", id) : 0;
}

static int discard_unmounted(const struct kept_source *source, const char *id, struct err *err)
{
	struct kept *kept;
	int ret = open_change(source, id, &kept, err);

	if (ret)
		return ret;
	ret = kept_lock(kept) ?: kept_unlink(kept);
	if (ret)
		err_format(err, "%s", ret == -EBUSY ? "a mount is storing it" : strerror(-ret));
	else if (kept->upload_id)
		log_warn("%s: its upload stays open in the bucket, as only a mount can end that",
			 id);
	kept_free(kept);
	return ret;
}

static int store_or_discard(const struct kept_source *source, const struct recover_options *options,
			    const char *id, struct err *err)
{
	struct recover_args args = { .action = options->discard	  ? RECOVER_DISCARD
					       : options->replace ? RECOVER_REPLACE
								  : RECOVER_STORE };
	int ret;

	if (source->mount < 0)
		return discard_unmounted(source, id, err);
	snprintf(args.id, sizeof(args.id), "%s", id);
	ret = control_ioctl(source->mount, source->path, RECOVER_IOCTL, &args, err);
	if (!ret && args.error)
		*err = args.why;
	return ret ?: args.error;
}

struct kept_selection {
	const struct kept_source *source;
	bool whole_only;
	struct fields ids; /* name: the id; value: its time, zero-padded to sort as text */
};

static int select_one(void *context, const char *path, const struct kept *kept, int error)
{
	struct kept_selection *selection = context;

	if (!kept || !kept_source_includes(selection->source, kept))
		return 0;
	if (selection->whole_only && !kept_is_finished(kept))
		log_info("%s is left, as %s", kept_id(kept), kept_cause_text(kept->cause));
	else
		fields_addf(&selection->ids, kept_id(kept), "%020lld", (long long)kept->time);
	return 0;
}

static int newest_first(const void *left, const void *right)
{
	return strcmp(((const struct field *)right)->value, ((const struct field *)left)->value);
}

/*
 * For --all, add the id of every change to the operands, newest first. Of two changes to one file,
 * the newer is then stored, and the older is refused as a conflict.
 */
static int select_all(const struct kept_source *source, struct recover_options *options,
		      struct err *err)
{
	struct kept_selection selection = { source, options->store };
	int ret = kept_scan(source->location.dir, source->location.owner, select_one, &selection);

	if (selection.ids.count)
		qsort(selection.ids.items, selection.ids.count, sizeof(struct field), newest_first);
	for (size_t i = 0; i < selection.ids.count; i++)
		fields_add(&options->operands, selection.ids.items[i].name, "");
	ret = ret ?: fields_error(&selection.ids) ?: fields_error(&options->operands);
	fields_free(&selection.ids);
	return ret ? err_nomem(err) : 0;
}

static int store_or_discard_each(const struct kept_source *source, struct recover_options *options,
				 struct err *err)
{
	size_t failed = 0;
	int ret;

	if (options->store && source->mount < 0)
		return err_set(err, -EINVAL, "--store needs a mount, and \"%s\" is none",
			       source->path);
	ret = options->all ? select_all(source, options, err) : 0;
	for (size_t i = 1; i < options->operands.count && !ret; i++) {
		const char *id = options->operands.items[i].name;

		if (store_or_discard(source, options, id, err)) {
			log_error("%s: %s", id, err->msg);
			failed++;
		}
	}
	if (ret || !failed)
		return ret;
	return err_set(err, -EIO, "%zu of %zu not %s", failed, options->operands.count - 1,
		       options->store ? "stored" : "discarded");
}

static int perform(struct recover_options *options, struct err *err)
{
	struct kept_source source = { .path = options->operands.items[0].name };
	int ret = locate(&source, err) ?: check_visible(&source, err);

	if (!ret && options->extract)
		ret = extract(&source, options, err);
	else if (!ret && (options->store || options->discard))
		ret = store_or_discard_each(&source, options, err);
	else if (!ret)
		ret = recover_list(&source, options->json, err);
	if (source.mount >= 0)
		close(source.mount);
	return ret;
}

static int run_recover(int argc, char *const *argv)
{
	struct recover_options options = { 0 };
	int status = EXIT_SUCCESS;
	struct err err;

	if (parse(argc, argv, &options, &err)) {
		arguments_log_error("recover", &err);
		status = EXIT_USAGE;
	} else if (perform(&options, &err)) {
		log_error("%s", err.msg);
		status = EXIT_FAILURE;
	}
	fields_free(&options.operands);
	return status;
}

const struct command recover_command = {
	.name = "recover",
	.usage =
		USAGE_LINES("[--json] PATH", "--store [--replace] PATH (ID... | --all)",
			    "--discard PATH (ID... | --all)", "--extract [--replace] PATH ID FILE"),
	.summary = "deal with changes that could not be stored",
	.help = "When a mount cannot store a file, it keeps the changes on this host. List them,\n"
		"with their IDs, or store, discard or extract them. PATH is the mount point. If\n"
		"nothing is mounted, give the cache_dir that was used, or else $TMPDIR or "
		"/var/tmp.\n"
		"\n"
		"  --json                 print the list as JSON\n"
		"  --store                store the changes in the bucket; this needs a mount\n"
		"  --discard              delete the changes\n"
		"  --extract              write one change to FILE\n"
		"  --replace              with --store, overwrite a different version in the\n"
		"                         bucket; with --extract, overwrite FILE\n"
		"  --all                  act on every change; --store skips incomplete files\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs recover /mnt/data\n"
		"    s3rdmafs recover --store /mnt/data --all\n",
	.run = run_recover,
};
