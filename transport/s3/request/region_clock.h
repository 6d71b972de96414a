/*
 * site.h: where requests go, and the region and time that they are signed for. A refusal can
 * correct each of these.
 *
 * Threading: any thread. The lock is a leaf.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/strbuf.h"
#include "http/url.h"
#include "transport/aws.h"

#define S3_REGION_SIZE 64
#define S3_AWS_ORIGIN_SIZE (S3_REGION_SIZE + sizeof("https://s3..amazonaws.com"))

struct s3;
struct s3_call;
struct s3_endpoint;

/* How a store differs from the configuration. Empty strings where it does not. */
struct s3_corrections {
	char region[S3_REGION_SIZE];
	char origin[S3_AWS_ORIGIN_SIZE];
	int64_t skew; /* the seconds that its clock is ahead of ours */
};

struct s3_region_clock {
	pthread_mutex_t lock;
	struct s3_corrections corrections;
};

struct s3_corrections s3_current_corrections(struct s3 *s3);

/*
 * Learn from the refusal of @call, with the @code and @region of its body, which may be empty.
 * Return: whether the request deserves to be signed again.
 */
bool s3_correct_region_or_clock(struct s3_call *call, const char *code, const char *region);

/* Return: whether @origin is AWS's default for some region, and @region has one, now in @out. */
bool s3_aws_origin(const char *origin, const char *region, char out[S3_AWS_ORIGIN_SIZE]);

/* Whether requests to @url name @bucket in their host. Where none could, the path has to do. */
bool s3_is_virtual(enum aws_addressing addressing, const struct http_url *url, const char *bucket);

/* Append @origin, which stands for @endpoint, with the bucket in it if that is where it goes. */
void s3_add_origin(struct strbuf *url, const struct s3_endpoint *endpoint, const char *origin);
