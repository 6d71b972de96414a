/* buckets.h: buckets, which are the subdirectories of the root. */
#pragma once

#include "backend/storage.h"

/* These are operations of struct storage_ops. */
int dir_list_buckets(struct storage *storage, struct list_page *listing, struct s3_error *error);
int dir_head_bucket(struct storage *storage, const char *bucket, struct s3_error *error);
int dir_create_bucket(struct storage *storage, const char *bucket, struct s3_error *error);
int dir_delete_bucket(struct storage *storage, const char *bucket, struct s3_error *error);
