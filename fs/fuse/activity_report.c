#include "activity_report.h"

#include <linux/fuse.h>
#include <stdlib.h>

#include "control/status_json.h"
#include "killable_request.h"
#include "process/caller.h"

#define TOP_ROWS 20

/* Requests that have no reply, or that are about the session itself, are left out. */
static const char *const call_names[CALL_KINDS] = {
	[CALL_DIRECT_READ] = "direct_read",
	[FUSE_LOOKUP] = "lookup",
	[FUSE_GETATTR] = "getattr",
	[FUSE_SETATTR] = "setattr",
	[FUSE_READLINK] = "readlink",
	[FUSE_SYMLINK] = "symlink",
	[FUSE_MKNOD] = "mknod",
	[FUSE_MKDIR] = "mkdir",
	[FUSE_UNLINK] = "unlink",
	[FUSE_RMDIR] = "rmdir",
	[FUSE_RENAME] = "rename",
	[FUSE_LINK] = "link",
	[FUSE_OPEN] = "open",
	[FUSE_READ] = "read",
	[FUSE_WRITE] = "write",
	[FUSE_STATFS] = "statfs",
	[FUSE_RELEASE] = "release",
	[FUSE_FSYNC] = "fsync",
	[FUSE_SETXATTR] = "setxattr",
	[FUSE_GETXATTR] = "getxattr",
	[FUSE_LISTXATTR] = "listxattr",
	[FUSE_REMOVEXATTR] = "removexattr",
	[FUSE_FLUSH] = "flush",
	[FUSE_OPENDIR] = "opendir",
	[FUSE_READDIR] = "readdir",
	[FUSE_RELEASEDIR] = "releasedir",
	[FUSE_FSYNCDIR] = "fsyncdir",
	[FUSE_SETLK] = "flock",
	[FUSE_SETLKW] = "flock_wait",
	[FUSE_ACCESS] = "access",
	[FUSE_CREATE] = "create",
	[FUSE_IOCTL] = "ioctl",
	[FUSE_FALLOCATE] = "fallocate",
	[FUSE_READDIRPLUS] = "readdirplus",
	[FUSE_LSEEK] = "lseek",
	[FUSE_COPY_FILE_RANGE] = "copy_file_range",
};

static size_t serialise(const json_t *report, struct activity_text *out)
{
	memset(out, 0, sizeof(*out));
	return json_dumpb(report, out->json, sizeof(out->json), JSON_COMPACT);
}

static bool fits(size_t len)
{
	return len < sizeof(struct activity_text);
}

int activity_report_calls(const struct mount *mount, struct activity_text *out)
{
	json_t *report = json_object();
	size_t len;
	int ret = 0;

	for (unsigned kind = 0; kind < CALL_KINDS; kind++) {
		/* Load the errors first, so that they never exceed the count. */
		uint64_t errors = mount->calls.kinds[kind].errors;
		struct histogram_reading latency =
			histogram_read(&mount->calls.kinds[kind].latency);
		uint64_t count = histogram_count(&latency);
		json_t *call;

		if (!count || !call_names[kind])
			continue;
		call = json_latency(&latency);
		ret |= json_set_number(call, "count", count) |
		       json_set_number(call, "errors", errors);
		ret |= json_object_set_new(report, call_names[kind], call);
	}
	len = ret ? 0 : serialise(report, out);
	json_decref(report);
	return !len ? -ENOMEM : fits(len) ? 0 : -EOVERFLOW;
}

/* Add the measures to @object, which this takes. Return: @object, or NULL. */
static json_t *with_usage(json_t *object, const struct top_usage *usage)
{
	for (unsigned i = 0; i < TOP_MEASURES; i++) {
		if (json_set_number(object, top_measure_fields[i], usage->of[i])) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

static json_t *describe_process(const struct top_row *row)
{
	const struct process_identity *process = &row->process;

	return json_pack("{si sI so sb}", "pid", process->pid, "uid", (json_int_t)row->uid, "name",
			 json_text(process->name), "exited",
			 *process->name && !caller_belongs_to(process->pid, process->pid));
}

static json_t *describe_path(const struct top_row *row)
{
	return json_pack("{so}", "path", json_text(*row->key ? row->key : "."));
}

static json_t *list_busiest(struct top_table *table, json_t *(*describe)(const struct top_row *row))
{
	json_t *list = json_array();

	top_table_keep(table, TOP_ROWS);
	for (const struct top_row *row = table->rows; row; row = row->hh.next) {
		if (json_array_append_new(list, with_usage(describe(row), &row->usage))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}

/* Long paths may not all fit. Then the longer of their two lists loses its last row, and so on. */
static int serialise_sample(json_t *report, struct activity_text *out)
{
	json_t *paths = json_object_get(report, "paths");
	json_t *directories = json_object_get(report, "directories");
	size_t len;

	while (!fits(len = serialise(report, out))) {
		json_t *longer =
			json_array_size(paths) > json_array_size(directories) ? paths : directories;

		if (json_array_remove(longer, json_array_size(longer) - 1))
			return -EOVERFLOW;
	}
	return len ? 0 : -ENOMEM;
}

/* A program that hangs ends no call, so the calls in progress have to be shown too. */
static int add_pending(const struct mount *mount, struct top_sample *sample)
{
	struct call_origin *pending;
	ssize_t count = request_tracker_list_pending(mount, &pending);

	if (count < 0)
		return (int)count;
	for (ssize_t i = 0; i < count; i++) {
		top_identify(mount->calls.top, &pending[i]);
		top_sample_add_pending(sample, &pending[i]);
		free(pending[i].path);
	}
	free(pending);
	return 0;
}

static json_t *describe_sample(struct top_sample *sample)
{
	return json_pack("{sI sb so so so so}", "microseconds",
			 (json_int_t)((sample->ended - sample->began) / USEC), "all_users",
			 sample->sees_all, "total", with_usage(json_object(), &sample->total),
			 "processes", list_busiest(&sample->processes, describe_process),
			 "directories", list_busiest(&sample->directories, describe_path), "paths",
			 list_busiest(&sample->paths, describe_path));
}

int activity_report_top(const struct mount *mount, uid_t viewer, bool sees_all,
			union top_exchange *exchange)
{
	struct top_sample sample;
	int ret = top_take_sample(mount->calls.top, viewer, sees_all, &exchange->args, &sample);

	if (ret)
		return ret;
	ret = add_pending(mount, &sample);
	if (!ret) {
		json_t *report = describe_sample(&sample);

		ret = report ? serialise_sample(report, &exchange->sample) : -ENOMEM;
		json_decref(report);
	}
	top_sample_free(&sample);
	return ret;
}
