#include "command.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "control/client.h"

#define CLEAR_SCREEN "\033[H\033[J"

struct request {
	const char *path;
	struct mount_entry entry;
	bool json, metrics, watch;
};

static int add_piece(const char *text, size_t len, void *out)
{
	strbuf_add(out, text, len);
	return 0;
}

/* Watched, JSON is one object on each line. */
static void render(const struct request *request, const json_t *report, struct strbuf *out)
{
	bool redrawn = request->watch && !request->json && isatty(STDOUT_FILENO);

	if (redrawn)
		strbuf_puts(out, CLEAR_SCREEN);
	if (request->json)
		out->failed |=
			json_dump_callback(report, add_piece, out,
					   request->watch ? JSON_COMPACT : JSON_INDENT(2)) != 0;
	else if (request->metrics)
		report_as_metrics(report, request->entry.path, out);
	else
		report_for_people(report, out);
	if (request->json || (request->watch && !redrawn))
		strbuf_puts(out, "\n");
}

/* The mount is opened anew each time, so that a watcher does not keep it busy. */
static int show(const struct request *request, struct err *err)
{
	struct strbuf text = { 0 };
	json_t *report;
	int ret = report_fetch_at(&request->entry, &report, err);

	if (ret)
		return ret;
	render(request, report, &text);
	json_decref(report);
	if (strbuf_error(&text))
		ret = err_nomem(err);
	else if (fputs(strbuf_str(&text), stdout) < 0 || fflush(stdout))
		ret = err_sys(err, "standard output");
	strbuf_free(&text);
	return ret;
}

int status_command(int argc, char *const *argv, struct err *err)
{
	struct request request = { 0 };
	const struct command_flag flags[] = { { "--json", &request.json },
					      { "--prometheus", &request.metrics },
					      { "--watch", &request.watch },
					      { 0 } };
	int ret = command_parse("status", argc, argv, flags, &request.path, err);

	if (ret)
		return ret;
	if (request.json && request.metrics)
		return err_set(err, -EINVAL, "give --json or --prometheus, not both");
	ret = mounts_find(request.path, &request.entry);
	if (ret)
		return err_set(err, ret, "\"%s\": %s", request.path, strerror(-ret));
	while (!(ret = show(&request, err)) && request.watch)
		sleep(1);
	return ret;
}
