/* operations.h: the S3 operations, and their handlers. A handler that fails sets the fault. */
#pragma once

#include "s3/request/request.h"

#define COPY_SOURCE "x-amz-copy-source"

enum operation_scope {
	ON_SERVICE,
	ON_BUCKET,
	ON_OBJECT,
};

enum {
	OP_TAKES_TOKEN = 1 << 0,
	OP_CHECKSUM_IS_OF_OBJECT = 1 << 1, /* x-amz-checksum-* does not cover the body */
};

struct operation {
	const char *name;
	const char *method;
	enum operation_scope scope;
	unsigned flags;
	const char *selector;	/* a query parameter that must be there, or NULL */
	const char *parameters; /* the others that may be, between spaces */
	const char *header;	/* a header that must be there, or NULL */
	const char *headers;	/* those that only this operation understands, between spaces */

	int (*prepare)(struct client_request *req); /* optional; before the payload arrives */
	int (*run)(struct client_request *req);	    /* once the payload has been verified */
};

/*
 * Whatever is not understood in full is never taken for something simpler. It gets 501, unless the
 * back end relays: then it is for the store behind to understand.
 */
int operation_find(struct client_request *req, const struct operation **out);

/* The two steps of @req's operation. */
int operation_prepare(struct client_request *req);
int operation_run(struct client_request *req);

/* buckets.c */
int op_head_bucket(struct client_request *req);
int op_get_bucket_location(struct client_request *req);
int op_create_bucket(struct client_request *req);
int op_delete_bucket(struct client_request *req);

/* listings.c */
int op_list_buckets(struct client_request *req);
int op_list_objects(struct client_request *req);
int op_list_objects_v2(struct client_request *req);
int op_list_uploads(struct client_request *req);
int op_list_parts(struct client_request *req);

/* get.c */
int op_head_object(struct client_request *req);
int op_get_object(struct client_request *req);

/* put.c */
int op_prepare_object(struct client_request *req);
int op_prepare_part(struct client_request *req);
int op_prepare_relay(struct client_request *req); /* of any operation but those with tokens */
int op_commit(struct client_request *req);

/* copy.c */
int op_copy_object(struct client_request *req);
int op_copy_part(struct client_request *req);

/* delete.c */
int op_delete_object(struct client_request *req);
int op_delete_objects(struct client_request *req);

/* multipart.c */
int op_create_upload(struct client_request *req);
int op_complete_upload(struct client_request *req);
int op_abort_upload(struct client_request *req);
