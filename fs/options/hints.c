/* What to tell someone who gives an option that we do not have. */
#include <string.h>

#include "base/spelling.h"
#include "table.h"

/* Those of s3fs, Mountpoint and other filesystems. */
static const struct {
	const char *name, *advice;
} strangers[] = {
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

static const struct option_word *nearest_to(const char *name)
{
	struct spelling spelling = { .typed = name };

	for (const struct option_group *group = option_groups; group->title; group++)
		for (const struct option_word *word = group->words; word->name; word++)
			spelling_consider(&spelling, word->name);
	return spelling.nearest ? option_find(spelling.nearest) : NULL;
}

int option_refuse(const char *name, struct err *err)
{
	const struct option_word *nearest = nearest_to(name);

	for (size_t i = 0; i < ARRAY_SIZE(strangers); i++)
		if (strcmp(name, strangers[i].name) == 0)
			return err_set(err, -EINVAL, "there is no option \"%s\"; %s", name,
				       strangers[i].advice);
	if (nearest)
		return err_set(err, -EINVAL, "unknown option \"%s\"; did you mean %s%s?", name,
			       nearest->name, nearest->form ? "=" : "");
	return err_set(err, -EINVAL, "unknown option \"%s\"; see s3rdmafs --help", name);
}
