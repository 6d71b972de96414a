#include "s3/handlers/multipart.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "s3/request/reply.h"
#include "s3/request/stored_headers.h"
#include "s3/request/xml_writer.h"
#include "transport/token.h"

/* The body of a CompleteMultipartUpload, as it is being parsed. */
struct part_list {
	struct s3_error *error;
	struct completed_part *parts; /* room for PART_NUMBER_MAX */
	size_t count;
	struct completed_part next; /* the current <Part> */
};

/*
 * As on AWS, CRC64NVME always covers the full object, SHA checksums are always composite (a
 * checksum of the parts' checksums), and the other CRCs are composite unless x-amz-checksum-type
 * says otherwise.
 */
static int read_checksum_scheme(struct client_request *req, struct checksum_scheme *scheme)
{
	const char *type = request_header(req, CHECKSUM_TYPE_HEADER);
	int ret;

	*scheme = (struct checksum_scheme){ 0 };
	ret = request_checksum_kind(req, &scheme->kind);
	if (ret || !scheme->kind)
		return ret;
	scheme->composite = scheme->kind != CHECKSUM_CRC64NVME;
	if (!type || strcasecmp(type, checksum_type_name(scheme->composite)) == 0)
		return 0;
	scheme->composite = false;
	if (!checksum_is_crc(scheme->kind) || strcasecmp(type, checksum_type_name(false)) != 0)
		return s3_error_set(&req->error, S3_ERR_INVALID_REQUEST,
				    "there is no %s checksum of type %s",
				    checksum_info(scheme->kind)->name, type);
	return 0;
}

static struct strbuf *start_result(struct client_request *req, const char *root)
{
	struct strbuf *xml = reply_document(req, root);

	xml_object_name(xml, &req->name);
	return xml;
}

int op_create_upload(struct client_request *req)
{
	char id[UPLOAD_ID_SIZE];
	struct checksum_scheme scheme;
	struct strbuf *xml;
	int ret = read_checksum_scheme(req, &scheme) ?: request_collect_stored_headers(req);

	if (!ret)
		ret = req->storage->ops->create_upload(
			req->storage, &req->name, &req->stored_headers, &scheme, id, &req->error);
	if (ret)
		return ret;
	if (scheme.kind) {
		fields_add(&req->reply.headers, CHECKSUM_ALGORITHM_HEADER,
			   checksum_info(scheme.kind)->name);
		fields_add(&req->reply.headers, CHECKSUM_TYPE_HEADER,
			   checksum_type_name(scheme.composite));
	}
	xml = start_result(req, "InitiateMultipartUploadResult");
	xml_text(xml, "UploadId", id);
	xml_close(xml, "InitiateMultipartUploadResult");
	return 0;
}

static int take_detail(struct part_list *list, const char *name, const char *text)
{
	const char *algorithm = skip_prefix(name, "Checksum");
	struct completed_part *part = &list->next;
	uint64_t number;

	if (strcmp(name, "PartNumber") == 0) {
		if (parse_u64(text, &number) || !number || number > PART_NUMBER_MAX)
			return s3_error_set(list->error, S3_ERR_INVALID_PART,
					    "PartNumber must be from 1 to %d", PART_NUMBER_MAX);
		part->number = number;
	} else if (strcmp(name, "ETag") == 0) {
		text += *text == '"';
		snprintf(part->etag, sizeof(part->etag), "%.*s", (int)strcspn(text, "\""), text);
	} else if (algorithm && *text) {
		enum checksum_kind kind = checksum_by_name(algorithm);

		if (!kind || checksum_value_parse(kind, text, &part->checksum))
			return s3_error_set(list->error, S3_ERR_INVALID_PART,
					    "%s is unknown or malformed", name);
	}
	return 0;
}

static int take_element(void *ctx, const char *path, char *text)
{
	const char *rest = skip_prefix(path, "CompleteMultipartUpload/Part");
	struct part_list *list = ctx;

	if (rest && *rest == '/')
		return take_detail(list, rest + 1, text);
	if (!rest || *rest)
		return 0;
	if (!list->next.number || !list->next.etag[0])
		return s3_error_set(list->error, S3_ERR_MALFORMED_XML,
				    "a Part needs a PartNumber and an ETag");
	/*
	 * Part numbers must ascend and are at most PART_NUMBER_MAX, so the array cannot overflow.
	 */
	if (list->count && list->next.number <= list->parts[list->count - 1].number)
		return s3_error_set(list->error, S3_ERR_INVALID_PART_ORDER,
				    "part %u is out of order", list->next.number);
	list->parts[list->count++] = list->next;
	list->next = (struct completed_part){ 0 };
	return 0;
}

static int complete(struct client_request *req, const struct part_list *list,
		    struct object_info *out)
{
	const char *size = request_header(req, "x-amz-mp-object-size");
	struct complete_request wanted = {
		.name = req->name,
		.upload_id = request_param(req, "uploadId"),
		.parts = list->parts,
		.count = list->count,
		.conditions = request_conditions(req),
		.size = SIZE_UNKNOWN,
		.same_as = request_header(req, COMPARE_HEADER) ? req->same_as : NULL,
	};

	if (!list->count)
		return s3_error_set(&req->error, S3_ERR_MALFORMED_XML, "the body names no part");
	if (size && parse_u64(size, &wanted.size))
		return s3_error_set(&req->error, S3_ERR_INVALID_ARGUMENT,
				    "x-amz-mp-object-size is not a number");
	return checksum_from_headers(&req->headers, &wanted.checksum, &req->error)
		       ?: req->storage->ops->complete_upload(req->storage, &wanted, out,
							     &req->error);
}

int op_complete_upload(struct client_request *req)
{
	struct part_list list = { .error = &req->error };
	struct object_info info;
	struct strbuf *xml;
	int ret;

	list.parts = reallocarray(NULL, PART_NUMBER_MAX, sizeof(*list.parts));
	if (!list.parts)
		return s3_error_nomem(&req->error);
	ret = request_parse_document(req, take_element, &list) ?: complete(req, &list, &info);
	free(list.parts);
	if (ret)
		return ret;
	xml = start_result(req, "CompleteMultipartUploadResult");
	xml_etag(xml, info.etag);
	xml_checksum(xml, &info.checksum);
	if (info.checksum.kind)
		xml_text(xml, "ChecksumType", checksum_type_name(info.checksum.parts));
	xml_close(xml, "CompleteMultipartUploadResult");
	return 0;
}

int op_abort_upload(struct client_request *req)
{
	req->reply.status = 204;
	return req->storage->ops->abort_upload(req->storage, &req->name,
					       request_param(req, "uploadId"), &req->error);
}
