/*
 * multipart.h: the handlers that create, complete and abort a multipart upload. The handlers that
 * receive the parts are in put_object.h and copy_object.h.
 */
#pragma once

#include "s3/request/request.h"

int op_create_upload(struct client_request *req);
int op_complete_upload(struct client_request *req);
int op_abort_upload(struct client_request *req);
