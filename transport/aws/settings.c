/* The endpoint, the region and the rest of what says how to reach a store. */
#include <ctype.h>
#include <string.h>

#include "aws/config/lookup.h"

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

/* It goes into a host's name, and into the scope of each signature. */
static const char *find_region(struct aws_search *search)
{
	struct aws_choice region = { search->options->region, "region=" };

	region = aws_or_variable(aws_or_variable(region, "AWS_REGION"), "AWS_DEFAULT_REGION");
	region = aws_or_key(search, region, "region");
	for (const char *p = region.value; p && *p; p++)
		if (!isalnum((unsigned char)*p) && (p == region.value || !strchr("-._", *p)))
			aws_search_fail(search, "\"%.*s\" is not a region's name; check %s",
					(int)strcspn(region.value, " \t=") ?: 1, region.value,
					region.from);
	return region.value ?: DEFAULT_REGION;
}

static struct aws_choice find_endpoint(struct aws_search *search, const char *region)
{
	struct aws_choice url = { search->options->endpoint, "endpoint=" };

	if (!url.value)
		url = aws_endpoint(search, "s3", "AWS_ENDPOINT_URL_S3");
	if (url.value)
		return url;
	return (struct aws_choice){ aws_default_endpoint(search, "s3", region),
				    "endpoint= and region=" };
}

static enum aws_addressing find_addressing(struct aws_search *search)
{
	struct aws_choice style;

	if (search->options->addressing)
		return search->options->addressing;
	style = aws_nested_key(search, search->profile, "s3", "addressing_style");
	style = aws_or_key(search, style, "addressing_style");
	if (style.value && !aws_addressing_by_name(style.value))
		aws_search_fail(search, "%s must be auto, path or virtual", style.from);
	return aws_addressing_by_name(style.value ?: "auto");
}

static void find_store(struct aws_search *search, struct aws_settings *out)
{
	struct aws_choice bundle = { search->options->ca_bundle, "ca_bundle=" };
	const char *region = find_region(search);
	struct aws_choice endpoint = find_endpoint(search, region);

	bundle = aws_or_key(search, aws_or_variable(bundle, "AWS_CA_BUNDLE"), "ca_bundle");
	out->region = aws_keep(search, &out->strings, region);
	out->endpoint = aws_keep(search, &out->strings, endpoint.value);
	out->endpoint_from = aws_keep(search, &out->strings, endpoint.from);
	out->ca_bundle = aws_keep(search, &out->strings, aws_absolute(search, bundle.value));
	out->ca_bundle_from = aws_keep(search, &out->strings, bundle.from);
	out->addressing = find_addressing(search);
}

int aws_settings_find(const struct aws_options *options, struct aws_settings *out, struct err *err)
{
	struct aws_search search;
	int ret;

	*out = (struct aws_settings){ 0 };
	aws_search_begin(&search, options);
	find_store(&search, out);
	ret = search.error;
	if (ret) {
		*err = search.err;
	} else {
		out->source = aws_choose_source(&search, out);
		out->no_source = search.err;
	}
	aws_search_end(&search);
	return ret;
}

void aws_settings_free(struct aws_settings *settings)
{
	aws_source_free(settings->source);
	fields_free(&settings->strings);
	*settings = (struct aws_settings){ 0 };
}
