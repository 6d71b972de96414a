/* get_object.h: the handlers of GetObject and HeadObject. */
#pragma once

#include "s3/request/request.h"

int op_head_object(struct client_request *req);
int op_get_object(struct client_request *req);

/*
 * If the request has a usable RDMA token, write the reply's content to the client's memory and
 * close @req->reply.content. Otherwise, or if the content's length is unknown, leave the content to
 * be sent in the HTTP body.
 */
int send_content_by_rdma(struct client_request *req);
