/*
 * addressing.h: how a URL names the bucket (in its host or in its path), and AWS's host for each
 * region.
 *
 * These functions keep no state.
 */
#pragma once

#include "server_list.h"

#define S3_REGION_SIZE 64
#define S3_AWS_ORIGIN_SIZE (S3_REGION_SIZE + sizeof("https://s3..amazonaws.com"))

/* Whether @text, which came from a server, is safe to use as the region in a signature. */
bool s3_is_region_name(const char *text);

/*
 * If @origin is a standard AWS endpoint, https://s3[.REGION].amazonaws.com, and @region looks like
 * an AWS region, put the standard endpoint of @region in @out and return true.
 */
bool s3_aws_origin(const char *origin, const char *region, char out[S3_AWS_ORIGIN_SIZE]);

/*
 * Whether requests to @url use virtual-hosted style, with @bucket in the host name. Path style is
 * used regardless of @addressing if the host is an IP address, or if @bucket is not a valid DNS
 * name.
 */
bool s3_is_virtual(enum aws_addressing addressing, const struct http_url *url, const char *bucket);

/* Append @origin to @url, with the bucket in front of the host if @endpoint is virtual-hosted. */
void s3_add_origin(struct strbuf *url, const struct s3_endpoint *endpoint, const char *origin);
