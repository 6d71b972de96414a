/*
 * copy.h: server-side copies: CopyObject and UploadPartCopy.
 *
 * If a store seems unable to copy, the request ends with -EOPNOTSUPP and the caller uploads the
 * bytes instead. That is always correct and merely slower, so any reply that might mean "not
 * supported" is taken that way.
 */
#pragma once

#include "s3/request/call.h"

/* The builders and readers for table.c. table.h has their contract. */
void s3_build_copy(struct s3_call *call, struct fields *query);
void s3_build_upload_copy(struct s3_call *call, struct fields *query);
int s3_read_upload_copy(struct s3_call *call);

/*
 * Return: 0 if an UploadPartCopy is worth sending, or -EOPNOTSUPP if it is sure or likely to fail.
 */
int s3_check_part_copy(struct s3_call *call);

/*
 * Call this after a final reply. If the store did not find a source whose name was encoded twice (a
 * workaround for Ceph 16), return true to have the call repeated with the usual encoding. Other
 * failures of such an attempt become -EOPNOTSUPP, except for -ESTALE.
 */
bool s3_retry_with_plain_source(struct s3_call *call);

/* Return: what the final @error, with the S3 error @code, means for a copy. */
int s3_copy_error(struct s3_call *call, const char *code, int error);
