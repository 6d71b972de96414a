/* object.h: the name of an S3 object, and the attributes that every object has. */
#pragma once

#include <time.h>

#include "common/checksum_value.h"
#include "common/s3_headers.h"
#include "common/s3_limits.h"

struct object_name {
	const char *bucket; /* passes bucket_name_valid() */
	const char *key;    /* UTF-8, of 1 to KEY_MAX bytes */
};

struct object_info {
	uint64_t size;
	time_t mtime;
	char etag[ETAG_SIZE];			/* without quotes */
	char storage_class[STORAGE_CLASS_SIZE]; /* empty for the default class */
	struct checksum_value checksum;
};

bool bucket_name_valid(const char *name);
