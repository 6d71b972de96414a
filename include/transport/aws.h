/*
 * aws.h: where a store is and where its keys come from, as the AWS tools would find out.
 * docs/credentials.md has the order.
 *
 * Threading: the settings are found before any thread starts, and never change.
 */
#pragma once

#include <time.h>

#include "base/err.h"
#include "base/fields.h"

#define AWS_NAME_SIZE 256

enum aws_addressing {
	AWS_ADDRESSING_UNSET, /* in the end, the same as auto */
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

/* How to get keys. Paths are absolute. */
struct aws_source {
	enum aws_source_kind kind;
	char name[AWS_NAME_SIZE]; /* for people, to follow "from"; it holds no secret */

	const char *access_key, *secret_key; /* ENVIRONMENT */
	const char *token;		     /* ENVIRONMENT, CONTAINER; may be NULL */

	/* FILE: the file. PROCESS: the program. WEB_IDENTITY, CONTAINER: the token's file. */
	const char *path;
	const char *profile; /* FILE */
	bool in_config;	     /* FILE: it is not the credentials file */
	struct fields words; /* PROCESS: its arguments. ROLE, WEB_IDENTITY: the form for STS */

	/* The server, for the kinds that have one, and the setting that says where it is. */
	const char *origin, *target, *url_from;
	const char *region;	 /* ROLE */
	struct aws_source *base; /* ROLE: whose keys assume it */

	struct fields strings; /* owns those above */
};

/* What the command line says. Zero leaves a choice to the environment and the files. */
struct aws_options {
	const char *profile, *credentials_file, *config_file;
	const char *endpoint, *region, *ca_bundle;
	enum aws_addressing addressing;
	bool anonymous, imds;
};

struct aws_settings {
	const char *endpoint, *region;
	const char *ca_bundle;			    /* or NULL for the system's */
	const char *endpoint_from, *ca_bundle_from; /* the option, variable or line, for advice */
	enum aws_addressing addressing;
	struct aws_source *source; /* or NULL, */
	struct err no_source;	   /* for this reason */
	struct fields strings;	   /* owns those above */
};

/*
 * Reads the files, but runs nothing and sends nothing. That there is no usable source of keys is
 * no failure. Call aws_settings_free() whatever the result.
 */
int aws_settings_find(const struct aws_options *options, struct aws_settings *out, struct err *err);
void aws_settings_free(struct aws_settings *settings);

enum aws_addressing aws_addressing_by_name(const char *name); /* UNSET if it is none */

/* Get keys once, within @limit, and drop them. *@expire_at is 0 if they never expire. */
int aws_source_try(const struct aws_source *source, const char *ca_bundle, int64_t limit,
		   time_t *expire_at, struct err *err);
