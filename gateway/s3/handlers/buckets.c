#include "s3/handlers/buckets.h"

#include "s3/request/reply.h"
#include "s3/request/xml_writer.h"

int op_head_bucket(struct client_request *req)
{
	return req->storage->ops->head_bucket(req->storage, req->name.bucket, &req->error);
}

/* The gateway accepts any region, so it reports us-east-1, which S3 writes as an empty element. */
int op_get_bucket_location(struct client_request *req)
{
	int ret = op_head_bucket(req);

	if (!ret)
		xml_close(reply_document(req, "LocationConstraint"), "LocationConstraint");
	return ret;
}

int op_create_bucket(struct client_request *req)
{
	fields_addf(&req->reply.headers, "Location", "/%s", req->name.bucket);
	return req->storage->ops->create_bucket(req->storage, req->name.bucket, &req->error);
}

int op_delete_bucket(struct client_request *req)
{
	req->reply.status = 204;
	return req->storage->ops->delete_bucket(req->storage, req->name.bucket, &req->error);
}
