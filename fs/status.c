#include "status.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "config.h"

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

static int add_numbers(json_t *report, const struct s3_status *s3, const struct cache_status *cache)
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
		{ "spill_write_bytes", 0 }, /* there is no disk tier */
		{ "spill_read_bytes", 0 },
		{ "pool_bytes", cache->pool_bytes },
		{ "pool_used_bytes", cache->pool_used_bytes },
		{ "registered_bytes", cache->registered_bytes },
		{ "quarantined_bytes", cache->quarantined_bytes },
		{ "fences", cache->fences },
		{ "retries", s3->retries },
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
	return ret | json_object_set_new(report, "requests", requests);
}

int status_collect(const struct mount *mount, struct status_text *out)
{
	struct cache_status cache;
	struct s3_status s3;
	json_t *report;
	size_t len = 0;

	s3_status(mount->s3, &s3);
	cache_status(mount->cache, &cache);
	report = json_pack("{ss so so ss so}", "version", S3RDMAFS_VERSION, "source",
			   json_text(mount->options->source), "endpoint",
			   json_text(mount->options->s3.endpoint), "transport", s3.transport,
			   "transport_reason", json_text(s3.reason.msg));
	memset(out, 0, sizeof(*out));
	if (add_numbers(report, &s3, &cache) == 0)
		len = json_dumpb(report, out->json, sizeof(out->json), JSON_COMPACT);
	json_decref(report);
	if (!len)
		return -ENOMEM;
	return len < sizeof(out->json) ? 0 : -EOVERFLOW;
}

static int fetch(const char *path, json_t **out, struct err *err)
{
	struct status_text text = { 0 };
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ret;

	if (fd < 0)
		return err_sys(err, "\"%s\"", path);
	ret = ioctl(fd, STATUS_IOCTL, &text) ? err_sys(err, "\"%s\"", path) : 0;
	close(fd);
	if (ret == -ENOTTY || ret == -ENOSYS || ret == -EINVAL)
		return err_set(err, ret, "\"%s\" is not an s3rdmafs mount", path);
	if (ret)
		return ret;
	*out = json_loadb(text.json, strnlen(text.json, sizeof(text.json)), 0, NULL);
	return *out ? 0 : err_set(err, -EBADMSG, "\"%s\" gave no readable status", path);
}

static const char *text_of(const json_t *report, const char *name)
{
	const char *text = json_string_value(json_object_get(report, name));

	return text ? text : "";
}

static void print_size(const json_t *report, const char *name, const char *after)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
	double size = json_number_value(json_object_get(report, name));
	size_t unit = 0;

	for (; size >= KIB && unit < ARRAY_SIZE(units) - 1; unit++)
		size /= KIB;
	printf("%.*f %s%s", unit ? 1 : 0, size, units[unit], after);
}

static void print_for_people(json_t *report)
{
	json_t *requests = json_object_get(report, "requests");
	const char *reason = text_of(report, "transport_reason");

	printf("source     %s at %s\n", text_of(report, "source"), text_of(report, "endpoint"));
	printf("transport  %s", text_of(report, "transport"));
	printf(*reason ? " (%s)\n" : "%s\n", reason);
	printf("read       ");
	print_size(report, "rdma_get_bytes", " by RDMA, ");
	print_size(report, "http_get_bytes", " by HTTP\nwritten    ");
	print_size(report, "rdma_put_bytes", " by RDMA, ");
	print_size(report, "http_put_bytes", " by HTTP\nunsaved    ");
	print_size(report, "dirty_bytes", "\nmemory     ");
	print_size(report, "pool_used_bytes", " of ");
	print_size(report, "pool_bytes", "\nrequests   ");
	for (void *each = json_object_iter(requests); each;
	     each = json_object_iter_next(requests, each)) {
		json_int_t count = json_integer_value(json_object_iter_value(each));

		if (count)
			printf("%" JSON_INTEGER_FORMAT " %s, ", count, json_object_iter_key(each));
	}
	printf("%" JSON_INTEGER_FORMAT " retried\n",
	       json_integer_value(json_object_get(report, "retries")));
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
