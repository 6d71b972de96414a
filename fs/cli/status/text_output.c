#include "text_output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/ioctl.h"
#include "transport/preconditions.h"

#define CALLS_SHOWN 6

/* Control characters are escaped, because some of the text comes from the store. */
static PRINTF_LIKE(3, 4) void add_row(struct strbuf *out, const char *label, const char *fmt, ...)
{
	char text[sizeof(struct status_text)], line[ESCAPED_SIZE(sizeof(text))];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	escape_controls(text, line);
	strbuf_printf(out, "%-11s%s\n", label, line);
}

static void add_choice(struct strbuf *out, const char *label, const char *choice,
		       const char *reason)
{
	add_row(out, label, *reason ? "%s (%s)" : "%s%s", choice, reason);
}

static void add_disk(struct strbuf *out, const json_t *report)
{
	const char *dir = report_text(report, "cache_dir");

	add_row(out, "disk", "%s of %s, %s%s", report_size(report, "disk_used_bytes").text,
		report_size(report, "disk_bytes").text, *dir ? "in " : "for unsaved data only",
		dir);
	add_row(out, "spilled", "%s written, %s read",
		report_size(report, "spill_write_bytes").text,
		report_size(report, "spill_read_bytes").text);
	if (*dir)
		add_row(out, "cached", "%s written, %s read; %lld blocks evicted, %lld damaged",
			report_size(report, "cache_write_bytes").text,
			report_size(report, "cache_read_bytes").text,
			report_number(report, "evicted_blocks"),
			report_number(report, "damaged_blocks"));
	if (json_is_true(json_object_get(report, "passthrough")))
		add_row(out, "", "%lld opens by passthrough",
			report_number(report, "passthrough_opens"));
	else if (*report_text(report, "passthrough_reason") && *dir)
		add_row(out, "", "no passthrough (%s)", report_text(report, "passthrough_reason"));
	add_choice(out, "io_uring",
		   json_is_true(json_object_get(report, "io_uring")) ? "on" : "off",
		   report_text(report, "io_uring_reason"));
}

static void add_requests(struct strbuf *out, const json_t *report)
{
	json_t *requests = json_object_get(report, "requests");
	struct strbuf list = { 0 };

	for (void *each = json_object_iter(requests); each;
	     each = json_object_iter_next(requests, each)) {
		const char *op = json_object_iter_key(each);

		if (report_number(requests, op))
			strbuf_printf(&list, "%lld %s, ", report_number(requests, op), op);
	}
	add_row(out, "requests", "%s%lld retried, %lld failed", strbuf_str(&list),
		report_number(report, "retries"), report_number(report, "errors"));
	strbuf_free(&list);
}

static void add_throttling(struct strbuf *out, const json_t *report)
{
	const json_t *allowed = json_object_get(report, "concurrency");

	if (report_number(report, "throttled"))
		add_row(out, "throttled",
			"%lld times; now up to %lld lookups, %lld reads and %lld writes at once",
			report_number(report, "throttled"), report_number(allowed, "names"),
			report_number(allowed, "reads"), report_number(allowed, "writes"));
}

static void add_conflicts(struct strbuf *out, const json_t *report)
{
	json_int_t harmless = report_number(report, "harmless_conflicts");
	json_int_t replaced = report_number(report, "replaced_conflicts");
	json_int_t failed = report_number(report, "failed_conflicts");

	if (harmless || replaced || failed)
		add_row(out, "conflicts",
			"%lld harmless, %lld overwrote the other writer, %lld failed", harmless,
			replaced, failed);
}

static void add_logs(struct strbuf *out, const json_t *report)
{
	json_int_t stored = report_number(report, "timed_commits");
	json_int_t failed = report_number(report, "failed_timed_commits");
	json_int_t merged = report_number(report, "merged_appends");

	if (stored || failed || merged)
		add_row(out, "logs",
			"%lld timed commits, %lld failed; %lld appends joined another writer's",
			stored, failed, merged);
}

static void add_conditions(struct strbuf *out, const json_t *report)
{
	const char *warning = report_text(report, "conditions_warning");
	struct strbuf list = { 0 };

	for (const struct condition *each = conditions_all; each < conditions_all + CONDITION_COUNT;
	     each++) {
		const char *op = store_op_name(each->op);
		const json_t *of_op = json_object_get(json_object_get(report, "conditions"), op);

		if (strcmp(report_text(of_op, report_condition_field(each->if_absent)),
			   condition_support_name(CONDITION_ENFORCED)) == 0)
			strbuf_printf(&list, "%s%s on %s", list.len ? ", " : "the store enforces ",
				      condition_header(each), op);
	}
	if (list.len)
		add_row(out, "conditions", "%s", strbuf_str(&list));
	if (*warning || !list.len)
		add_row(out, "conditions", "%s",
			*warning ? warning : "no write has needed one yet");
	strbuf_free(&list);
}

static void add_locks(struct strbuf *out, const json_t *report)
{
	if (*report_text(report, "locks_reason"))
		add_row(out, "locks", "on this node only (%s)",
			report_text(report, "locks_reason"));
	else if (report_number(report, "lease_requests"))
		add_row(out, "locks", "across nodes; %lld held, %lld requests",
			report_number(report, "held_leases"),
			report_number(report, "lease_requests"));
	if (report_number(report, "lost_leases"))
		add_row(out, "LOST LOCKS", "%lld; nothing is stored until their holders unlock",
			report_number(report, "lost_leases"));
}

struct duration_text {
	char text[32];
};

static struct duration_text duration_text(long long seconds)
{
	static const struct {
		int length;
		const char *name;
	} units[] = { { 86400, "days" }, { 3600, "h" }, { 60, "min" }, { 1, "s" } };
	struct duration_text out;
	size_t i = 0;

	while (units[i].length > 1 && seconds < 2LL * units[i].length)
		i++;
	snprintf(out.text, sizeof(out.text), "%lld %s", MAX(seconds, 0) / units[i].length,
		 units[i].name);
	return out;
}

static void add_credentials(struct strbuf *out, const json_t *report)
{
	const char *source = report_text(report, "credentials");
	long long expiry = report_number(report, "credentials_expire_at"),
		  left = expiry - time(NULL);

	if (expiry && left > 0)
		add_row(out, "keys", "%s, good for %s", source, duration_text(left).text);
	else if (*source)
		add_row(out, "keys", "%s%s", source, expiry ? ", EXPIRED" : "");
}

/*
 * List the servers only if there are several. If there is only one server, the other rows already
 * describe it.
 */
static void add_servers(struct strbuf *out, const json_t *report)
{
	long long up = report_number(report, "servers_up"),
		  all = up + report_number(report, "servers_down");
	const json_t *list = json_object_get(report, "servers");

	if (all > 1)
		add_row(out, "servers", "%lld of %lld up", up, all);
	for (size_t i = 0; all > 1 && i < json_array_size(list); i++) {
		const json_t *server = json_array_get(list, i);
		const char *reason = report_text(server, "reason");
		bool is_up = json_is_true(json_object_get(server, "up"));
		bool has_own_reason =
			*reason && strcmp(reason, report_text(report, "transport_reason")) != 0;

		add_row(out, "", "%s: %lld requests, %s%s%s%s", report_text(server, "name"),
			report_number(server, "requests"),
			is_up ? report_text(server, "transport") : "DOWN",
			has_own_reason ? " (" : "", has_own_reason ? reason : "",
			has_own_reason ? ")" : "");
	}
}

static void add_traffic(struct strbuf *out, const json_t *report)
{
	add_row(out, "throughput", "%s/s read, %s/s written",
		report_size(report, "get_bytes_per_second").text,
		report_size(report, "put_bytes_per_second").text);
	add_row(out, "read", "%s by RDMA, %s by HTTP", report_size(report, "rdma_get_bytes").text,
		report_size(report, "http_get_bytes").text);
	if (report_number(report, "direct_read_bytes"))
		add_row(out, "direct path", "%s, of which %s from the pool",
			report_size(report, "direct_read_bytes").text,
			report_size(report, "direct_copied_bytes").text);
	add_row(out, "written", "%s by RDMA, %s by HTTP",
		report_size(report, "rdma_put_bytes").text,
		report_size(report, "http_put_bytes").text);
}

static long long fetched_bytes(const json_t *report)
{
	return report_number(report, "rdma_get_bytes") + report_number(report, "http_get_bytes");
}

/*
 * A read that finds what was read ahead is a hit, however much else was fetched in vain. So the
 * hits come only after what they have cost.
 */
static void add_read_efficiency(struct strbuf *out, const json_t *report)
{
	long long from_pool = report_number(report, "read_bytes"), fetched = fetched_bytes(report);
	long long read = from_pool + report_number(report, "direct_read_bytes") -
			 report_number(report, "direct_copied_bytes");

	if (fetched && read > 0)
		add_row(out, "fetched", "%.2f times the %s that programs have read",
			(double)fetched / (double)read, size_text(read).text);
	if (fetched)
		add_row(out, "never read", "%s fetched and dropped, %s still in memory",
			report_size(report, "unread_dropped_bytes").text,
			report_size(report, "unread_bytes").text);
	if (from_pool)
		add_row(out, "cache hits", "%.0f%% of %s cached or read ahead, and %s from disk",
			100 * (double)report_number(report, "read_hit_bytes") / (double)from_pool,
			size_text(from_pool).text, report_size(report, "cache_read_bytes").text);
	else
		add_row(out, "cache hits", "nothing has been read");
}

static void add_ttl(struct strbuf *out, const json_t *report)
{
	int64_t ttl = report_ttl(report);

	if (ttl == FOREVER)
		add_row(out, "ttl", "inf");
	else if (json_object_get(report, "ttl"))
		add_row(out, "ttl", "%.15g s", (double)ttl / SEC);
}

static void add_call(struct strbuf *out, const char *name, const json_t *call)
{
	struct histogram_reading latency = report_latency(call);
	int64_t total = (int64_t)latency.sum * USEC, bound = histogram_percentile(&latency, 99);
	long long count = report_number(call, "count");

	add_row(out, "", "%-15s %9lld %8lld %9s %9s %10s", name, count,
		report_number(call, "errors"), span_text(total).text,
		span_text(total / MAX(count, 1)).text,
		bound == FOREVER ? "-" : span_text(bound).text);
}

/* Return: the name of the call that has taken the most time, or NULL if there is none. */
static const char *costliest_call(json_t *calls)
{
	const char *name, *costliest = NULL;
	long long most = -1;
	json_t *call;

	json_object_foreach(calls, name, call) {
		if (report_number(call, "microseconds") > most) {
			most = report_number(call, "microseconds");
			costliest = name;
		}
	}
	return costliest;
}

static void add_calls(struct strbuf *out, const json_t *report)
{
	json_t *left = json_copy(json_object_get(report, "calls"));
	const char *name;

	if (json_object_size(left))
		add_row(out, "calls", "%-15s %9s %8s %9s %9s %10s", "by total time", "count",
			"errors", "total", "mean", "99% within");
	for (unsigned i = 0; i < CALLS_SHOWN && (name = costliest_call(left)); i++) {
		add_call(out, name, json_object_get(left, name));
		json_object_del(left, name);
	}
	json_decref(left);
}

/* Point out a cost that is over a third of its total, and large enough to be noticed. */
static void add_hints(struct strbuf *out, const json_t *report)
{
	long long dropped = report_number(report, "unread_dropped_bytes"), all = 0, on_names = 0;
	const char *name;
	json_t *call;

	if (dropped > 16 * (long long)MIB && 3 * dropped > fetched_bytes(report))
		add_row(out, "hint",
			"%.0f%% of what was fetched was dropped unread; if memory is full, raise "
			"mem=",
			100 * (double)dropped / (double)MAX(fetched_bytes(report), dropped));
	json_object_foreach(json_object_get(report, "calls"), name, call) {
		all += report_number(call, "microseconds");
		if (strcmp(name, "lookup") == 0 || strcmp(name, "getattr") == 0)
			on_names += report_number(call, "microseconds");
	}
	if (on_names > 10 * SEC / USEC && 3 * on_names > all && report_ttl(report) != FOREVER)
		add_row(out, "hint",
			"%.0f%% of the time went on names and attributes; if they seldom change, "
			"raise ttl=",
			100 * (double)on_names / (double)all);
}

static void add_failures(struct strbuf *out, const json_t *report)
{
	long long at = report_number(report, "last_error_at");

	if (report_number(report, "queued_changes"))
		add_row(out, "queued", "%lld for the store (%s)%s",
			report_number(report, "queued_changes"),
			report_size(report, "queued_bytes").text,
			json_is_true(json_object_get(report, "queue_stalled"))
				? ", which is NOT TAKING THEM"
				: "");
	add_conflicts(out, report);
	add_logs(out, report);
	if (report_unstored(report))
		add_row(out, "NOT STORED", "%lld, the last %s", report_unstored(report),
			report_text(report, "last_failed_file"));
	if (report_number(report, "kept_files"))
		add_row(out, "KEPT",
			"%lld on this host (%s), %lld of them for the mount to store; "
			"see \"s3rdmafs recover\"",
			report_number(report, "kept_files"), report_size(report, "kept_bytes").text,
			report_number(report, "waiting_files"));
	if (at)
		add_row(out, "last error", "%s ago: %s", duration_text(time(NULL) - at).text,
			report_text(report, "last_error"));
	else
		add_row(out, "last error", "none");
}

void status_format_text(const json_t *report, struct strbuf *out)
{
	add_row(out, "source", "%s at %s", report_text(report, "source"),
		report_text(report, "endpoint"));
	add_credentials(out, report);
	add_choice(out, "transport", report_text(report, "transport"),
		   report_text(report, "transport_reason"));
	add_servers(out, report);
	add_ttl(out, report);
	add_traffic(out, report);
	add_read_efficiency(out, report);
	add_row(out, "unsaved", "%s", report_size(report, "dirty_bytes").text);
	add_row(out, "memory", "%s of %s", report_size(report, "pool_used_bytes").text,
		report_size(report, "pool_bytes").text);
	add_disk(out, report);
	add_requests(out, report);
	add_throttling(out, report);
	add_calls(out, report);
	add_hints(out, report);
	add_conditions(out, report);
	add_locks(out, report);
	if (*report_text(report, "checksums_warning"))
		add_row(out, "checksums", "%s", report_text(report, "checksums_warning"));
	add_failures(out, report);
}
