/* The options that say where the store is, and how to speak to it. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "table.h"

#define DEFAULT_TIMEOUT (60 * SEC)
#define TIMEOUT_MAX (86400 * SEC)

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

static bool set_checksum(struct options *options, const char *value)
{
	options->s3.checksum = checksum_by_name(value);
	options->store.checksum_given = true;
	return options->s3.checksum == CHECKSUM_CRC32C ||
	       options->s3.checksum == CHECKSUM_CRC64NVME || strcmp(value, "off") == 0;
}

static bool set_timeout(struct options *options, const char *value)
{
	return parse_seconds(value, &options->s3.timeout) == 0 && options->s3.timeout >= SEC &&
	       options->s3.timeout <= TIMEOUT_MAX;
}

const struct option_word store_words[] = {
	{ "endpoint", "URL", set_endpoint, "a URL",
	  "the store (default: AWS_ENDPOINT_URL, or else AWS)" },
	{ "region", "NAME", set_region, "a region's name",
	  "(default: AWS_REGION, or else us-east-1)" },
	{ "checksum", "KIND", set_checksum, "crc32c, crc64nvme or off",
	  "crc32c, crc64nvme or off (default: crc32c; crc64nvme on dc)" },
	{ "timeout", "SECONDS", set_timeout, "seconds, from 1 to 86400",
	  "for a request and its retries (default: 60)" },
	{ 0 },
};

void store_options_default(struct options *options)
{
	options->s3 = (struct s3_config){ .checksum = CHECKSUM_CRC32C, .timeout = DEFAULT_TIMEOUT };
}

/* The daemon leaves its working directory. */
static int anchor(struct options *options, const char **path, struct err *err)
{
	char *absolute = *path ? realpath(*path, NULL) : NULL;

	if (!absolute)
		return 0; /* whoever opens it says why */
	*path = options_keep(options, absolute, strlen(absolute));
	free(absolute);
	return *path ? 0 : err_nomem(err);
}

static int read_environment(struct options *options, struct err *err)
{
	struct s3_config *s3 = &options->s3;

	s3->access_key = option_or_env(NULL, "AWS_ACCESS_KEY_ID");
	s3->secret_key = option_or_env(NULL, "AWS_SECRET_ACCESS_KEY");
	s3->session_token = option_or_env(NULL, "AWS_SESSION_TOKEN");
	s3->ca_bundle = option_or_env(NULL, "AWS_CA_BUNDLE");
	s3->endpoint = option_or_env(option_or_env(s3->endpoint, "AWS_ENDPOINT_URL_S3"),
				     "AWS_ENDPOINT_URL");
	s3->region = option_or_env(option_or_env(s3->region, "AWS_REGION"), "AWS_DEFAULT_REGION");
	if (!s3->region)
		s3->region = "us-east-1";
	if (!option_is_plain(s3->region))
		return err_set(err, -EINVAL, "\"%s\" is not a region's name", s3->region);
	if (!s3->endpoint) {
		fields_addf(&options->strings, "endpoint", "https://s3.%s.amazonaws.com",
			    s3->region);
		s3->endpoint = fields_get(&options->strings, "endpoint");
	}
	return s3->endpoint ? 0 : err_nomem(err);
}

int store_options_settle(struct options *options, struct err *err)
{
	return read_environment(options, err) ?: anchor(options, &options->s3.ca_bundle, err);
}

void store_options_free(struct options *options)
{
}

int options_check_credentials(const struct options *options, struct err *err)
{
	if (options->s3.access_key && options->s3.secret_key)
		return 0;
	return err_set(err, -EINVAL,
		       "no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}
