/* put_object.h: the handlers of PutObject and UploadPart. */
#pragma once

#include "s3/request/request.h"

int op_prepare_put_object(struct client_request *req);
int op_prepare_upload_part(struct client_request *req);
int op_commit_put(struct client_request *req);

/*
 * Begin the RDMA transfer if the request has a token, and make sure that @req->payload.size is
 * known and no more than one PUT may carry.
 */
int prepare_body(struct client_request *req);
