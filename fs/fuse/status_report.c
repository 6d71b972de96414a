#include "status_report.h"

#include <string.h>
#include <unistd.h>

#include "cache/journal.h"
#include "config.h"
#include "control/status_json.h"
#include "direct/server.h"
#include "killable_request.h"
#include "passthrough.h"
#include "transport/preconditions.h"

static int add_numbers(json_t *report, const struct s3_status *s3, const struct cache_status *cache,
		       const struct ns_status *ns)
{
	const struct {
		const char *name;
		uint64_t value;
	} numbers[] = {
		{ "pid", getpid() },
		{ "rdma_get_bytes", s3->rdma_get_bytes },
		{ "rdma_put_bytes", s3->rdma_put_bytes },
		{ "http_get_bytes", s3->http_get_bytes },
		{ "http_put_bytes", s3->http_put_bytes },
		{ "get_bytes_per_second", s3->get_rate },
		{ "put_bytes_per_second", s3->put_rate },
		{ "read_bytes", cache->read_bytes },
		{ "read_hit_bytes", cache->read_hit_bytes },
		{ "unread_bytes", cache->unread_bytes },
		{ "unread_dropped_bytes", cache->unread_dropped_bytes },
		{ "dirty_bytes", cache->dirty_bytes },
		{ "writers", ns->writers },
		{ "failed_files", cache->failed_files },
		{ "settled_files", cache->settled_files },
		{ "timed_commits", cache->timed_commits },
		{ "failed_timed_commits", cache->failed_timed_commits },
		{ "merged_appends", cache->merged_appends },
		{ "harmless_conflicts", cache->harmless_conflicts },
		{ "replaced_conflicts", cache->replaced_conflicts },
		{ "failed_conflicts", cache->failed_conflicts },
		{ "waiting_files", cache->waiting_files },
		{ "spill_write_bytes", cache->disk.spill_write_bytes },
		{ "spill_read_bytes", cache->disk.spill_read_bytes },
		{ "cache_write_bytes", cache->disk.cache_write_bytes },
		{ "cache_read_bytes", cache->disk.cache_read_bytes },
		{ "disk_bytes", cache->disk.size },
		{ "disk_used_bytes", cache->disk.used },
		{ "damaged_blocks", cache->disk.damaged_blocks },
		{ "evicted_blocks", cache->disk.evicted_blocks },
		{ "io_uring_registered_bytes", cache->disk.registered_bytes },
		{ "pool_bytes", cache->pool_bytes },
		{ "pool_used_bytes", cache->pool_used_bytes },
		{ "registered_bytes", cache->registered_bytes },
		{ "quarantined_bytes", cache->quarantined_bytes },
		{ "fences", cache->fences },
		{ "inodes", ns->inodes },
		{ "listing_bytes", ns->listing_bytes },
		{ "retries", s3->retries },
		{ "errors", s3->errors },
		{ "last_error_at", s3->last_error_at },
		{ "credentials_expire_at", s3->credentials_expire_at },
		{ "throttled", s3->throttled },
		{ "trial_requests", s3->trial_requests },
		{ "lease_requests", s3->lease_requests },
		{ "token_failures", s3->token_failures },
	};
	json_t *requests = json_object(), *limits = json_object();
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		ret |= json_set_number(report, numbers[i].name, numbers[i].value);
	for (enum store_op op = 0; op < STORE_OPS; op++)
		ret |= json_set_number(requests, store_op_name(op), s3->requests[op]);
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++)
		ret |= json_set_number(limits, store_op_name(*op), s3->tokens.limits[*op]);
	ret |= json_object_set_new(report, "token_limits", limits);
	ret |= json_object_set_new(report, "concurrency",
				   json_pack("{si si si}", "names", s3->concurrency.names, "reads",
					     s3->concurrency.reads, "writes",
					     s3->concurrency.writes));
	ret |= json_object_set_new(report, "credentials", json_text(s3->credentials));
	ret |= json_object_set_new(report, "region", json_text(s3->region));
	ret |= json_object_set_new(report, "clock_skew", json_integer(s3->clock_skew));
	return ret | json_object_set_new(report, "requests", requests);
}

static int add_disk(json_t *report, const char *dir, const struct disk_status *disk)
{
	return json_object_set_new(report, "cache_dir", dir ? json_text(dir) : json_null()) |
	       json_object_set_new(report, "direct_io", json_boolean(disk->direct)) |
	       json_object_set_new(report, "io_uring", json_boolean(disk->uring)) |
	       json_object_set_new(report, "io_uring_reason", json_text(disk->reason.msg));
}

static int add_passthrough(json_t *report, struct passthrough *passthrough)
{
	struct passthrough_status status;

	passthrough_status(passthrough, &status);
	return json_object_set_new(report, "passthrough", json_boolean(status.enabled)) |
	       json_object_set_new(report, "passthrough_reason", json_text(status.reason.msg)) |
	       json_set_number(report, "passthrough_opens", status.opens);
}

static int add_kept(json_t *report, const struct mount *mount)
{
	struct kept_usage tally;

	kept_usage(mount->cache, &tally);
	return json_object_set_new(report, "kept_dir",
				   json_text(disk_base_dir(&mount->options->disk))) |
	       json_set_number(report, "kept_files", tally.files) |
	       json_set_number(report, "kept_bytes", tally.bytes);
}

static int add_queue(json_t *report, const struct mount *mount, const struct journal_status *queue)
{
	const char *mode = mount->options->commit_in_background ? "background" : "close";

	return json_object_set_new(report, "commit", json_string(mode)) |
	       json_set_number(report, "queued_changes", queue->changes) |
	       json_set_number(report, "queued_bytes", queue->bytes) |
	       json_object_set_new(report, "queue_stalled", json_boolean(queue->stalled));
}

static int add_locks(json_t *report, const struct mount *mount)
{
	struct lease_status leases;
	const char *reason;

	lease_table_status(mount->leases, &leases);
	reason = options_why_local_locks(mount->options) ?: leases.reason.msg;
	return json_object_set_new(report, "locks", json_string(*reason ? "local" : "bucket")) |
	       json_object_set_new(report, "locks_reason", json_text(reason)) |
	       json_set_number(report, "held_leases", leases.held) |
	       json_set_number(report, "lost_leases", leases.lost);
}

static int add_direct_path(json_t *report, struct direct_server *server)
{
	struct direct_totals totals;

	direct_server_totals(server, &totals);
	return json_set_number(report, "direct_read_bytes", totals.read_bytes) |
	       json_set_number(report, "direct_copied_bytes", totals.copied_bytes) |
	       json_set_number(report, "direct_buffer_bytes", totals.buffer_bytes) |
	       json_set_number(report, "direct_fences", totals.fences);
}

static int add_checksums(json_t *report, const struct s3_status *s3)
{
	return json_object_set_new(report, "checksums_warning",
				   json_string(s3->ignores_checksums ? S3_CHECKSUM_GAP : ""));
}

static int add_conditions(json_t *report, struct s3 *s3)
{
	struct condition_finding findings[CONDITION_COUNT];
	json_t *all = json_object();
	struct strbuf gaps = { 0 };
	int ret = 0;

	s3_conditions(s3, findings);
	for (unsigned i = 0; i < CONDITION_COUNT; i++) {
		const char *op = store_op_name(conditions_all[i].op);

		if (!json_object_get(all, op))
			ret |= json_object_set_new(all, op, json_object());
		ret |= json_object_set_new(
			json_object_get(all, op),
			report_condition_field(conditions_all[i].if_absent),
			json_string(condition_support_name(findings[i].support)));
	}
	conditions_describe_gaps(findings, &gaps);
	if (gaps.len)
		strbuf_puts(&gaps, "; " CONDITION_GAP_COST);
	ret |= json_object_set_new(report, "conditions", all) |
	       json_object_set_new(report, "conditions_warning", json_string(strbuf_str(&gaps))) |
	       strbuf_error(&gaps);
	strbuf_free(&gaps);
	return ret;
}

static json_t *describe_server(const struct s3_server_status *server)
{
	return json_pack("{so sb ss so sI}", "name", json_text(server->name), "up", server->up,
			 "transport", server->tokens.transport, "reason",
			 json_text(server->tokens.reason.msg), "requests",
			 (json_int_t)server->attempts);
}

static int add_servers(json_t *report, struct s3 *s3)
{
	struct s3_server_status servers[S3_SERVERS_MAX];
	size_t count = s3_servers(s3, servers), up = 0;
	json_t *list = json_array();
	int ret = 0;

	for (size_t i = 0; i < count; i++) {
		up += servers[i].up;
		ret |= json_array_append_new(list, describe_server(&servers[i]));
	}
	return ret | json_object_set_new(report, "servers", list) |
	       json_set_number(report, "servers_up", up) |
	       json_set_number(report, "servers_down", count - up);
}

static int add_latency(json_t *report, const struct s3_status *s3)
{
	json_t *all = json_object();
	int ret = 0;

	for (enum store_op op = 0; op < STORE_OPS; op++)
		ret |= json_object_set_new(all, store_op_name(op), json_latency(&s3->latency[op]));
	return ret | json_object_set_new(report, "latency", all);
}

static int add_private_error(json_t *report, const char *name, const struct err *error,
			     uid_t caller_uid)
{
	bool shown = !caller_uid || caller_uid == geteuid() || !*error->msg;

	return json_object_set_new(report, name,
				   json_text(shown ? error->msg : "(shown to the mount's owner)"));
}

/*
 * Remove one server from the report, to shorten it. Servers that are down matter most, so they are
 * removed last. Return: false if there was none left to remove.
 */
static bool omit_a_server(json_t *report)
{
	json_t *list = json_object_get(report, "servers");
	size_t i = json_array_size(list);

	while (i && !json_is_true(json_object_get(json_array_get(list, i - 1), "up")))
		i--;
	return json_array_remove(list, (i ?: json_array_size(list)) - 1) == 0;
}

/*
 * Write the report into the ioctl's fixed buffer. If it is too long, drop servers and then long
 * strings until it fits. Length must not make this fail, because "s3rdmafs umount" depends on the
 * report.
 */
static int serialise(json_t *report, struct status_text *out)
{
	static const char *const long_fields[] = { "last_error", "last_failed_file", "cache_dir",
						   "kept_dir",	 "source",	     "endpoint" };

	for (size_t i = 0;;) {
		size_t len = json_dumpb(report, out->json, sizeof(out->json), JSON_COMPACT);

		if (!len)
			return -ENOMEM;
		if (len < sizeof(out->json)) {
			memset(out->json + len, 0, sizeof(out->json) - len);
			return 0;
		}
		if (omit_a_server(report))
			continue;
		if (i == ARRAY_SIZE(long_fields) ||
		    json_object_set_new(report, long_fields[i++],
					json_string("(too long to show)")))
			return -EOVERFLOW;
	}
}

int status_report_build(const struct mount *mount, uid_t caller_uid, struct status_text *out)
{
	unsigned abandoned = request_tracker_abandoned_changes(mount);
	struct cache_status cache;
	struct journal_status queue;
	struct s3_status s3;
	struct ns_status ns;
	json_t *report;
	int ret;

	/*
	 * Count the work in progress before reading the counts of failures. In the other order, a
	 * commit that failed between the two readings would appear in neither.
	 */
	ns_status(mount->ns, &ns);
	journal_status(cache_journal(mount->cache), &queue);
	cache_status(mount->cache, &cache);
	s3_status(mount->s3, &s3);
	report = json_pack("{ss so so ss so}", "version", S3RDMAFS_VERSION, "source",
			   json_text(mount->options->source), "endpoint",
			   json_text(mount->options->s3.endpoint), "transport", s3.tokens.transport,
			   "transport_reason", json_text(s3.tokens.reason.msg));
	if (add_disk(report, mount->options->disk.dir, &cache.disk) ||
	    add_passthrough(report, mount->passthrough) || add_numbers(report, &s3, &cache, &ns) ||
	    json_set_number(report, "background_changes", abandoned + ns.releases) ||
	    add_kept(report, mount) || add_queue(report, mount, &queue) ||
	    add_conditions(report, mount->s3) || add_checksums(report, &s3) ||
	    add_direct_path(report, mount->direct) || add_locks(report, mount) ||
	    add_private_error(report, "last_error", &s3.last_error, caller_uid) ||
	    add_private_error(report, "last_failed_file", &cache.last_failed_file, caller_uid) ||
	    json_object_set_new(report, "ttl", json_ttl(mount->options->ttl)) ||
	    add_latency(report, &s3) || add_servers(report, mount->s3))
		ret = -ENOMEM;
	else
		ret = serialise(report, out);
	json_decref(report);
	return ret;
}
