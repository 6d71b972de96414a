#include "store.h"

#include <string.h>

#include "base/clock.h"
#include "base/parse.h"

/*
 * Long enough to outlast the death of a MinIO node, after which the locks that the node held can
 * block access to their objects for two minutes.
 */
#define DEFAULT_TIMEOUT (180 * SEC)
#define TIMEOUT_MAX (86400 * SEC)

static bool set_endpoint(struct options *options, const char *value)
{
	return *(options->store.aws.endpoint = value);
}

static bool set_region(struct options *options, const char *value)
{
	return *(options->store.aws.region = value);
}

static bool set_profile(struct options *options, const char *value)
{
	return *(options->store.aws.profile = value);
}

static bool set_credentials_file(struct options *options, const char *value)
{
	return *(options->store.aws.credentials_file = value);
}

static bool set_config_file(struct options *options, const char *value)
{
	return *(options->store.aws.config_file = value);
}

static bool set_ca_bundle(struct options *options, const char *value)
{
	return *(options->store.aws.ca_bundle = value);
}

static bool set_addressing(struct options *options, const char *value)
{
	options->store.aws.addressing = aws_addressing_by_name(value);
	return options->store.aws.addressing;
}

static bool set_anonymous(struct options *options, const char *value)
{
	options->store.aws.anonymous = true;
	return true;
}

static bool set_imds(struct options *options, const char *value)
{
	options->store.aws.imds = true;
	return true;
}

/*
 * Return: the entry of @names that equals @value in any letter case, or NULL. @names ends with
 * NULL.
 */
static const char *spelt_as(const char *const *names, const char *value)
{
	while (*names && strcasecmp(*names, value) != 0)
		names++;
	return *names;
}

/*
 * The names of AWS's storage classes are converted to upper case, because s3fs users write them in
 * lower case. Any other name is passed on as typed, because other stores have classes of their own.
 */
static bool set_storage_class(struct options *options, const char *value)
{
	static const char *const classes[] = {
		"STANDARD", "STANDARD_IA", "ONEZONE_IA",   "INTELLIGENT_TIERING",
		"GLACIER",  "GLACIER_IR",  "DEEP_ARCHIVE", "REDUCED_REDUNDANCY",
		NULL,
	};

	options->s3.storage_class = spelt_as(classes, value) ?: value;
	return option_is_plain_name(value);
}

static bool set_sse(struct options *options, const char *value)
{
	static const char *const kinds[] = { "AES256", "aws:kms", "aws:kms:dsse", NULL };

	options->s3.sse = spelt_as(kinds, value);
	return options->s3.sse;
}

static bool set_sse_kms_key(struct options *options, const char *value)
{
	options->s3.sse_kms_key = value;
	for (const char *p = value; *p; p++)
		if (*p <= ' ' || *p > '~')
			return false;
	return *value;
}

static bool set_requester_pays(struct options *options, const char *value)
{
	options->s3.requester_pays = true;
	return true;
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
	return parse_duration(value, &options->s3.timeout) == 0 && options->s3.timeout >= SEC &&
	       options->s3.timeout <= TIMEOUT_MAX;
}

const struct option_spec store_option_specs[] = {
	{ "endpoint", "URL[+URL...]", set_endpoint, "a URL",
	  "the store (default: AWS_ENDPOINT_URL, the profile's, or AWS)" },
	{ "region", "NAME", set_region, "a region's name",
	  "the region (default: AWS_REGION, the profile's, or us-east-1)" },
	{ "profile", "NAME", set_profile, "a profile's name",
	  "the AWS profile (default: AWS_PROFILE, or default)" },
	{ "credentials_file", "PATH", set_credentials_file, "a file",
	  "AWS's file of keys (default: ~/.aws/credentials)" },
	{ "config_file", "PATH", set_config_file, "a file",
	  "AWS's file of settings (default: ~/.aws/config)" },
	{ "anonymous", NULL, set_anonymous, NULL, "use no keys, for a public bucket" },
	{ "imds", NULL, set_imds, NULL, "ask EC2's instance metadata, if nothing else has keys" },
	{ "ca_bundle", "PATH", set_ca_bundle, "a file",
	  "the authorities to trust for HTTPS (default: the system's)" },
	{ "addressing", "STYLE", set_addressing, "auto, path or virtual",
	  "auto, path or virtual (default: auto, which is virtual on AWS)" },
	{ "storage_class", "CLASS", set_storage_class, "a class, such as STANDARD_IA",
	  "the storage class of the files that are written" },
	{ "sse", "KIND", set_sse, "AES256, aws:kms or aws:kms:dsse",
	  "server-side encryption: AES256, aws:kms or aws:kms:dsse" },
	{ "sse_kms_key", "ID", set_sse_kms_key, "a key's id, alias or ARN",
	  "the KMS key to encrypt with; implies sse=aws:kms" },
	{ "requester_pays", NULL, set_requester_pays, NULL,
	  "agree to pay for requests to somebody else's bucket" },
	{ "checksum", "KIND", set_checksum, "crc32c, crc64nvme or off",
	  "crc32c, crc64nvme or off (default: crc32c; crc64nvme on dc)" },
	{ "timeout", "DURATION", set_timeout, "a duration from 1s to 1d, " DURATION_EXAMPLES,
	  "how long a call keeps retrying a failing store (default: 3m)" },
	{ 0 },
};

void store_options_default(struct options *options)
{
	options->s3 = (struct s3_config){ .checksum = CHECKSUM_CRC32C, .timeout = DEFAULT_TIMEOUT };
}

static int check_combination(struct options *options, struct err *err)
{
	const struct aws_options *aws = &options->store.aws;
	struct s3_config *s3 = &options->s3;

	if (s3->sse_kms_key && !s3->sse)
		s3->sse = "aws:kms";
	if (s3->sse_kms_key && !skip_prefix(s3->sse, "aws:kms"))
		return err_set(err, -EINVAL, "sse=%s takes no sse_kms_key; use sse=aws:kms",
			       s3->sse);
	if (aws->anonymous && (aws->imds || s3->requester_pays))
		return err_set(err, -EINVAL, "%s is about keys, and anonymous has none; drop one",
			       aws->imds ? "imds" : "requester_pays");
	return 0;
}

int store_options_finish(struct options *options, struct err *err)
{
	struct aws_settings *resolved = &options->store.resolved;
	struct s3_config *s3 = &options->s3;
	int ret = check_combination(options, err)
			  ?: aws_settings_find(&options->store.aws, resolved, err);

	s3->endpoint = resolved->endpoint;
	s3->endpoint_from = resolved->endpoint_from;
	s3->region = resolved->region;
	s3->addressing = resolved->addressing;
	s3->credentials = resolved->source;
	s3->ca_bundle = resolved->ca_bundle;
	s3->ca_bundle_from = resolved->ca_bundle_from;
	return ret;
}

void store_options_free(struct options *options)
{
	aws_settings_free(&options->store.resolved);
}

int options_check_credentials(const struct options *options, struct err *err)
{
	if (options->s3.credentials)
		return 0;
	*err = options->store.resolved.no_source;
	return -EINVAL;
}
