/*
 * stored_headers.h: choosing the headers of a request that are stored with its object: user
 * metadata, Content-Type and its like, and the storage class.
 */
#pragma once

#include "s3/request/request.h"

/* Fill in @req->stored_headers. Return: 0, or a negative errno with @req->error set. */
int request_collect_stored_headers(struct client_request *req);
