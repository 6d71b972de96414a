/* buckets.h: the handlers that create, delete and describe a bucket. */
#pragma once

#include "s3/request/request.h"

int op_head_bucket(struct client_request *req);
int op_get_bucket_location(struct client_request *req);
int op_create_bucket(struct client_request *req);
int op_delete_bucket(struct client_request *req);
