#include "command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/report_output.h"
#include "control/client.h"
#include "prometheus_output.h"
#include "text_output.h"

struct status_args {
	const char *path;
	struct mount_table_entry entry;
	bool json, metrics, watch;
};

/* With --watch, each JSON report is printed on one line. */
static void render(const struct status_args *args, const json_t *report, struct strbuf *out)
{
	bool redrawn = args->watch && !args->json && isatty(STDOUT_FILENO);

	if (redrawn)
		strbuf_puts(out, CLEAR_SCREEN);
	if (args->json)
		report_append_json(report, args->watch ? JSON_COMPACT : JSON_INDENT(2), out);
	else if (args->metrics)
		status_format_prometheus(report, args->entry.path, out);
	else
		status_format_text(report, out);
	if (args->json || (args->watch && !redrawn))
		strbuf_puts(out, "\n");
}

/* A daemon that was started before an upgrade may have no calls to report. */
static int add_calls(const struct status_args *args, json_t *report, struct err *err)
{
	json_t *calls;
	int ret = control_query_as_owner(&args->entry, CALLS_IOCTL, NULL, &calls, err);

	if (ret)
		return ret == -ENOTTY ? 0 : ret;
	return json_object_set_new(report, "calls", calls) ? err_nomem(err) : 0;
}

/* The mount is opened again for each report, so that --watch does not prevent an unmount. */
static int show(const struct status_args *args, struct err *err)
{
	struct strbuf text = { 0 };
	json_t *report;
	int ret = control_fetch_status_as_owner(&args->entry, &report, err);

	if (ret)
		return ret;
	ret = add_calls(args, report, err);
	if (!ret)
		render(args, report, &text);
	json_decref(report);
	return ret ?: report_print(&text, err);
}

static int parse(int argc, char *const *argv, struct status_args *args, struct err *err)
{
	const struct command_flag flags[] = { { "--json", &args->json },
					      { "--prometheus", &args->metrics },
					      { "--watch", &args->watch },
					      { 0 } };
	int ret = arguments_parse_mount_point("status", argc, argv, flags, &args->path, err);

	if (!ret && args->json && args->metrics)
		return err_set(err, -EINVAL, "give --json or --prometheus, not both");
	return ret;
}

static int show_once_or_watch(struct status_args *args, struct err *err)
{
	int ret = mount_table_find(args->path, &args->entry);

	if (ret)
		return err_set(err, ret, "\"%s\": %s", args->path, strerror(-ret));
	while (!(ret = show(args, err)) && args->watch)
		sleep(1);
	return ret;
}

static int run_status(int argc, char *const *argv)
{
	struct status_args args = { 0 };
	struct err err;

	if (parse(argc, argv, &args, &err)) {
		arguments_log_error("status", &err);
		return EXIT_FAILURE;
	}
	if (show_once_or_watch(&args, &err)) {
		log_error("%s", err.msg);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

const struct command status_command = {
	.name = "status",
	.usage = USAGE_LINES("[--json | --prometheus] [--watch] MOUNTPOINT"),
	.summary = "show what a mount is doing",
	.help = "Show what a running mount is doing: whether data moves by RDMA or HTTP, its\n"
		"throughput and memory, which filesystem calls take the time, how much is not yet\n"
		"stored, and its last error.\n"
		"\n"
		"  --json                 print one JSON object\n"
		"  --prometheus           print metrics in Prometheus's text format\n"
		"  --watch                print again every second, until the mount is gone\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs status --watch /mnt/data\n",
	.run = run_status,
};
