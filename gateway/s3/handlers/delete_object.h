/* delete_object.h: the handlers of DeleteObject and DeleteObjects. */
#pragma once

#include "s3/request/request.h"

int op_delete_object(struct client_request *req);
int op_delete_objects(struct client_request *req);
