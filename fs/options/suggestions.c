#include "suggestions.h"

#include <string.h>

#include "base/did_you_mean.h"
#include "mount.h"
#include "table.h"

/* Options of s3fs, Mountpoint and other filesystems, and what to use here instead. */
static const struct {
	const char *name, *advice;
} foreign_options[] = {
	{ "url", "use endpoint=" },
	{ "host", "use endpoint=" },
	{ "use_path_request_style", "use addressing=path" },
	{ "force-path-style", "use addressing=path" },
	{ "passwd_file", "use credentials_file=, which takes AWS's format" },
	{ "iam_role", "use imds" },
	{ "public_bucket", "use anonymous" },
	{ "no-sign-request", "use anonymous" },
	{ "use_cache", "use cache_dir=" },
	{ "max-cache-size", "use cache_size=" },
	{ "multipart_size", "use part_size=" },
	{ "stat_cache_expire", "use ttl=" },
	{ "metadata-ttl", "use ttl=" },
	{ "retries", "use timeout=" },
	{ "readwrite_timeout", "use timeout=" },
	{ "max_dirty_data", "use mem=" },
	{ "enable_content_md5", "leave it out, as checksum= is on by default" },
	{ "parallel_count", "leave it out, as that is found by itself" },
	{ "no_check_certificate", "use ca_bundle= to trust the store's certificate" },
	{ "setuid", "use the type fuse.s3rdmafs, which has it" },
	{ "drop_privileges", "use the type fuse.s3rdmafs, which has it" },
	{ "use_sse", "use sse=" },
	{ "read-only", "use ro" },
	{ "allow_root", "use allow_other" },
	{ "dbglevel", "use log_level=" },
	{ "prefix", "give the source as BUCKET/PREFIX" },
	{ "allow-delete", "leave it out, as that is always allowed" },
	{ "allow-overwrite", "leave it out, as that is always allowed" },
	{ "use_xattr", "leave it out, as they always work" },
	{ "sync", "leave it out: files are stored at close and fsync" },
	{ "strictatime", "leave it out: a read never changes a file's times" },
	{ "remount", "unmount, and mount again with the new options" },
};

static const char *nearest_to(const char *name)
{
	struct spelling spelling = { .typed = name };

	for (const struct option_group *group = option_groups; group->title; group++)
		for (const struct option_spec *spec = group->specs; spec->name; spec++)
			spelling_consider(&spelling, spec->name);
	for (const char *const *spec = ignored_options; *spec; spec++)
		spelling_consider(&spelling, *spec);
	return spelling.nearest;
}

int option_report_unknown(const char *name, struct err *err)
{
	const char *nearest = nearest_to(name);
	const struct option_spec *spec = option_find(nearest ?: "");

	for (size_t i = 0; i < ARRAY_SIZE(foreign_options); i++)
		if (strcmp(name, foreign_options[i].name) == 0)
			return err_set(err, -EINVAL, "there is no option \"%s\"; %s", name,
				       foreign_options[i].advice);
	if (nearest)
		return err_set(err, -EINVAL, "unknown option \"%s\"; did you mean %s%s?", name,
			       nearest, spec && spec->value_syntax ? "=" : "");
	return err_set(err, -EINVAL, "unknown option \"%s\"", name);
}
