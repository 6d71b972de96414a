/* copy_object.h: the handlers of CopyObject and UploadPartCopy. */
#pragma once

#include "s3/request/request.h"

int op_copy_object(struct client_request *req);
int op_copy_part(struct client_request *req);
