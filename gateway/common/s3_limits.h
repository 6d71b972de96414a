/* s3_limits.h: the limits that S3 puts on keys, listings, parts and objects. */
#pragma once

#include "base/util.h"

#define KEY_MAX 1024
#define PAGE_MAX 1000 /* entries in one page of a listing */
#define PART_NUMBER_MAX 10000
#define PART_SIZE_MIN (5 * MIB)
#define PUT_SIZE_MAX (5 * GIB)
#define OBJECT_SIZE_MAX (PART_NUMBER_MAX * PUT_SIZE_MAX)

/* The sizes of buffers for these strings. */
#define ETAG_SIZE 80
#define UPLOAD_ID_SIZE 256

/* Stands for a size that is not known, such as that of a body without a Content-Length. */
#define SIZE_UNKNOWN UINT64_MAX
