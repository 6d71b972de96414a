/*
 * aws.h: finds a store's endpoint and region and the source of its credentials, from the options,
 * the environment and the files in ~/.aws, just as the AWS tools would. docs/credentials.md has the
 * order. "Keys" are one set of credentials: an access key id, a secret, and perhaps a session
 * token.
 *
 * Threading: the settings are found before any thread starts, and never change.
 */
#pragma once

#include <time.h>

#include "base/err.h"
#include "base/fields.h"

#define AWS_NAME_SIZE 256

enum aws_addressing {
	AWS_ADDRESSING_UNSET, /* not chosen; the config files decide, and the default is auto */
	AWS_ADDRESSING_AUTO,
	AWS_ADDRESSING_PATH,
	AWS_ADDRESSING_VIRTUAL,
};

enum aws_source_kind {
	AWS_ANONYMOUS,
	AWS_ENVIRONMENT,
	AWS_FILE,
	AWS_PROCESS,
	AWS_ROLE,
	AWS_WEB_IDENTITY,
	AWS_CONTAINER,
	AWS_INSTANCE,
	AWS_SOURCE_KINDS,
};

/* Where keys come from. A field's comment names the kinds that use it. All paths are absolute. */
struct aws_source {
	enum aws_source_kind kind;
	char name[AWS_NAME_SIZE]; /* for messages, as in "keys from NAME"; has no secret */

	const char *access_key, *secret_key; /* ENVIRONMENT */
	const char *token;		     /* ENVIRONMENT, CONTAINER; may be NULL */

	/* FILE: the profile file. PROCESS: the program. WEB_IDENTITY, CONTAINER: the token file. */
	const char *path;
	const char *profile; /* FILE */
	bool in_config;	     /* FILE: @path is the config file, not the credentials file */
	/*
	 * PROCESS: the command's arguments. ROLE, WEB_IDENTITY: the parameters of the STS request.
	 */
	struct fields words;

	/*
	 * For the kinds that fetch keys over HTTP. @origin is the server's scheme, host and port.
	 * @target is the path and query to request. @url_from names the setting that gave the URL,
	 * for messages.
	 */
	const char *origin, *target, *url_from;
	const char *region;	 /* ROLE */
	struct aws_source *base; /* ROLE: the source of the keys that assume the role */

	struct fields strings; /* owns the strings above */
};

/*
 * The command line's options. If one is NULL or zero, the environment and the AWS files decide that
 * setting.
 */
struct aws_options {
	const char *profile, *credentials_file, *config_file;
	const char *endpoint, *region, *ca_bundle;
	enum aws_addressing addressing;
	bool anonymous, imds;
};

struct aws_settings {
	const char *endpoint, *region;
	const char *ca_bundle; /* NULL to use the system's certificates */
	/* For messages: the option, variable or line of a file that each setting came from. */
	const char *endpoint_from, *ca_bundle_from;
	enum aws_addressing addressing;
	struct aws_source *source; /* NULL if there is no usable source of keys */
	struct err no_source;	   /* why @source is NULL */
	struct fields strings;	   /* owns the strings above */
};

/*
 * Find the settings. This reads the files, but runs no program and sends no request. It succeeds
 * even if there is no usable source of keys. Call aws_settings_free() whatever the result.
 */
int aws_settings_find(const struct aws_options *options, struct aws_settings *out, struct err *err);
void aws_settings_free(struct aws_settings *settings);

/* Return: the addressing style with this name, or AWS_ADDRESSING_UNSET if there is none. */
enum aws_addressing aws_addressing_by_name(const char *name);

/*
 * Test @source: fetch keys once, waiting up to @limit, and discard them. *@expire_at is when they
 * expire, or 0 if they never do.
 */
int aws_source_try(const struct aws_source *source, const char *ca_bundle, int64_t limit,
		   time_t *expire_at, struct err *err);
