#include "command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/signals.h"
#include "cli/arguments.h"
#include "cli/report_output.h"
#include "control/client.h"
#include "text_output.h"

#define INTERVAL_MIN (10 * MSEC)

struct top_job {
	const char *path;
	struct mount_table_entry entry;
	bool json;
	uint64_t samples; /* how many to print, or 0 for no limit */
	int64_t interval;
	struct top_args args;
};

static int parse_order(const char *word, uint32_t *out, struct err *err)
{
	static const char *const words[TOP_MEASURES] = {
		[TOP_CALLS] = "calls",	   [TOP_ERRORS] = "errors", [TOP_READ] = "read",
		[TOP_WRITTEN] = "written", [TOP_WAITED] = "waited", [TOP_PENDING] = "pending",
	};

	for (*out = 0; *out < TOP_MEASURES; ++*out)
		if (strcmp(word, words[*out]) == 0)
			return 0;
	return err_set(err, -EINVAL,
		       "--sort takes waited, calls, errors, read, written or pending, not \"%s\"",
		       word);
}

static int parse(int argc, char *const *argv, struct top_job *job, struct err *err)
{
	const char *samples = NULL, *interval = "1s", *order = "waited";
	const struct command_flag flags[] = { { "--json", &job->json },
					      { "--samples", .value = &samples },
					      { "--interval", .value = &interval },
					      { "--sort", .value = &order },
					      { 0 } };
	int ret = arguments_parse_mount_point("top", argc, argv, flags, &job->path, err);

	if (ret)
		return ret;
	if (samples && (parse_u64(samples, &job->samples) || !job->samples))
		return err_set(err, -EINVAL, "--samples takes a number from 1 up, not \"%s\"",
			       samples);
	if (parse_duration(interval, &job->interval) || job->interval < INTERVAL_MIN ||
	    job->interval > TOP_INTERVAL_MAX)
		return err_set(err, -EINVAL,
			       "--interval takes a duration from 10ms to 1h, not \"%s\"", interval);
	return parse_order(order, &job->args.order, err);
}

static int print_sample(const struct top_job *job, const json_t *sample, struct err *err)
{
	bool redrawn = !job->json && !job->samples && isatty(STDOUT_FILENO);
	struct winsize window = { 0 };
	struct strbuf text = { 0 };

	if (redrawn) {
		ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
		strbuf_puts(&text, CLEAR_SCREEN);
	}
	if (job->json)
		report_append_json(sample, JSON_COMPACT | JSON_ENSURE_ASCII, &text);
	else
		top_format_text(sample, job->entry.path,
				(struct screen_size){ window.ws_row, window.ws_col }, &text);
	if (!redrawn)
		strbuf_puts(&text, "\n");
	return report_print(&text, err);
}

/*
 * Take a sample, and say when the next will be taken, or with 0 that none will. The mount is opened
 * again each time, so that watching does not prevent an unmount.
 */
static int take_sample(struct top_job *job, int64_t next_in, json_t **out, struct err *err)
{
	int ret;

	job->args.next_in = next_in;
	ret = control_query_as_owner(&job->entry, TOP_IOCTL, &job->args, out, err);
	if (ret == -ENOTTY && job->entry.kind == MOUNTED_OURS)
		return err_set(err, ret, "the daemon of \"%s\" is too old for top; mount it again",
			       job->entry.path);
	if (ret == -EUSERS)
		return err_set(err, ret,
			       "too many are watching \"%s\"; end another \"s3rdmafs top\"",
			       job->entry.path);
	return ret;
}

/* Return: false if one of the blocked signals in @stop came first. */
static bool sleep_for(int64_t span, const sigset_t *stop)
{
	return sigtimedwait(stop, NULL, &(struct timespec){ span / SEC, span % SEC }) < 0;
}

/*
 * A sample of no length only says that the watch has started. That happens at first, and again if
 * this process has been suspended for so long that the daemon gave it up.
 */
static int watch(struct top_job *job, const sigset_t *stop, struct err *err)
{
	uint64_t printed = 0;
	bool started = false;
	struct err ignored;
	json_t *sample;
	int ret;

	do {
		bool is_last = started && printed + 1 == job->samples;

		ret = take_sample(job, is_last ? 0 : job->interval, &sample, err);
		if (ret)
			return ret;
		if (report_number(sample, "microseconds")) {
			ret = print_sample(job, sample, err);
			printed++;
		}
		json_decref(sample);
		if (is_last && printed == job->samples)
			return ret;
		started = !is_last;
	} while (!ret && sleep_for(job->interval, stop));
	if (!take_sample(job, 0, &sample, &ignored))
		json_decref(sample);
	return ret;
}

static int find_and_watch(struct top_job *job, struct err *err)
{
	int ret = mount_table_find(job->path, &job->entry);
	sigset_t stop;

	if (ret)
		return err_set(err, ret, "\"%s\": %s", job->path, strerror(-ret));
	random_bytes(&job->args.id, sizeof(job->args.id));
	/* Hold these signals back, so that the watch is ended even after Ctrl-C or "| head". */
	signals_stop_set(&stop);
	sigaddset(&stop, SIGPIPE);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	return watch(job, &stop, err);
}

static int run_top(int argc, char *const *argv)
{
	struct top_job job = { 0 };
	struct err err;
	int ret = parse(argc, argv, &job, &err);

	if (ret) {
		arguments_log_error("top", &err);
		return EXIT_USAGE;
	}
	ret = find_and_watch(&job, &err);
	if (ret && ret != -EPIPE)
		log_error("%s", err.msg);
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.usage = USAGE_LINES("[--json] [--samples N] [--interval TIME] [--sort COLUMN] MOUNTPOINT"),
	.summary = "show the busiest processes and paths",
	.help = "Show which processes, directories and paths keep a mount busy: their calls, the\n"
		"bytes that they read and write, and how long they wait. Root and the mount's "
		"owner\n"
		"see all calls, and other users see their own.\n"
		"\n"
		"  --json                 print each sample as one line of JSON\n"
		"  --samples N            print N samples and exit, without redrawing the screen\n"
		"  --interval TIME        how long a sample lasts, from 10ms to 1h (default 1s)\n"
		"  --sort COLUMN          waited (default), calls, errors, read, written or "
		"pending\n"
		"  --help, -h             print this help and exit\n"
		"\n"
		"Example:\n"
		"    s3rdmafs top --samples 1 --interval 10s /mnt/data\n",
	.run = run_top,
};
