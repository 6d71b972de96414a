/* Finding the settings of a store: its endpoint, region, addressing style and CA bundle. */
#include <ctype.h>
#include <string.h>

#include "credential_chain.h"

#define DEFAULT_REGION "us-east-1"

enum aws_addressing aws_addressing_by_name(const char *name)
{
	static const char *const names[] = { [AWS_ADDRESSING_AUTO] = "auto",
					     [AWS_ADDRESSING_PATH] = "path",
					     [AWS_ADDRESSING_VIRTUAL] = "virtual" };

	for (size_t i = AWS_ADDRESSING_AUTO; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(name, names[i]) == 0)
			return i;
	return AWS_ADDRESSING_UNSET;
}

/* Check the region's characters, since it becomes part of a host name and of each signature. */
static const char *find_region(struct aws_lookup *lookup)
{
	struct aws_value region = { lookup->options->region, "region=" };

	region = aws_or_env(aws_or_env(region, "AWS_REGION"), "AWS_DEFAULT_REGION");
	region = aws_or_profile(lookup, region, "region");
	for (const char *p = region.value; p && *p; p++)
		if (!isalnum((unsigned char)*p) && (p == region.value || !strchr("-._", *p)))
			aws_lookup_fail(lookup, "\"%.*s\" is not a region's name; check %s",
					(int)strcspn(region.value, " \t=") ?: 1, region.value,
					region.from);
	return region.value ?: DEFAULT_REGION;
}

static struct aws_value find_endpoint(struct aws_lookup *lookup, const char *region)
{
	struct aws_value url = { lookup->options->endpoint, "endpoint=" };

	if (!url.value)
		url = aws_endpoint(lookup, "s3", "AWS_ENDPOINT_URL_S3");
	if (url.value)
		return url;
	return (struct aws_value){ aws_default_endpoint(lookup, "s3", region),
				   "endpoint= and region=" };
}

static enum aws_addressing find_addressing(struct aws_lookup *lookup)
{
	struct aws_value style;

	if (lookup->options->addressing)
		return lookup->options->addressing;
	style = aws_nested_value(lookup, lookup->profile, "s3", "addressing_style");
	style = aws_or_profile(lookup, style, "addressing_style");
	if (style.value && !aws_addressing_by_name(style.value))
		aws_lookup_fail(lookup, "%s must be auto, path or virtual", style.from);
	return aws_addressing_by_name(style.value ?: "auto");
}

static void find_store(struct aws_lookup *lookup, struct aws_settings *out)
{
	struct aws_value bundle = { lookup->options->ca_bundle, "ca_bundle=" };
	const char *region = find_region(lookup);
	struct aws_value endpoint = find_endpoint(lookup, region);

	bundle = aws_or_profile(lookup, aws_or_env(bundle, "AWS_CA_BUNDLE"), "ca_bundle");
	out->region = aws_copy_string(lookup, &out->strings, region);
	out->endpoint = aws_copy_string(lookup, &out->strings, endpoint.value);
	out->endpoint_from = aws_copy_string(lookup, &out->strings, endpoint.from);
	out->ca_bundle =
		aws_copy_string(lookup, &out->strings, aws_absolute_path(lookup, bundle.value));
	out->ca_bundle_from = aws_copy_string(lookup, &out->strings, bundle.from);
	out->addressing = find_addressing(lookup);
}

int aws_settings_find(const struct aws_options *options, struct aws_settings *out, struct err *err)
{
	struct aws_lookup lookup;
	int ret;

	*out = (struct aws_settings){ 0 };
	aws_lookup_begin(&lookup, options);
	find_store(&lookup, out);
	ret = lookup.error;
	if (ret) {
		*err = lookup.err;
	} else {
		out->source = aws_choose_source(&lookup, out);
		out->no_source = lookup.err;
	}
	aws_lookup_end(&lookup);
	return ret;
}

void aws_settings_free(struct aws_settings *settings)
{
	aws_source_free(settings->source);
	fields_free(&settings->strings);
	*settings = (struct aws_settings){ 0 };
}
