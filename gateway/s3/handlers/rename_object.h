/* rename_object.h: the handler of RenameObject. */
#pragma once

#include "s3/request/request.h"

int op_rename_object(struct client_request *req);
