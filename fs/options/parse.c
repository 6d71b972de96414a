#include "options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "hostmem.h"

#define DEFAULT_MEM GIB
#define DEFAULT_PART_SIZE (8 * MIB)
#define DEFAULT_TTL SEC
#define DEFAULT_TIMEOUT (60 * SEC)
#define TIMEOUT_MAX (86400 * SEC)

/* Return: a copy that lasts as long as @options, or NULL. */
static char *keep(struct options *options, const char *text, size_t len)
{
	fields_addn(&options->strings, "", 0, text, len);
	if (fields_error(&options->strings))
		return NULL;
	return options->strings.items[options->strings.count - 1].value;
}

static bool is_plain_name(const char *name)
{
	if (!isalnum((unsigned char)*name))
		return false;
	while (isalnum((unsigned char)*name) || (*name && strchr("-._", *name)))
		name++;
	return !*name;
}

/* The setters return whether the value is a good one. */
static bool set_endpoint(struct options *options, const char *value)
{
	options->s3.endpoint = value;
	return *value;
}

static bool set_region(struct options *options, const char *value)
{
	options->s3.region = value;
	return *value;
}

static bool set_rdma(struct options *options, const char *value)
{
	options->rdma_off = strcmp(value, "off") == 0;
	options->fabric = fabric_by_name(value);
	return options->rdma_off || options->fabric || strcmp(value, "auto") == 0;
}

static bool parse_u32(const char *value, unsigned base, uint32_t max, uint32_t *out)
{
	uint64_t number;

	if (parse_digits(value, strlen(value), base, &number) || number > max)
		return false;
	*out = number;
	return true;
}

static bool parse_decimal_or_hex(const char *value, uint64_t max, uint64_t *out)
{
	bool hex = strncasecmp(value, "0x", 2) == 0;

	value += hex ? 2 : 0;
	return parse_digits(value, strlen(value), hex ? 16 : 10, out) == 0 && *out <= max;
}

static bool set_rdma_addr(struct options *options, const char *value)
{
	return net_addr_parse(value, 0, &options->rdma.addr) == 0;
}

static bool set_rdma_dev(struct options *options, const char *value)
{
	options->rdma.device = value;
	return *value;
}

static bool set_rdma_port(struct options *options, const char *value)
{
	uint64_t port = 0;
	bool valid = parse_decimal_or_hex(value, UINT8_MAX, &port) && port;

	options->rdma.port = port;
	return valid;
}

static bool set_gid_index(struct options *options, const char *value)
{
	uint64_t index = 0;
	bool valid = parse_decimal_or_hex(value, UINT8_MAX, &index);

	options->rdma.gid_index = index;
	return valid;
}

static bool set_dc_key(struct options *options, const char *value)
{
	return parse_decimal_or_hex(value, UINT64_MAX, &options->rdma.dc_key);
}

/* With "rdma" in its name, it is none of those that mean something else to S3. */
static bool set_rdma_header(struct options *options, const char *value)
{
	options->rdma.token_header = value;
	return is_plain_name(value) && strcasestr(value, "rdma");
}

static bool set_rdma_allow(struct options *options, const char *value)
{
	return subnets_parse(&options->rdma.allowed, value) == 0;
}

static bool set_rdma_connections(struct options *options, const char *value)
{
	return parse_u32(value, 10, UINT16_MAX, &options->rdma.connections) &&
	       options->rdma.connections;
}

static bool set_mem(struct options *options, const char *value)
{
	return parse_size(value, &options->mem) == 0 && options->mem && options->mem <= 64 * TIB;
}

static bool set_part_size(struct options *options, const char *value)
{
	return parse_size(value, &options->part_size) == 0 &&
	       options->part_size >= CACHE_PART_MIN && options->part_size <= CACHE_PART_MAX &&
	       options->part_size % CACHE_PART_UNIT == 0;
}

static bool set_cache_dir(struct options *options, const char *value)
{
	options->disk.dir = value;
	return *value;
}

static bool set_cache_size(struct options *options, const char *value)
{
	return parse_size(value, &options->disk.size) == 0 &&
	       options->disk.size >= CACHE_SIZE_MIN && options->disk.size <= CACHE_SIZE_MAX;
}

static bool set_io_uring(struct options *options, const char *value)
{
	options->disk.no_uring = strcmp(value, "off") == 0;
	return options->disk.no_uring || strcmp(value, "on") == 0;
}

static bool set_checksum(struct options *options, const char *value)
{
	options->s3.checksum = checksum_by_name(value);
	options->checksum_given = true;
	return options->s3.checksum == CHECKSUM_CRC32C ||
	       options->s3.checksum == CHECKSUM_CRC64NVME || strcmp(value, "off") == 0;
}

static bool set_ttl(struct options *options, const char *value)
{
	return parse_seconds(value, &options->ttl) == 0;
}

static bool set_timeout(struct options *options, const char *value)
{
	return parse_seconds(value, &options->s3.timeout) == 0 && options->s3.timeout >= SEC &&
	       options->s3.timeout <= TIMEOUT_MAX;
}

static bool set_uid(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_UID;
	return parse_u32(value, 10, UINT32_MAX - 1, &options->owner.uid);
}

static bool set_gid(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_GID;
	return parse_u32(value, 10, UINT32_MAX - 1, &options->owner.gid);
}

static bool set_umask(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_MODE;
	return parse_u32(value, 8, 0777, &options->owner.umask);
}

static bool set_attrs(struct options *options, const char *value)
{
	options->attrs = strcmp(value, "on") == 0;
	return options->attrs || strcmp(value, "off") == 0;
}

static const struct setting {
	const char *name;
	bool (*set)(struct options *options, const char *value);
	const char *wanted;
} settings[] = {
	{ "endpoint", set_endpoint, "a URL" },
	{ "region", set_region, "a region's name" },
	{ "rdma", set_rdma, "auto, off, dc, rc or ucx" },
	{ "rdma_dev", set_rdma_dev, "a device's name, such as mlx5_0" },
	{ "rdma_port", set_rdma_port, "a port's number, from 1 to 255" },
	{ "gid_index", set_gid_index, "a number from 0 to 255" },
	{ "dc_key", set_dc_key, "a number of up to 64 bits, in decimal or as 0x and hex" },
	{ "rdma_header", set_rdma_header,
	  "a header's name with \"rdma\" in it, such as x-rdma-info" },
	{ "rdma_allow", set_rdma_allow, "addresses or subnets, such as 192.0.2.0/24+2001:db8::1" },
	{ "rdma_connections", set_rdma_connections, "a number from 1 to 65535" },
	{ "rdma_addr", set_rdma_addr, "an IPv4 or IPv6 address" },
	{ "mem", set_mem, "a size, such as 512M" },
	{ "part_size", set_part_size, "a whole number of MiB from 5M to 1G" },
	{ "cache_dir", set_cache_dir, "a directory" },
	{ "cache_size", set_cache_size, "a size from 16M to 512T" },
	{ "io_uring", set_io_uring, "on or off" },
	{ "checksum", set_checksum, "crc32c, crc64nvme or off" },
	{ "ttl", set_ttl, "seconds, or inf" },
	{ "timeout", set_timeout, "seconds, from 1 to 86400" },
	{ "uid", set_uid, "a user's number" },
	{ "gid", set_gid, "a group's number" },
	{ "umask", set_umask, "an octal mask, such as 022" },
	{ "attrs", set_attrs, "on or off" },
};

static bool set_flag(struct options *options, const char *name)
{
	if (strcmp(name, "ro") == 0 || strcmp(name, "rw") == 0)
		options->read_only = strcmp(name, "ro") == 0;
	else if (strcmp(name, "allow_other") == 0)
		options->allow_other = true;
	else if (strcmp(name, "debug") == 0)
		options->debug = true;
	else
		return false;
	return true;
}

static const struct setting *find_setting(const char *name)
{
	for (const struct setting *s = settings; s < settings + ARRAY_SIZE(settings); s++)
		if (strcmp(s->name, name) == 0)
			return s;
	return NULL;
}

/* @name is the option's or the variable's. */
static int apply(struct options *options, const struct setting *setting, const char *name,
		 const char *value, struct err *err)
{
	if (setting->set(options, value))
		return 0;
	/* A key that is mistyped is still most of a secret. */
	return err_set(err, -EINVAL, "%s=%s: expected %s", name,
		       setting->set == set_dc_key ? "..." : value, setting->wanted);
}

static int set_option(struct options *options, char *value, struct err *err)
{
	const char *name = strsep(&value, "=");
	const struct setting *setting = find_setting(name);

	if (setting && !value)
		return err_set(err, -EINVAL, "option %s needs a value: %s", name, setting->wanted);
	if (setting)
		return apply(options, setting, name, value, err);
	if (!set_flag(options, name))
		return err_set(err, -EINVAL, "unknown option \"%s\"; see s3rdmafs --help", name);
	return value ? err_set(err, -EINVAL, "option %s takes no value", name) : 0;
}

static int set_options(struct options *options, const char *list, struct err *err)
{
	char *rest;
	int ret = 0;

	if (!list)
		return err_set(err, -EINVAL, "-o needs a list of options");
	rest = keep(options, list, strlen(list));
	if (!rest)
		return err_nomem(err);
	while (rest && !ret) {
		char *option = strsep(&rest, ",");

		ret = *option ? set_option(options, option, err) : 0;
	}
	return ret;
}

static int parse_arguments(int argc, char *const *argv, bool mounting, struct options *options,
			   struct err *err)
{
	int ret = 0;

	for (int i = 0; i < argc && !ret; i++) {
		const char *arg = argv[i];

		if (strcmp(arg, "-f") == 0)
			options->foreground = true;
		else if (strcmp(arg, "-o") == 0)
			ret = set_options(options, ++i < argc ? argv[i] : NULL, err);
		else if (skip_prefix(arg, "-o"))
			ret = set_options(options, arg + 2, err);
		else if (*arg == '-' || options->mountpoint)
			ret = err_set(err, -EINVAL, "unexpected \"%s\"; see s3rdmafs --help", arg);
		else
			*(options->source ? &options->mountpoint : &options->source) = arg;
	}
	if (!ret && (!options->source || mounting != !!options->mountpoint))
		ret = err_set(err, -EINVAL,
			      "expected s3://BUCKET and %s mount point; see s3rdmafs --help",
			      mounting ? "a" : "no");
	return ret;
}

static int parse_source(struct options *options, struct err *err)
{
	const char *bucket = skip_prefix(options->source, "s3://"), *prefix;
	char *copy;
	size_t len;

	if (!bucket)
		return err_set(err, -EINVAL, "\"%s\": expected s3://BUCKET[/PREFIX]",
			       options->source);
	prefix = strchrnul(bucket, '/');
	options->s3.bucket = keep(options, bucket, prefix - bucket);
	prefix += strspn(prefix, "/");
	for (len = strlen(prefix); len && prefix[len - 1] == '/';)
		len--;
	copy = keep(options, prefix, len + 1);
	if (!copy)
		return err_nomem(err);
	copy[len] = len ? '/' : '\0';
	options->s3.prefix = copy;
	if (!is_plain_name(options->s3.bucket))
		return err_set(err, -EINVAL, "\"%s\" is not a bucket's name", options->s3.bucket);
	return utf8_valid(copy) ? 0 : err_set(err, -EINVAL, "the prefix is not valid UTF-8");
}

/* @chosen if there is one, or else the variable @name, which counts as unset if it is empty. */
static const char *or_env(const char *chosen, const char *name)
{
	const char *value = chosen ? chosen : getenv(name);

	return value && *value ? value : NULL;
}

/* versitygw's users have these set already. They come first, so that options beat them. */
static int read_rdma_variables(struct options *options, struct err *err)
{
	static const struct {
		const char *name, *option;
	} variables[] = {
		{ "VGWRDMA_RDMA_DEV", "rdma_dev" },
		{ "VGWRDMA_RDMA_PORT", "rdma_port" },
		{ "VGWRDMA_GID_INDEX", "gid_index" },
		{ "VGWRDMA_DC_KEY", "dc_key" },
	};
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(variables) && !ret; i++) {
		const char *name = variables[i].name, *value = or_env(NULL, name);

		if (value)
			ret = apply(options, find_setting(variables[i].option), name, value, err);
	}
	return ret;
}

static int read_environment(struct options *options, struct err *err)
{
	struct s3_config *s3 = &options->s3;

	s3->access_key = or_env(NULL, "AWS_ACCESS_KEY_ID");
	s3->secret_key = or_env(NULL, "AWS_SECRET_ACCESS_KEY");
	s3->session_token = or_env(NULL, "AWS_SESSION_TOKEN");
	s3->ca_bundle = or_env(NULL, "AWS_CA_BUNDLE");
	s3->endpoint = or_env(or_env(s3->endpoint, "AWS_ENDPOINT_URL_S3"), "AWS_ENDPOINT_URL");
	s3->region = or_env(or_env(s3->region, "AWS_REGION"), "AWS_DEFAULT_REGION");
	if (!s3->region)
		s3->region = "us-east-1";
	if (!is_plain_name(s3->region))
		return err_set(err, -EINVAL, "\"%s\" is not a region's name", s3->region);
	if (!s3->endpoint) {
		fields_addf(&options->strings, "endpoint", "https://s3.%s.amazonaws.com",
			    s3->region);
		s3->endpoint = fields_get(&options->strings, "endpoint");
	}
	return s3->endpoint ? 0 : err_nomem(err);
}

/* A bucket's name has no slash, and the length tells where the endpoint ends. */
static int name_origin(struct options *options, struct err *err)
{
	const struct s3_config *s3 = &options->s3;
	int len = strlen(s3->endpoint);

	while (len && s3->endpoint[len - 1] == '/')
		len--;
	fields_addf(&options->strings, "origin", "%d:%.*s/%s/%s", len, len, s3->endpoint,
		    s3->bucket, s3->prefix);
	options->disk.origin = fields_get(&options->strings, "origin");
	return options->disk.origin ? 0 : err_nomem(err);
}

static int size_pool(struct options *options, struct err *err)
{
	uint64_t least = cache_min_mem(options->part_size);

	if (!options->mem)
		options->mem = MAX(align_down(MIN(DEFAULT_MEM, host_memory() / 4), MIB), least);
	if (options->mem < least)
		return err_set(err, -EINVAL,
			       "mem must be at least %" PRIu64 "M for parts of %" PRIu64 "M",
			       least / MIB, options->part_size / MIB);
	return 0;
}

static int parse(int argc, char *const *argv, bool mounting, struct options *out, struct err *err)
{
	int ret;

	*out = (struct options){
		.s3 = { .checksum = CHECKSUM_CRC32C, .timeout = DEFAULT_TIMEOUT },
		.rdma = FABRIC_SETTINGS_DEFAULT,
		.part_size = DEFAULT_PART_SIZE,
		.ttl = DEFAULT_TTL,
		.owner = { .uid = getuid(), .gid = getgid(), .umask = 022 },
		.attrs = true,
	};
	ret = read_rdma_variables(out, err);
	if (!ret)
		ret = parse_arguments(argc, argv, mounting, out, err);
	if (!ret)
		ret = parse_source(out, err);
	if (!ret)
		ret = size_pool(out, err);
	if (!ret)
		ret = read_environment(out, err);
	return ret ? ret : name_origin(out, err);
}

int options_parse(int argc, char *const *argv, struct options *out, struct err *err)
{
	int ret = parse(argc, argv, true, out, err);

	return ret ? ret : options_check_credentials(out, err);
}

int options_parse_for_doctor(int argc, char *const *argv, struct options *out, struct err *err)
{
	return parse(argc, argv, false, out, err);
}

int options_check_credentials(const struct options *options, struct err *err)
{
	if (options->s3.access_key && options->s3.secret_key)
		return 0;
	return err_set(err, -EINVAL,
		       "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

void options_free(struct options *options)
{
	fields_free(&options->strings);
}
