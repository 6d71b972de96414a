#include "options.h"

#include <string.h>

#include "cache.h"
#include "mount.h"
#include "parse.h"
#include "rdma.h"
#include "store.h"
#include "usage_error.h"

/*
 * Return: whether @arg is a group of single-letter flags. mount(8) may pass its helper -s (sloppy),
 * -f (fake), -n (no mtab) and -v (verbose), of which only -f has an effect. When the user runs us
 * directly, -f means foreground.
 */
static bool take_flags(struct options *options, enum options_mode mode, const char *arg)
{
	const char *letters = mode == OPTIONS_HELPER ? "sfnv" : "f";

	if (*arg != '-' || !arg[1] || arg[1 + strspn(arg + 1, letters)])
		return false;
	if (strchr(arg, 'f'))
		*(mode == OPTIONS_HELPER ? &options->fake : &options->foreground) = true;
	return true;
}

static int passed_fd_of(const char *mountpoint)
{
	const char *number = skip_prefix(mountpoint ?: "", "/dev/fd/");
	uint32_t fd;

	return number && option_parse_u32(number, 10, INT_MAX, &fd) ? (int)fd : -1;
}

static int parse_arguments(int argc, char *const *argv, enum options_mode mode,
			   struct options *options, struct err *err)
{
	bool mounting = mode != OPTIONS_DOCTOR;
	int ret = 0;

	for (int i = 0; i < argc && !ret; i++) {
		const char *arg = argv[i];

		if (take_flags(options, mode, arg))
			continue;
		if (strcmp(arg, "-o") == 0)
			ret = option_apply_list(options, ++i < argc ? argv[i] : NULL, err);
		else if (skip_prefix(arg, "-o"))
			ret = option_apply_list(options, arg + 2, err);
		else if (skip_prefix(arg, "--") || (options->mountpoint && strchr(arg, '=')))
			ret = err_set(err, -EINVAL, "unexpected \"%.*s\"; options go after -o",
				      (int)strcspn(arg, "="), arg);
		else if (*arg == '-' || options->mountpoint)
			ret = err_set(err, -EINVAL, "unexpected \"%s\"", arg);
		else
			*(options->source ? &options->mountpoint : &options->source) = arg;
	}
	options->passed_fd = passed_fd_of(options->mountpoint);
	if (!ret && (!options->source || mounting != !!options->mountpoint))
		ret = err_set(err, -EINVAL, "expected s3://BUCKET and %s mount point",
			      mounting ? "a" : "no");
	return ret;
}

static int set_prefix(struct options *options, const char *prefix, struct err *err)
{
	size_t len;
	char *copy;

	prefix += strspn(prefix, "/");
	for (len = strlen(prefix); len && prefix[len - 1] == '/';)
		len--;
	copy = options_copy_string(options, prefix, len + 1);
	if (!copy)
		return err_nomem(err);
	copy[len] = len ? '/' : '\0';
	options->s3.prefix = copy;
	return utf8_valid(copy) ? 0 : err_set(err, -EINVAL, "the prefix is not valid UTF-8");
}

/*
 * Split the source into bucket and prefix. "s3://" is optional, and "/" or ":" precedes the prefix.
 */
static int parse_source(struct options *options, struct err *err)
{
	const char *bucket = options->source + (strncasecmp(options->source, "s3://", 5) ? 0 : 5);
	const char *rest = bucket + strcspn(bucket, "/:");

	/* The message does not quote the URL, because it may contain a password. */
	if (skip_prefix(rest, "://"))
		return err_set(
			err, -EINVAL,
			"the source must be s3://BUCKET[/PREFIX]; a URL goes in -o endpoint=");
	options->s3.bucket = options_copy_string(options, bucket, rest - bucket);
	if (!options->s3.bucket)
		return err_nomem(err);
	if (!option_is_plain_name(options->s3.bucket))
		return err_set(
			err, -EINVAL,
			"\"%s\" names no bucket; the source comes first, as s3://BUCKET[/PREFIX]",
			options->source);
	return set_prefix(options, rest + (*rest == ':'), err);
}

static int parse_command_line(int argc, char *const *argv, enum options_mode mode,
			      struct options *options, struct err *err)
{
	int ret = parse_arguments(argc, argv, mode, options, err) ?: parse_source(options, err);

	if (ret == -EINVAL)
		usage_error_add_hint(err, mode == OPTIONS_DOCTOR ? "doctor" : NULL);
	return ret;
}

int options_parse(int argc, char *const *argv, enum options_mode mode, struct options *out,
		  struct err *err)
{
	int ret;

	*out = (struct options){ 0 };
	store_options_default(out);
	cache_options_default(out);
	mount_options_default(out);
	ret = rdma_options_default(out, err);
	if (!ret)
		ret = parse_command_line(argc, argv, mode, out, err);
	if (!ret)
		ret = store_options_finish(out, err);
	if (!ret)
		ret = cache_options_finish(out, err);
	return ret || mode == OPTIONS_DOCTOR ? ret : options_check_credentials(out, err);
}

void options_free(struct options *options)
{
	store_options_free(options);
	fields_free(&options->strings);
}
