#include "mount.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parse.h"

#define DEFAULT_TTL SEC
#define DEFAULT_LEASE_TERM (20 * SEC)

static bool set_ttl(struct options *options, const char *value)
{
	options->ttl_given = true;
	return parse_duration(value, &options->ttl) == 0;
}

static bool set_uid(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_UID;
	return option_parse_u32(value, 10, UINT32_MAX - 1, &options->owner.uid);
}

static bool set_gid(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_GID;
	return option_parse_u32(value, 10, UINT32_MAX - 1, &options->owner.gid);
}

static bool set_umask(struct options *options, const char *value)
{
	options->owner.forced |= ATTR_MODE;
	return option_parse_u32(value, 8, 0777, &options->owner.umask);
}

static bool set_attrs(struct options *options, const char *value)
{
	options->attrs = strcmp(value, "on") == 0;
	return options->attrs || strcmp(value, "off") == 0;
}

static bool set_locks(struct options *options, const char *value)
{
	options->local_locks = strcmp(value, "local") == 0;
	return options->local_locks || strcmp(value, "bucket") == 0;
}

static bool set_lease(struct options *options, const char *value)
{
	return parse_duration(value, &options->lease_term) == 0 &&
	       options->lease_term >= LEASE_TERM_MIN && options->lease_term <= LEASE_TERM_MAX;
}

static bool set_log_level(struct options *options, const char *value)
{
	return log_level_by_name(value, &options->log_level) == 0;
}

static bool set_debug(struct options *options, const char *value)
{
	options->log_level = LOG_LEVEL_DEBUG;
	return true;
}

static bool set_ro(struct options *options, const char *value)
{
	options->read_only = true;
	return true;
}

static bool set_rw(struct options *options, const char *value)
{
	options->read_only = false;
	return true;
}

static bool set_allow_other(struct options *options, const char *value)
{
	options->allow_other = true;
	return true;
}

static bool set_default_permissions(struct options *options, const char *value)
{
	options->default_permissions = true;
	return true;
}

static bool set_noexec(struct options *options, const char *value)
{
	options->noexec = true;
	return true;
}

static bool set_exec(struct options *options, const char *value)
{
	options->noexec = false;
	return true;
}

const struct option_spec mount_option_specs[] = {
	{ "ttl", "DURATION|inf", set_ttl,
	  "inf, or a duration of up to 68 years, " DURATION_EXAMPLES,
	  "how long names and attributes are cached (default: 1s)" },
	{ "attrs", "on|off", set_attrs, "on or off",
	  "store modes, owners and times (default: on)" },
	{ "locks", "bucket|local", set_locks, "bucket or local",
	  "local: flock and O_EXCL hold on this node only (default: bucket)" },
	{ "lease", "DURATION", set_lease, "a duration from 1s to 1h, such as 60 or 5m",
	  "how long a silent node keeps its locks (default: 20s)" },
	{ "uid", "N", set_uid, "a user's number", "show every file as owned by this user" },
	{ "gid", "N", set_gid, "a group's number", "show every file as owned by this group" },
	{ "umask", "MASK", set_umask, "an octal mask, such as 022",
	  "show every file without these permissions" },
	{ "ro", NULL, set_ro, NULL, "read-only" },
	{ "rw", NULL, set_rw, NULL, NULL },
	{ "allow_other", NULL, set_allow_other, NULL, "let other users in, as the modes allow" },
	{ "default_permissions", NULL, set_default_permissions, NULL,
	  "enforce the modes even without allow_other" },
	{ "noexec", NULL, set_noexec, NULL, "run no program from the mount" },
	{ "exec", NULL, set_exec, NULL, NULL },
	{ "log_level", "LEVEL", set_log_level, LOG_LEVEL_NAMES,
	  "error, warning, info (default) or debug" },
	{ "debug", NULL, set_debug, NULL, "the same as log_level=debug" },
	{ 0 },
};

/*
 * The list includes suid and dev, which mount.fuse3 adds by default. We never honour either, or
 * anyone who can write to the bucket could become root on every node. Even if a parent process
 * makes the mount with those options (see /dev/fd/N), no file shows a set-id bit, and no object is
 * shown as a device.
 */
const char *const ignored_options[] = {
	"defaults", "auto",	  "noauto",  "nofail",	 "_netdev",    "comment",  "user",
	"users",    "nouser",	  "owner",   "group",	 "suid",       "nosuid",   "dev",
	"nodev",    "atime",	  "noatime", "diratime", "nodiratime", "relatime", "norelatime",
	"lazytime", "nolazytime", "async",   "dirsync",	 "nonempty",   NULL,
};

bool option_is_ignored(const char *name)
{
	for (const char *const *spec = ignored_options; *spec; spec++)
		if (strcmp(name, *spec) == 0)
			return true;
	return strncasecmp(name, "x-", 2) == 0;
}

void mount_options_default(struct options *options)
{
	options->ttl = DEFAULT_TTL;
	options->owner = (struct ns_owner){ .uid = getuid(), .gid = getgid(), .umask = 022 };
	options->attrs = true;
	options->lease_term = DEFAULT_LEASE_TERM;
	options->log_level = LOG_LEVEL_INFO;
}

const char *options_why_local_locks(const struct options *options)
{
	if (options->local_locks)
		return "the option locks=local";
	return options->read_only ? "the mount is read-only" : NULL;
}

bool options_enforce_modes(const struct options *options)
{
	return options->allow_other || options->default_permissions || options->passed_fd >= 0;
}
