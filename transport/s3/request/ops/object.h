/* object.h: GetObject, HeadObject, PutObject and DeleteObject. */
#pragma once

#include "s3/request/call.h"

/* The builders and readers for table.c. table.h has their contract. */
void s3_build_get(struct s3_call *call, struct fields *query);
int s3_read_get(struct s3_call *call);
int s3_read_head(struct s3_call *call);
void s3_build_put(struct s3_call *call, struct fields *query);
int s3_read_put(struct s3_call *call);
void s3_build_delete(struct s3_call *call, struct fields *query);

/*
 * Add the checksums of the data of a PUT or a part. Unless the data goes by RDMA, send it as the
 * HTTP body.
 */
void s3_add_payload(struct s3_call *call);
