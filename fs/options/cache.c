#include "cache.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/host_limits.h"
#include "base/parse.h"

#define DEFAULT_MEM GIB
#define DEFAULT_PART_SIZE (8 * MIB)
#define DEFAULT_LOG_INTERVAL (5 * SEC)

static bool set_mem(struct options *options, const char *value)
{
	return parse_size(value, &options->mem) == 0 && options->mem && options->mem <= 64 * TIB;
}

static bool set_direct_mem(struct options *options, const char *value)
{
	return parse_size(value, &options->direct_mem) == 0 && options->direct_mem <= 64 * TIB;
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
	/*
	 * Refuse a leading "~". The shell does not expand it inside an -o option, so it would name
	 * a directory called "~" and not the user's home.
	 */
	return *value && *value != '~';
}

static bool set_cache_size(struct options *options, const char *value)
{
	return parse_size(value, &options->disk.size) == 0 &&
	       options->disk.size >= CACHE_SIZE_MIN && options->disk.size <= CACHE_SIZE_MAX;
}

static bool set_commit(struct options *options, const char *value)
{
	options->commit_in_background = strcmp(value, "background") == 0;
	return options->commit_in_background || strcmp(value, "close") == 0;
}

static bool set_conflict(struct options *options, const char *value)
{
	options->replace_on_conflict = strcmp(value, "replace") == 0;
	return options->replace_on_conflict || strcmp(value, "fail") == 0;
}

static bool set_log_interval(struct options *options, const char *value)
{
	options->log_interval = 0;
	return strcmp(value, "off") == 0 ||
	       (parse_duration(value, &options->log_interval) == 0 &&
		options->log_interval >= MSEC && options->log_interval != FOREVER);
}

static bool set_io_uring(struct options *options, const char *value)
{
	options->disk.no_uring = strcmp(value, "off") == 0;
	return options->disk.no_uring || strcmp(value, "on") == 0;
}

static bool set_passthrough(struct options *options, const char *value)
{
	options->no_passthrough = strcmp(value, "off") == 0;
	return options->no_passthrough || strcmp(value, "on") == 0;
}

const struct option_spec cache_option_specs[] = {
	{ "mem", "SIZE", set_mem, "a size of up to 64T, such as 512M or 1.5G",
	  "the buffer pool (default: 1G, less on a small host)" },
	{ "direct_mem", "SIZE", set_direct_mem, "a size of up to 64T, or 0 for no direct path",
	  "one user's buffers on the direct path (default: half the RAM)" },
	{ "part_size", "SIZE", set_part_size, "a whole number of MiB from 5M to 1G",
	  "the size of an upload's first 1,000 parts (default: 8M)" },
	{ "cache_dir", "DIR", set_cache_dir, "a directory, with $HOME in the place of ~",
	  "keep what is read on disk, across mounts (default: none)" },
	{ "cache_size", "SIZE", set_cache_size, "a size from 16M to 512T, such as 500G or 1.5T",
	  "the most disk space to use (default: half of what is free)" },
	{ "commit", "close|background", set_commit, "close or background",
	  "background: close does not wait for the store (default: close)" },
	{ "conflict", "fail|replace", set_conflict, "fail or replace",
	  "replace: the last of two writers wins (default: fail)" },
	{ "log_interval", "DURATION|off", set_log_interval,
	  "off, or a duration of at least 1ms, " DURATION_EXAMPLES,
	  "how soon an open log is committed (default: 5s)" },
	{ "io_uring", "on|off", set_io_uring, "on or off",
	  "use io_uring for the local disk (default: on)" },
	{ "passthrough", "on|off", set_passthrough, "on or off",
	  "let the kernel read cached files itself (default: on)" },
	{ 0 },
};

void cache_options_default(struct options *options)
{
	options->part_size = DEFAULT_PART_SIZE;
	options->log_interval = DEFAULT_LOG_INTERVAL;
	options->direct_mem = host_memory() / 2;
}

/*
 * Build the string that identifies this endpoint, bucket and prefix in the disk cache and in kept
 * changes. It is unambiguous, because it starts with the endpoint's length and a bucket's name has
 * no slash. A mount may use an earlier mount's string instead; see cache/origin.h.
 */
static int set_cache_origin(struct options *options, struct err *err)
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

static int set_pool_size(struct options *options, struct err *err)
{
	uint64_t minimum = cache_min_mem(options->part_size);

	if (!options->mem)
		options->mem = MAX(align_down(MIN(DEFAULT_MEM, host_memory() / 4), MIB), minimum);
	if (options->mem < minimum)
		return err_set(err, -EINVAL,
			       "mem must be at least %" PRIu64 "M for parts of %" PRIu64 "M",
			       minimum / MIB, options->part_size / MIB);
	options->s3.mem = options->mem;
	options->sizing = mount_sizing_for(host_cores(), options->mem);
	return 0;
}

int cache_options_finish(struct options *options, struct err *err)
{
	if (options->commit_in_background && !options->disk.dir)
		return err_set(err, -EINVAL,
			       "commit=background needs a cache_dir, where it keeps its journal");
	return set_pool_size(options, err) ?: set_cache_origin(options, err);
}
