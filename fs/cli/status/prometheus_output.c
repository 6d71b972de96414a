#include "prometheus_output.h"

#include "base/prometheus.h"
#include "transport/store.h"

struct metric_series {
	const char *field;
	const char *labels[5];
};

static const struct metric_family {
	const char *name, *type, *help;
	struct metric_series series[4];
} families[] = {
	{ "transferred_bytes_total",
	  "counter",
	  "File data moved to or from the store.",
	  { { "rdma_get_bytes", { "direction", "get", "by", "rdma" } },
	    { "rdma_put_bytes", { "direction", "put", "by", "rdma" } },
	    { "http_get_bytes", { "direction", "get", "by", "http" } },
	    { "http_put_bytes", { "direction", "put", "by", "http" } } } },
	{ "read_bytes_total",
	  "counter",
	  "Stored data that the kernel has read.",
	  { { "read_bytes" } } },
	{ "read_hit_bytes_total",
	  "counter",
	  "What of that was already in the pool.",
	  { { "read_hit_bytes" } } },
	{ "unread_bytes",
	  "gauge",
	  "Data from the store that is in the pool, and has not been read.",
	  { { "unread_bytes" } } },
	{ "unread_dropped_bytes_total",
	  "counter",
	  "Data from the store that left the pool without having been read.",
	  { { "unread_dropped_bytes" } } },
	{ "direct_read_bytes_total",
	  "counter",
	  "Data that programs have read by the direct path.",
	  { { "direct_read_bytes" } } },
	{ "direct_copied_bytes_total",
	  "counter",
	  "What of that was copied from the pool.",
	  { { "direct_copied_bytes" } } },
	{ "direct_buffer_bytes",
	  "gauge",
	  "The memory of programs that the mount has attached.",
	  { { "direct_buffer_bytes" } } },
	{ "direct_fences_total",
	  "counter",
	  "Direct reads that were repeated into fresh pages.",
	  { { "direct_fences" } } },
	{ "disk_io_bytes_total",
	  "counter",
	  "Data written to the local disk, and read back.",
	  { { "spill_write_bytes", { "data", "unsaved", "direction", "write" } },
	    { "spill_read_bytes", { "data", "unsaved", "direction", "read" } },
	    { "cache_write_bytes", { "data", "clean", "direction", "write" } },
	    { "cache_read_bytes", { "data", "clean", "direction", "read" } } } },
	{ "unsaved_bytes", "gauge", "Written and not yet committed.", { { "dirty_bytes" } } },
	{ "writers", "gauge", "Handles that are open for writing.", { { "writers" } } },
	{ "failed_files_total",
	  "counter",
	  "Files whose changes could not be stored.",
	  { { "failed_files" } } },
	{ "settled_files_total",
	  "counter",
	  "Failed files that have since been stored or given up.",
	  { { "settled_files" } } },
	{ "conflicts_total",
	  "counter",
	  "Commits that found that another client had written the file first.",
	  { { "harmless_conflicts", { "outcome", "harmless" } },
	    { "merged_appends", { "outcome", "appended" } },
	    { "replaced_conflicts", { "outcome", "replaced" } },
	    { "failed_conflicts", { "outcome", "failed" } } } },
	{ "timed_commits_total",
	  "counter",
	  "Commits of open logs by their timers.",
	  { { "timed_commits", { "outcome", "stored" } },
	    { "failed_timed_commits", { "outcome", "failed" } } } },
	{ "kept_files", "gauge", "Changes that are kept on this host.", { { "kept_files" } } },
	{ "kept_bytes", "gauge", "What they hold, on disk and in uploads.", { { "kept_bytes" } } },
	{ "waiting_files",
	  "gauge",
	  "Kept changes that the mount will try again to store.",
	  { { "waiting_files" } } },
	{ "queued_changes",
	  "gauge",
	  "Changes in the journal of commit=background.",
	  { { "queued_changes" } } },
	{ "queued_bytes", "gauge", "What they have yet to upload.", { { "queued_bytes" } } },
	{ "held_leases", "gauge", "Locks that hold across nodes.", { { "held_leases" } } },
	{ "lost_leases",
	  "gauge",
	  "Locks that another node has taken over, which stop all writes.",
	  { { "lost_leases" } } },
	{ "lease_requests_total", "counter", "Requests for locks.", { { "lease_requests" } } },
	{ "pool_bytes", "gauge", "The size of the buffer pool.", { { "pool_bytes" } } },
	{ "pool_used_bytes", "gauge", "What of the pool holds data.", { { "pool_used_bytes" } } },
	{ "pool_registered_bytes",
	  "gauge",
	  "What of the pool a token can name.",
	  { { "registered_bytes" } } },
	{ "pool_quarantined_bytes",
	  "gauge",
	  "What of the pool awaits a fence.",
	  { { "quarantined_bytes" } } },
	{ "fences_total", "counter", "Blocks fenced after unclear transfers.", { { "fences" } } },
	{ "disk_bytes",
	  "gauge",
	  "The most that may be taken of the local disk.",
	  { { "disk_bytes" } } },
	{ "disk_used_bytes",
	  "gauge",
	  "What is taken of the local disk.",
	  { { "disk_used_bytes" } } },
	{ "disk_blocks_removed_total",
	  "counter",
	  "Blocks removed from the disk cache.",
	  { { "evicted_blocks", { "cause", "evicted" } },
	    { "damaged_blocks", { "cause", "damaged" } } } },
	{ "passthrough_opens_total",
	  "counter",
	  "Opens that the kernel reads straight from the disk cache.",
	  { { "passthrough_opens" } } },
	{ "inodes", "gauge", "Files and directories that the mount remembers.", { { "inodes" } } },
	{ "servers",
	  "gauge",
	  "The store's endpoints, or their addresses.",
	  { { "servers_up", { "state", "up" } }, { "servers_down", { "state", "down" } } } },
	{ "retries_total", "counter", "Attempts that were repeated.", { { "retries" } } },
	{ "throttled_total", "counter", "Replies of 503 or 429.", { { "throttled" } } },
	{ "token_failures_total",
	  "counter",
	  "Tokens that were declined or failed.",
	  { { "token_failures" } } },
	{ "errors_total", "counter", "Requests that failed for good.", { { "errors" } } },
	{ "last_error_timestamp_seconds",
	  "gauge",
	  "When an attempt last failed, or 0.",
	  { { "last_error_at" } } },
	{ "credentials_expiry_timestamp_seconds",
	  "gauge",
	  "When the keys in use expire, or 0.",
	  { { "credentials_expire_at" } } },
};

static void add_family(struct prometheus *writer, const struct metric_family *family,
		       const json_t *report)
{
	prometheus_family(writer, family->name, family->type, family->help);
	for (size_t i = 0; i < ARRAY_SIZE(family->series) && family->series[i].field; i++)
		prometheus_sample(writer, family->series[i].labels,
				  report_number(report, family->series[i].field));
}

static void add_requests(struct prometheus *writer, const json_t *report)
{
	prometheus_family(writer, "requests_total", "counter",
			  "Attempts that were sent to the store.");
	for (enum store_op op = 0; op < STORE_OPS; op++)
		prometheus_sample(
			writer, LABELS("operation", store_op_name(op)),
			report_number(json_object_get(report, "requests"), store_op_name(op)));
	prometheus_family(writer, "request_duration_seconds", "histogram",
			  "The time of a request, with all its attempts.");
	for (enum store_op op = 0; op < STORE_OPS; op++) {
		struct histogram_reading reading = report_latency(
			json_object_get(json_object_get(report, "latency"), store_op_name(op)));

		prometheus_histogram(writer, LABELS("operation", store_op_name(op)), &reading);
	}
}

static void add_calls(struct prometheus *writer, json_t *calls)
{
	const char *name;
	json_t *call;

	prometheus_family(writer, "calls_total", "counter", "Filesystem calls that have ended.");
	json_object_foreach(calls, name, call)
		prometheus_sample(writer, LABELS("call", name), report_number(call, "count"));
	prometheus_family(writer, "call_errors_total", "counter",
			  "Filesystem calls that failed, with lookups of missing names.");
	json_object_foreach(calls, name, call)
		prometheus_sample(writer, LABELS("call", name), report_number(call, "errors"));
	prometheus_family(writer, "call_duration_seconds", "histogram",
			  "The time from the arrival of a filesystem call to its reply.");
	json_object_foreach(calls, name, call) {
		struct histogram_reading reading = report_latency(call);

		prometheus_histogram(writer, LABELS("call", name), &reading);
	}
}

void status_format_prometheus(const json_t *report, const char *mountpoint, struct strbuf *out)
{
	struct prometheus writer = { .out = out,
				     .prefix = "s3rdmafs_",
				     .common = LABELS("mountpoint", mountpoint) };

	prometheus_family(&writer, "info", "gauge", "What is mounted, and how its bytes move.");
	prometheus_sample(&writer,
			  LABELS("source", report_text(report, "source"), "endpoint",
				 report_text(report, "endpoint"), "transport",
				 report_text(report, "transport"), "version",
				 report_text(report, "version")),
			  1);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		add_family(&writer, &families[i], report);
	add_requests(&writer, report);
	add_calls(&writer, json_object_get(report, "calls"));
	if (json_object_get(report, "ttl")) {
		prometheus_family(&writer, "ttl_seconds", "gauge",
				  "How long names and attributes are trusted.");
		prometheus_seconds(&writer, NULL, report_ttl(report));
	}
}
