/*
 * The command reads the kept changes itself, so that they can be listed and extracted when nothing
 * will mount. Whatever needs the store is left to the daemon.
 */
#include "command.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"
#include "control/client.h"
#include "source.h"

struct request {
	bool json, store, extract, discard, replace, all;
	struct fields words; /* PATH, and then the ids or ID and FILE; as names */
};

static int check_request(const struct request *request, struct err *err)
{
	size_t ids = request->words.count - 1;

	if (!request->words.count)
		return err_set(err, -EINVAL, "recover needs a mount point or a cache_dir");
	if (request->json + request->store + request->extract + request->discard > 1)
		return err_set(err, -EINVAL,
			       "give one of --json, --store, --extract and --discard");
	if (request->replace && (request->all || !(request->store || request->extract)))
		return err_set(err, -EINVAL, "--replace goes with --store or --extract, and an ID");
	if (request->extract)
		return ids == 2 && !request->all
			       ? 0
			       : err_set(err, -EINVAL, "--extract needs PATH, one ID and a FILE");
	if (request->store || request->discard)
		return request->all == !ids
			       ? 0
			       : err_set(err, -EINVAL, "after PATH, give some IDs or else --all");
	return ids || request->all
		       ? err_set(err, -EINVAL, "say what to do: --store, --extract or --discard")
		       : 0;
}

static int parse(int argc, char *const *argv, struct request *out, struct err *err)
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
			ret = command_take_flag(flags, argv[i], err);
		else
			fields_add(&out->words, argv[i], "");
	}
	return ret ?: fields_error(&out->words) ? err_nomem(err) : check_request(out, err);
}

static int locate(struct recovery *recovery, struct err *err)
{
	struct kept_site *site = &recovery->site;
	int fd = report_open(recovery->path, err);
	int ret = fd < 0 ? fd : report_ioctl(fd, recovery->path, KEPT_SITE_IOCTL, site, err);

	recovery->mount = ret ? -1 : fd;
	if (ret && fd >= 0)
		close(fd);
	if (ret == -EPERM)
		return err_set(err, ret,
			       "only root and the mount's owner may see its kept changes");
	if (ret != -ENOTTY)
		return ret;
	site->owner = geteuid();
	snprintf(site->place, sizeof(site->place), "%s", recovery->path);
	return 0;
}

/* A daemon in a container has files that are out of sight here. */
static int check_visible(const struct recovery *recovery, struct err *err)
{
	json_t *report = NULL;
	int ret = 0;

	if (recovery->mount >= 0 && access(recovery->site.place, R_OK | X_OK) &&
	    !report_fetch(recovery->mount, recovery->path, &report, err) &&
	    report_number(report, "kept_files"))
		ret = err_set(
			err, -ENOENT,
			"the daemon keeps changes in \"%.200s\", which cannot be read from here",
			recovery->site.place);
	json_decref(report);
	return ret;
}

static int open_change(const struct recovery *recovery, const char *id, struct kept **out,
		       struct err *err)
{
	int ret = kept_open(recovery->site.place, recovery->site.owner, id, out);

	if (ret == -ENOENT)
		return err_set(err, ret, "no such change is kept");
	return ret ? err_set(err, ret, "cannot read its note: %s", strerror(-ret)) : 0;
}

static int extract(const struct recovery *recovery, const struct request *request, struct err *err)
{
	const char *id = request->words.items[1].name, *path = request->words.items[2].name;
	struct kept *kept;
	int ret = open_change(recovery, id, &kept, err);

	if (!ret) {
		ret = recover_extract(kept, path, request->replace, err);
		kept_free(kept);
	}
	return ret ? err_wrap(err, ret, "%s", id) : 0;
}

static int discard_unmounted(const struct recovery *recovery, const char *id, struct err *err)
{
	struct kept *kept;
	int ret = open_change(recovery, id, &kept, err);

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

static int act_on(const struct recovery *recovery, const struct request *request, const char *id,
		  struct err *err)
{
	struct recover_call call = { .action = request->discard	  ? RECOVER_DISCARD
					       : request->replace ? RECOVER_REPLACE
								  : RECOVER_STORE };
	int ret;

	if (recovery->mount < 0)
		return discard_unmounted(recovery, id, err);
	snprintf(call.id, sizeof(call.id), "%s", id);
	ret = report_ioctl(recovery->mount, recovery->path, RECOVER_IOCTL, &call, err);
	if (!ret && call.error)
		*err = call.why;
	return ret ?: call.error;
}

struct choice {
	const struct recovery *recovery;
	bool whole_only;
	struct fields ids; /* each with its time, which sorts as text */
};

static int choose_one(void *context, const char *path, const struct kept *kept, int error)
{
	struct choice *choice = context;

	if (!kept || !recovery_covers(choice->recovery, kept))
		return 0;
	if (choice->whole_only && !kept_is_finished(kept))
		log_info("%s is left, as %s", kept_id(kept), kept_cause_text(kept->cause));
	else
		fields_addf(&choice->ids, kept_id(kept), "%020lld", (long long)kept->time);
	return 0;
}

static int newest_first(const void *left, const void *right)
{
	return strcmp(((const struct field *)right)->value, ((const struct field *)left)->value);
}

/* Of two changes to one file, the later is stored, and the other is then in conflict with it. */
static int choose_all(const struct recovery *recovery, struct request *request, struct err *err)
{
	struct choice choice = { recovery, request->store };
	int ret = kept_scan(recovery->site.place, recovery->site.owner, choose_one, &choice);

	if (choice.ids.count)
		qsort(choice.ids.items, choice.ids.count, sizeof(struct field), newest_first);
	for (size_t i = 0; i < choice.ids.count; i++)
		fields_add(&request->words, choice.ids.items[i].name, "");
	ret = ret ?: fields_error(&choice.ids) ?: fields_error(&request->words);
	fields_free(&choice.ids);
	return ret ? err_nomem(err) : 0;
}

static int act_on_each(const struct recovery *recovery, struct request *request, struct err *err)
{
	size_t failed = 0;
	int ret;

	if (request->store && recovery->mount < 0)
		return err_set(err, -EINVAL, "--store needs a mount, and \"%s\" is none",
			       recovery->path);
	ret = request->all ? choose_all(recovery, request, err) : 0;
	for (size_t i = 1; i < request->words.count && !ret; i++) {
		const char *id = request->words.items[i].name;

		if (act_on(recovery, request, id, err)) {
			log_error("%s: %s", id, err->msg);
			failed++;
		}
	}
	if (ret || !failed)
		return ret;
	return err_set(err, -EIO, "%zu of %zu not %s", failed, request->words.count - 1,
		       request->store ? "stored" : "discarded");
}

static int run(struct request *request, struct err *err)
{
	struct recovery recovery = { .path = request->words.items[0].name };
	int ret = locate(&recovery, err) ?: check_visible(&recovery, err);

	if (!ret && request->extract)
		ret = extract(&recovery, request, err);
	else if (!ret && (request->store || request->discard))
		ret = act_on_each(&recovery, request, err);
	else if (!ret)
		ret = recover_list(&recovery, request->json, err);
	if (recovery.mount >= 0)
		close(recovery.mount);
	return ret;
}

int recover_command(int argc, char *const *argv)
{
	struct request request = { 0 };
	struct err err;
	int status = parse(argc, argv, &request, &err) ? EXIT_USAGE
		     : run(&request, &err)	       ? EXIT_FAILURE
						       : EXIT_SUCCESS;

	if (status)
		log_error("%s", err.msg);
	fields_free(&request.words);
	return status;
}
