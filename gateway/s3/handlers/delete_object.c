#include "s3/handlers/delete_object.h"

#include <stdlib.h>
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
	struct delete_request deletion = { .name = req->name,
					   .conditions = request_conditions(req) };

	req->storage->ops->delete_objects(req->storage, &deletion, 1);
	req->reply.status = 204;
	req->error = deletion.error;
	return deletion.result;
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

static void report(struct strbuf *xml, const struct delete_request *deletion)
{
	const char *outcome = deletion->result ? "Error" : "Deleted";

	xml_open(xml, outcome);
	xml_text(xml, "Key", deletion->name.key);
	if (deletion->result)
		xml_error(xml, &deletion->error);
	xml_close(xml, outcome);
}

static int delete_all(const struct delete_batch *batch)
{
	struct client_request *req = batch->req;
	size_t count = batch->objects.count;
	struct delete_request *deletions = calloc(count, sizeof(*deletions));
	struct strbuf *xml;

	if (!deletions)
		return s3_error_nomem(&req->error);
	for (size_t i = 0; i < count; i++) {
		const struct field *object = &batch->objects.items[i];

		deletions[i].name = (struct object_name){ req->name.bucket, object->name };
		deletions[i].conditions.match = *object->value ? object->value : NULL;
	}
	req->storage->ops->delete_objects(req->storage, deletions, count);
	xml = reply_document(req, "DeleteResult");
	for (size_t i = 0; i < count; i++)
		if (deletions[i].result || !batch->quiet)
			report(xml, &deletions[i]);
	xml_close(xml, "DeleteResult");
	free(deletions);
	return 0;
}

int op_delete_objects(struct client_request *req)
{
	struct delete_batch batch = { .req = req };
	int ret = op_head_bucket(req) ?: request_parse_document(req, take_element, &batch);

	if (!ret && !batch.objects.count)
		ret = s3_error_set(&req->error, S3_ERR_MALFORMED_XML, "the body names no object");
	if (!ret)
		ret = delete_all(&batch);
	fields_free(&batch.objects);
	return ret;
}
