/* listings.h: the handlers that return one page of buckets, objects, uploads or parts. */
#pragma once

#include "s3/request/request.h"

int op_list_buckets(struct client_request *req);
int op_list_objects(struct client_request *req);
int op_list_objects_v2(struct client_request *req);
int op_list_uploads(struct client_request *req);
int op_list_parts(struct client_request *req);
