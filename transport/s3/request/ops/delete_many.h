/* delete_many.h: DeleteObjects. */
#pragma once

#include "s3/request/call.h"

/* Return: -EOPNOTSUPP if the store lacks the operation, or if XML can carry none of the keys. */
int s3_check_delete_many(struct s3_call *call);

/* The builder and reader for table.c. table.h has their contract. */
void s3_build_delete_many(struct s3_call *call, struct fields *query);
int s3_read_delete_many(struct s3_call *call);

/* Return: the result of a request that has failed for good with the S3 error @code and @error. */
int s3_delete_many_error(struct s3_call *call, const char *code, int error);
