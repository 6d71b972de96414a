/*
 * stored_headers.h: choosing the headers of a request that are stored with its object: user
 * metadata, Content-Type and its like, and the storage class.
 */
#pragma once

#include "s3/request/request.h"

/* Fill in @req->stored_headers. Return: 0, or a negative errno with @req->error set. */
int request_collect_stored_headers(struct client_request *req);

/* Set *@out to the storage class that the request names, or NULL, and check that it is valid. */
int request_storage_class(struct client_request *req, const char **out);
