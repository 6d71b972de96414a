#include "s3/handlers/delete_object.h"

#include <string.h>

#include "s3/handlers/buckets.h"
#include "s3/request/reply.h"
#include "s3/request/xml_writer.h"

/* The body of a DeleteObjects, as it is being parsed. */
struct delete_batch {
	struct client_request *req;
	/* Each field's name is an object's key. Its value is the ETag to match, or "". */
	struct fields objects;
	char key[KEY_MAX + 1], etag[ETAG_SIZE]; /* of the current <Object> */
	bool quiet;
};

int op_delete_object(struct client_request *req)
{
	const struct conditional_headers conditions = request_conditions(req);

	req->reply.status = 204;
	return req->storage->ops->delete_object(req->storage, &req->name, &conditions, &req->error);
}

static int copy_text(struct delete_batch *batch, const char *path, const char *text, char *to,
		     size_t room)
{
	if (!*text || *to || !memccpy(to, text, '\0', room))
		return s3_error_set(&batch->req->error, S3_ERR_MALFORMED_XML,
				    "%s is empty, repeated or too long", path);
	return 0;
}

static int take_element(void *ctx, const char *path, char *text)
{
	struct delete_batch *batch = ctx;
	struct s3_error *error = &batch->req->error;

	if (strcmp(path, "Delete/Object/Key") == 0)
		return copy_text(batch, path, text, batch->key, sizeof(batch->key));
	if (strcmp(path, "Delete/Object/ETag") == 0)
		return copy_text(batch, path, text, batch->etag, sizeof(batch->etag));
	if (skip_prefix(path, "Delete/Object/"))
		return s3_error_set(error, S3_ERR_NOT_IMPLEMENTED, "%s is not supported", path);
	if (strcmp(path, "Delete/Quiet") == 0)
		batch->quiet = strcmp(text, "true") == 0;
	if (strcmp(path, "Delete/Object") != 0)
		return 0;
	if (!batch->key[0] || batch->objects.count == PAGE_MAX)
		return s3_error_set(error, S3_ERR_MALFORMED_XML,
				    "give up to %d objects, each with a key", PAGE_MAX);
	fields_add(&batch->objects, batch->key, batch->etag);
	batch->key[0] = batch->etag[0] = '\0';
	return fields_error(&batch->objects);
}

static void delete_one(struct client_request *req, const struct field *object, bool quiet)
{
	const struct conditional_headers conditions = { .match = *object->value ? object->value
										: NULL };
	const struct object_name name = { req->name.bucket, object->name };
	struct strbuf *xml = &req->reply.document;
	struct s3_error error;
	int ret = req->storage->ops->delete_object(req->storage, &name, &conditions, &error);
	const char *outcome = ret ? "Error" : "Deleted";

	if (!ret && quiet)
		return;
	xml_open(xml, outcome);
	xml_text(xml, "Key", name.key);
	if (ret)
		xml_error(xml, &error);
	xml_close(xml, outcome);
}

int op_delete_objects(struct client_request *req)
{
	struct delete_batch batch = { .req = req };
	int ret = op_head_bucket(req) ?: request_parse_document(req, take_element, &batch);

	if (!ret && !batch.objects.count)
		ret = s3_error_set(&req->error, S3_ERR_MALFORMED_XML, "the body names no object");
	if (!ret) {
		struct strbuf *xml = reply_document(req, "DeleteResult");

		for (size_t i = 0; i < batch.objects.count; i++)
			delete_one(req, &batch.objects.items[i], batch.quiet);
		xml_close(xml, "DeleteResult");
	}
	fields_free(&batch.objects);
	return ret;
}
