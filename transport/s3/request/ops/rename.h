/* rename.h: RenameObject, as our gateway has it. No other store is ever sent one. */
#pragma once

#include "s3/request/call.h"

/* Called before the first attempt. Return: -EOPNOTSUPP unless the store is known to rename. */
int s3_prepare_rename(struct s3_call *call);

/* The builder and reader for table.c. table.h has their contract. */
void s3_build_rename(struct s3_call *call, struct fields *query);
int s3_read_rename(struct s3_call *call);
