/*
 * multipart.h: the requests of a multipart upload: CreateMultipartUpload, UploadPart and
 * CompleteMultipartUpload. UploadPartCopy is in copy.h. The cache decides which parts to send.
 */
#pragma once

#include "s3/request/call.h"

/* The builders and readers for table.c. table.h has their contract. */
void s3_build_upload_start(struct s3_call *call, struct fields *query);
int s3_read_upload_start(struct s3_call *call);
void s3_build_upload_part(struct s3_call *call, struct fields *query);
int s3_read_upload_part(struct s3_call *call);
void s3_build_upload_finish(struct s3_call *call, struct fields *query);
