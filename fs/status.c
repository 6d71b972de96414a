#include "status.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"
#include "config.h"
#include "transport/conditions.h"

#define FUSE_SUPER_MAGIC 0x65735546 /* in <linux/magic.h> only from Linux 5.17 */

/* A store's message may be cut short, or not UTF-8 at all. */
static json_t *json_text(const char *text)
{
	struct strbuf encoded = { 0 };
	json_t *value;

	if (utf8_valid(text))
		return json_string(text);
	uri_encode_path(&encoded, text);
	value = json_string(strbuf_str(&encoded));
	strbuf_free(&encoded);
	return value;
}

/* Return: 0 or -1, as jansson does. Its setters take NULL for either object. */
static int set_number(json_t *object, const char *name, uint64_t number)
{
	return json_object_set_new(object, name, json_integer(number));
}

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
		{ "dirty_bytes", cache->dirty_bytes },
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
		{ "throttled", s3->throttled },
		{ "trial_requests", s3->trial_requests },
		{ "token_failures", s3->token_failures },
	};
	json_t *requests = json_object(), *limits = json_object();
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		ret |= set_number(report, numbers[i].name, numbers[i].value);
	for (enum store_op op = 0; op < STORE_OPS; op++)
		ret |= set_number(requests, store_op_name(op), s3->requests[op]);
	for (const enum store_op *op = s3_token_ops; *op != STORE_OPS; op++)
		ret |= set_number(limits, store_op_name(*op), s3->token_limits[*op]);
	ret |= json_object_set_new(report, "token_limits", limits);
	ret |= json_object_set_new(report, "concurrency",
				   json_pack("{si si si}", "names", s3->concurrency.names, "reads",
					     s3->concurrency.reads, "writes",
					     s3->concurrency.writes));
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

static int add_checksums(json_t *report, const struct s3_status *s3)
{
	return json_object_set_new(report, "checksums_warning",
				   json_string(s3->ignores_checksums ? S3_CHECKSUM_GAP : ""));
}

static const char *condition_field(const struct condition *condition)
{
	return condition->if_absent ? "if_none_match" : "if_match";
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
		ret |= json_object_set_new(json_object_get(all, op),
					   condition_field(&conditions_all[i]),
					   json_string(treatment_name(findings[i].treatment)));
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

int status_collect(const struct mount *mount, struct status_text *out)
{
	struct cache_status cache;
	struct s3_status s3;
	struct ns_status ns;
	json_t *report;
	size_t len = 0;

	s3_status(mount->s3, &s3);
	cache_status(mount->cache, &cache);
	ns_status(mount->ns, &ns);
	report = json_pack("{ss so so ss so}", "version", S3RDMAFS_VERSION, "source",
			   json_text(mount->options->source), "endpoint",
			   json_text(mount->options->s3.endpoint), "transport", s3.transport,
			   "transport_reason", json_text(s3.reason.msg));
	memset(out, 0, sizeof(*out));
	if (add_disk(report, mount->options->disk.dir, &cache.disk) == 0 &&
	    add_numbers(report, &s3, &cache, &ns) == 0 && add_conditions(report, mount->s3) == 0 &&
	    add_checksums(report, &s3) == 0)
		len = json_dumpb(report, out->json, sizeof(out->json), JSON_COMPACT);
	json_decref(report);
	if (!len)
		return -ENOMEM;
	return len < sizeof(out->json) ? 0 : -EOVERFLOW;
}

/* To another filesystem or to a device, the number of our ioctl could mean anything. */
int status_fetch(int fd, const char *path, json_t **out, struct err *err)
{
	struct status_text text = { 0 };
	struct statfs fs;
	int ret = -ENOTTY;

	if (fstatfs(fd, &fs))
		return err_sys(err, "\"%s\"", path);
	if (fs.f_type == FUSE_SUPER_MAGIC)
		ret = ioctl(fd, STATUS_IOCTL, &text) ? err_sys(err, "\"%s\"", path) : 0;
	if (ret == -ENOTTY || ret == -ENOSYS || ret == -EINVAL)
		return err_set(err, -ENOTTY, "\"%s\" is not an s3rdmafs mount", path);
	if (ret)
		return ret;
	*out = json_loadb(text.json, strnlen(text.json, sizeof(text.json)), 0, NULL);
	return *out ? 0 : err_set(err, -EBADMSG, "\"%s\" gave no readable status", path);
}

static int fetch(const char *path, json_t **out, struct err *err)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ret;

	if (fd < 0)
		return err_sys(err, "\"%s\"", path);
	ret = status_fetch(fd, path, out, err);
	close(fd);
	return ret;
}

static const char *text_of(const json_t *report, const char *name)
{
	const char *text = json_string_value(json_object_get(report, name));

	return text ? text : "";
}

static long long number_of(const json_t *report, const char *name)
{
	return json_integer_value(json_object_get(report, name));
}

static struct size_text size_of(const json_t *report, const char *name)
{
	return size_text(number_of(report, name));
}

/* Some of the words are a store's. */
static PRINTF_LIKE(2, 3) void print_row(const char *label, const char *fmt, ...)
{
	char text[sizeof(struct status_text)], line[ESCAPED_SIZE(sizeof(text))];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	escape_controls(text, line);
	printf("%-11s%s\n", label, line);
}

static void print_choice(const char *label, const char *choice, const char *reason)
{
	print_row(label, *reason ? "%s (%s)" : "%s%s", choice, reason);
}

static void print_disk(const json_t *report)
{
	const char *dir = text_of(report, "cache_dir");

	print_row("disk", "%s of %s, %s%s", size_of(report, "disk_used_bytes").text,
		  size_of(report, "disk_bytes").text, *dir ? "in " : "for unsaved data only", dir);
	print_row("spilled", "%s written, %s read", size_of(report, "spill_write_bytes").text,
		  size_of(report, "spill_read_bytes").text);
	if (*dir)
		print_row("cached", "%s written, %s read; %lld blocks evicted, %lld damaged",
			  size_of(report, "cache_write_bytes").text,
			  size_of(report, "cache_read_bytes").text,
			  number_of(report, "evicted_blocks"), number_of(report, "damaged_blocks"));
	print_choice("io_uring", json_is_true(json_object_get(report, "io_uring")) ? "on" : "off",
		     text_of(report, "io_uring_reason"));
}

static void print_requests(const json_t *report)
{
	json_t *requests = json_object_get(report, "requests");
	struct strbuf list = { 0 };

	for (void *each = json_object_iter(requests); each;
	     each = json_object_iter_next(requests, each)) {
		const char *op = json_object_iter_key(each);

		if (number_of(requests, op))
			strbuf_printf(&list, "%lld %s, ", number_of(requests, op), op);
	}
	print_row("requests", "%s%lld retried", strbuf_str(&list), number_of(report, "retries"));
	strbuf_free(&list);
}

static void print_throttling(const json_t *report)
{
	const json_t *allowed = json_object_get(report, "concurrency");

	if (number_of(report, "throttled"))
		print_row("throttled",
			  "%lld times; now up to %lld lookups, %lld reads and %lld writes at once",
			  number_of(report, "throttled"), number_of(allowed, "names"),
			  number_of(allowed, "reads"), number_of(allowed, "writes"));
}

static void print_conditions(const json_t *report)
{
	const char *warning = text_of(report, "conditions_warning");
	struct strbuf list = { 0 };

	for (const struct condition *each = conditions_all; each < conditions_all + CONDITION_COUNT;
	     each++) {
		const char *op = store_op_name(each->op);
		const json_t *of_op = json_object_get(json_object_get(report, "conditions"), op);

		if (strcmp(text_of(of_op, condition_field(each)),
			   treatment_name(TREATMENT_ENFORCED)) == 0)
			strbuf_printf(&list, "%s%s on %s", list.len ? ", " : "the store enforces ",
				      condition_header(each), op);
	}
	if (list.len)
		print_row("conditions", "%s", strbuf_str(&list));
	if (*warning || !list.len)
		print_row("conditions", "%s", *warning ? warning : "no write has needed one yet");
	strbuf_free(&list);
}

static void print_for_people(const json_t *report)
{
	print_row("source", "%s at %s", text_of(report, "source"), text_of(report, "endpoint"));
	print_choice("transport", text_of(report, "transport"),
		     text_of(report, "transport_reason"));
	print_row("read", "%s by RDMA, %s by HTTP", size_of(report, "rdma_get_bytes").text,
		  size_of(report, "http_get_bytes").text);
	print_row("written", "%s by RDMA, %s by HTTP", size_of(report, "rdma_put_bytes").text,
		  size_of(report, "http_put_bytes").text);
	print_row("unsaved", "%s", size_of(report, "dirty_bytes").text);
	print_row("memory", "%s of %s", size_of(report, "pool_used_bytes").text,
		  size_of(report, "pool_bytes").text);
	print_disk(report);
	print_requests(report);
	print_throttling(report);
	print_conditions(report);
	if (*text_of(report, "checksums_warning"))
		print_row("checksums", "%s", text_of(report, "checksums_warning"));
}

int status_command(int argc, char *const *argv, struct err *err)
{
	const char *path = NULL;
	bool as_json = false;
	json_t *report;
	int ret;

	for (int i = 0; i < argc; i++) {
		if (strcmp(argv[i], "--json") == 0)
			as_json = true;
		else if (*argv[i] == '-' || path)
			return err_set(err, -EINVAL, "unexpected \"%s\"; see s3rdmafs --help",
				       argv[i]);
		else
			path = argv[i];
	}
	if (!path)
		return err_set(err, -EINVAL, "status needs a mount point");
	ret = fetch(path, &report, err);
	if (ret)
		return ret;
	if (as_json) {
		json_dumpf(report, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_for_people(report);
	}
	json_decref(report);
	return fflush(stdout) ? err_sys(err, "standard output") : 0;
}
